"""MDJL and its ablations."""
