"""Migrations from format 1 of runs and bundles. Only the serialisers in `storage` call them."""
