# Multiple kernel learning with the Cox loss, on mRMR features.
name: mkl_cox
