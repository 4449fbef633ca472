"""Delimited text: its layout, and its cells."""
