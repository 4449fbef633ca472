"""Partial dependence: the mean prediction when one or two columns are overwritten in every row."""
