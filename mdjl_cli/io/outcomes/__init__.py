"""Parse each patient's follow-up time and event status from clinical tables."""
