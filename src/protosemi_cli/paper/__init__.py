"""Proto-semi as published: Eq. 1 to 8, and Algorithm 1 in `algorithm.py`."""
