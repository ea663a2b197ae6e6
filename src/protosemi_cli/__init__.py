"""Train from wrong labels and find them. The Python API is `protosemi_cli.api`."""
