"""Figures and reports of a model bundle."""
