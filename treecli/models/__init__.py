"""The model families, what they have in common, and the model file."""
