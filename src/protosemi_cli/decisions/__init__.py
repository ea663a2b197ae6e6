"""A reviewer's decisions: the run's log of them, and the files that they arrive in."""
