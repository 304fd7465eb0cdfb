"""Serialisation of runs and bundles, output directory locks, and format migrations."""
