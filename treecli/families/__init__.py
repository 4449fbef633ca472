"""The model families. Each has a `fit`, and the predictor that it returns."""
