# Ridge Cox, tuned by inner cross-validation.
name: ridge_cox
