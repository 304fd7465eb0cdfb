"""Migrations of the files that were stored in format 2."""
