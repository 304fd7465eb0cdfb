"""The Python API, which the commands also call with their parsed settings."""
