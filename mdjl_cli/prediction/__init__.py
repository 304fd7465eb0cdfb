"""Fit a model on an entire cohort, score new patients with it, and explain it."""
