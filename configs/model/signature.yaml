# A weighted sum of a few features, chosen to follow the ensemble.
name: signature
