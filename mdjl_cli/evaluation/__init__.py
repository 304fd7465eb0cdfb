"""Cross-validation of a pipeline, and the scoring and comparison of runs."""
