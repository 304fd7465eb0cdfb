"""External validation of one locked model on other cohorts."""
