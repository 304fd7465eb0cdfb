"""The report of a locked model's external validation."""
