"""Compare several models on the same external patients."""
