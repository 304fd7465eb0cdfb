"""One module per command. Its `run_command(invocation)` calls the library and prints the result."""
