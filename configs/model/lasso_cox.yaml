# Lasso Cox, tuned by inner cross-validation.
name: lasso_cox
