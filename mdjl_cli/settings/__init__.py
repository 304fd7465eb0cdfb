"""Typed settings. Input from the command line and the Python API is validated here, once."""
