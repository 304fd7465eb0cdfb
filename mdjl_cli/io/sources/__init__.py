"""Adapters that locate the tables of each kind of data source."""
