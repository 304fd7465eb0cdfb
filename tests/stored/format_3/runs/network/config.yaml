dataset:
  time_column: null
  event_column: status
  event_value: null
  competing_value:
  - '2'
  entry_column: entry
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
  mutation_filter: null
  gene_panels: null
  profiles: []
  separator: null
  encoding: null
  decimal: null
  sheet: null
  kind: folder
  path: design_study
data_dir: null
keep_incomplete: false
repeated_features: mean
feature_map: null
views: null
covariates:
- age
select: {}
strata: null
fusion:
  rule: snf
  K: 20
  T: 30
  mu: 0.5
device:
  name: cpu
epochs: 5
precision: null
figures:
  formats:
  - png
  - pdf
  dpi: 170
labels: {}
reference_levels: {}
output_dir: runs/network
overwrite: false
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
prior: null
borrow: []
tcga_cancer: []
prior_views: []
prior_independent: []
times: []
risk_groups: 2
treatment: null
tune: false
tune_trials: null
splits:
  kind: holdout
  n: 3
  test_size: 0.3
  validation_size: 0.0
  file: null
subgroups: []
logger:
  kind: none
calibrate: auto
permutations: 19
learning_curve: true
audit: false
report: false
model:
  name: deepsurv
  estimator: deepsurv
  random_state: null
  epochs: 200
  max_epochs: 5
  learning_rate: 0.0001
  precision: null
  hidden:
  - 128
  - 32
  dropout: 0.3
  weight_decay: 0.0001
