"""Explainable boosting machines: additive models of lookup tables, boosted a term at a time."""

from treecli.models.ebm.fitting import fit
from treecli.models.ebm.predictor import EbmPredictor

PREDICTOR = EbmPredictor

__all__ = ["PREDICTOR", "fit"]
