# The DBN paper: 100 random draws of 15% for validation and a fifth of the rest for testing.
kind: holdout
n: 100
test_size: 0.17
validation_size: 0.15
