"""Reproduction of the two papers: run plans, tables, figures and claim checks."""
