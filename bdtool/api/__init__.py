"""One module for each command: what it does, without the command line."""
