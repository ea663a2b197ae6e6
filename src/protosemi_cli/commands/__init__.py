"""The commands that are not stages. None of them changes a stage's results."""
