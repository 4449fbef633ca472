"""Explainable boosting machines: additive models of lookup tables, boosted a term at a time."""
