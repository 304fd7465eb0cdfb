data_dir: null
views: null
covariates:
- age
- sex
keep_incomplete: false
preprocess:
  use_views: null
  log: []
  rank: []
  max_features: null
  neighbours: 5
epochs: null
seed: 0
workers: 1
output_dir: run
dataset:
  kind: simulated
  n_patients: 40
  features:
    mrna: 8
    methylation: 6
    mirna: 5
  signal: 1.0
  censoring: 0.3
  seed: 0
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
