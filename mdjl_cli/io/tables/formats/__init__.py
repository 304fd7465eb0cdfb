"""Open the table formats other than delimited text."""
