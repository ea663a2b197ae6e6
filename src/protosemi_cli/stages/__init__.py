"""One module a command: read artifacts, call the method, write artifacts."""
