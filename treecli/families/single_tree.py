"""What the families that fit one tree share: its own cross-validation, and a log of one round."""

import numpy as np

from treecli.data.splits import Split, make_folds, most_folds
from treecli.model.abilities import Fit, HeldOut, Predictor, Training
from treecli.model.metrics import log_entries
from treecli.runtime.arrays import Floats
from treecli.runtime.progress import warn
from treecli.runtime.random import derive_seed
from treecli.trees.checks import require
from treecli.trees.ensemble import Ensemble


def require_same(stored: Ensemble, derived: Ensemble) -> None:
    """The tree that a model shows must be the one that it predicts with."""
    for one, other in zip(stored, derived, strict=True):
        require(np.asarray(one).tobytes() == np.asarray(other).tobytes(), "the tree's two forms")


def xval_folds(training: Training, count: int) -> list[Split]:
    """`count` folds, or as many as the rows allow; those of the fold column if there is one."""
    if not count:
        return []
    if (most := most_folds(training.data)) < 2:
        warn("These rows cannot be dealt into folds, so the tree has no cross-validated error.")
        return []
    splits = make_folds(training.data, min(count, most), derive_seed(training.seed, "xval"))
    return [split for split in splits if len(split.train) and len(split.test)]


def single_fit(training: Training, predictor: Predictor, cross_validated: Floats | None) -> Fit:
    data, valid = training.data, training.valid
    fitted = predictor.predict(data.x)
    entries = log_entries("train", data.y, fitted, data.weight)
    if valid is not None:
        entries |= log_entries("valid", valid.y, predictor.predict(valid.x), valid.weight)
    elif cross_validated is not None:
        known = ~np.isnan(cross_validated[:, 0])
        entries |= log_entries("valid", data.y[known], cross_validated[known], data.weight[known])
    held_out = None if cross_validated is None else HeldOut("valid", cross_validated)
    return Fit(predictor, {name: np.array([value]) for name, value in entries.items()}, fitted, held_out)
