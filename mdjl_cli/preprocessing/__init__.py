"""Transformers from measurements to model inputs, fitted on training patients only."""
