"""Read the tables of features that users provide: weights, priors, candidates and gene sets."""
