# The integrated deep belief network.
name: dbn
