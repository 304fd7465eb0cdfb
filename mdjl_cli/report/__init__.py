"""Figures, tables and HTML reports of runs, bundles and external validations."""
