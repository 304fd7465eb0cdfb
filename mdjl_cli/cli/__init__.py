"""The command line: parsing, help, completion, launchers and the terminal."""
