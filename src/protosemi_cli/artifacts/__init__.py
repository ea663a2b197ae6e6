"""The run folder and its file formats."""
