"""Tables, figures and the review page."""
