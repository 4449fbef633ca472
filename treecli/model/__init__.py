"""A fitted model of any family: what it predicts, how it is scored, and its file."""
