"""Bayesian model averaging of Cox models."""
