"""`protosemi review`: the page on a local server that stores each decision and learns from it."""
