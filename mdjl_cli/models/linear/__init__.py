"""Linear Cox models."""
