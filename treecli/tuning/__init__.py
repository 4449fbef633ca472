"""The search for parameters: proposing trials, scoring them on shared folds, pruning, and refitting the best."""
