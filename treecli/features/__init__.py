"""Columns in, features out."""
