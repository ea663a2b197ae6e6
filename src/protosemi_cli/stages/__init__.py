"""One module a stage: read artifacts, call the method, write artifacts. The rest decides what runs."""
