"""Labelled rows as numbers, their schema, and the ways to split and bin them."""
