"""Typer commands and their output. Heavy imports wait until a command runs."""
