"""Honest errors: resampling, held-out predictions, the rows that judge a model, and comparisons."""
