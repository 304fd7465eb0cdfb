"""Resolve IDs to patients and sample types."""
