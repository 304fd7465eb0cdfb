"""Load and validate input files, and join them into patients with outcomes."""
