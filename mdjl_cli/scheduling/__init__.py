"""Schedule the jobs of a command or sweep on worker processes, a GPU or a launcher."""
