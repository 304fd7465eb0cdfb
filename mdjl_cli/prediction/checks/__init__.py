"""Checks of new patients against the training data: missing values, value ranges and overlap."""
