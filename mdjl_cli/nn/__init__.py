"""The training engine that all networks share, and its layers."""
