"""The baseline networks of the MDJL paper."""
