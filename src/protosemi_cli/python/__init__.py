"""What `api.py` and the estimator share: a caller's objects on the way in and out."""
