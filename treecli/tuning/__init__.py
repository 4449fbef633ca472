"""The search for parameters: proposing trials, racing them over shared folds, and fitting the winner."""
