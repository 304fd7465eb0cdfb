# The DBN paper: 15% for validation, and five folds on the rest.
kind: folds
n: 5
validation_size: 0.15
