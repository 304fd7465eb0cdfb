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
output_dir: pooled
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
  name: ridge_cox
  _target_: mdjl_cli.models.linear.RidgeCox
  folds: 5
  n_penalties: 13
fusion:
  rule: snf
  K: 20
  T: 30
  mu: 0.5
splits:
  kind: pooled
  n: 3
device:
  name: auto
calibrate: auto
audit: false
report: false
