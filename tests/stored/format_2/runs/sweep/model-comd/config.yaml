dataset:
  time_column: null
  event_column: null
  event_value: null
  endpoint: null
  time_unit: null
  start_column: null
  date_order: null
  outcome_conflicts: null
  missing_times: null
  id_column: null
  row_numbers: null
  sample_type: null
  several_samples: null
  replicates: null
  categorical: []
  missing_values: null
  ignore: []
  trust: []
  patients_in: null
  measure: null
  platform: null
  sequenced: null
  profiles: []
  separator: null
  encoding: null
  decimal: null
  sheet: null
  kind: folder
  path: multisite_study
data_dir: null
keep_incomplete: false
repeated_features: mean
views: null
covariates:
- sex
- age
select: {}
fusion:
  rule: snf
  K: 20
  T: 30
  mu: 0.5
device:
  name: auto
epochs: 12
precision: null
output_dir: runs/sweep
preprocess:
  use_views: null
  counts: []
  not_counts: []
  min_reads: null
  log: []
  rank: []
  max_features: null
  neighbours: 5
seed: 0
workers: 1
feature_map: null
prior: null
borrow: []
tcga_cancer: []
prior_views: []
prior_independent: []
splits:
  kind: holdout
  n: 3
  test_size: 0.3
  validation_size: 0.0
  file: null
subgroups: []
tune: false
calibrate: auto
audit: false
report: false
model:
  name: comd
  estimator: mdjl
  random_state: null
  epochs: 200
  max_epochs: 12
  learning_rate: 0.0001
  precision: null
  representation: concatenated
  graph: raw
  compact: false
  encoder:
  - 512
  - 128
  head:
  - 32
  - 32
  dropout: 0.5
  fusion:
    rule: snf
    K: 20
    T: 30
    mu: 0.5
