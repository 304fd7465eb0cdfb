"""Feature effects of a fitted model, and the statistical evidence for them."""
