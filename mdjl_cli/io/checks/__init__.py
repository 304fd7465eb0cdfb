"""Validate parsed data against its own values. Each error names the setting that resolves it."""
