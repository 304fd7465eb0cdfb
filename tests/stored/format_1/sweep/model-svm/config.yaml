data_dir: null
views: null
covariates:
- sex
- age
keep_incomplete: false
preprocess:
  use_views: null
  log: []
  rank: []
  max_features: null
  neighbours: 5
epochs: 12
seed: 0
workers: 1
output_dir: sweep
dataset:
  kind: folder
  path: study
  time_column: null
  event_column: null
  event_value: null
  time_unit: null
  id_column: null
  categorical: []
  patients_in: null
  measure: null
  decimal: null
  sheet: null
model:
  name: svm
  _target_: mdjl_cli.models.svm.Svm
  horizon: null
  features: 50
  mirna_features: 20
  sigma: null
  ambient:
  - 100
  - 10
  - 1
  - 0.1
  - 0.01
  intrinsic:
  - 0
  neighbours: null
fusion:
  rule: snf
  K: 20
  T: 30
  mu: 0.5
splits:
  kind: holdout
  n: 3
  test_size: 0.3
  validation_size: 0.0
  file: null
device:
  name: auto
calibrate: auto
audit: false
report: false
