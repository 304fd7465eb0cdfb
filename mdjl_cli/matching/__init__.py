"""Matching of features, scales and patients between two cohorts. No function here reads outcomes."""
