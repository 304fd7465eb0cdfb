# Cox regression on the covariates alone.
name: clinical_cox
