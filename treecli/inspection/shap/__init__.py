"""Splitting each row's score into a base and a part for each feature or term."""
