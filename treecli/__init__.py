"""Tree models from a table."""

__version__ = "0.1.0"
