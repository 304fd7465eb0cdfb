"""The integrated deep belief network."""
