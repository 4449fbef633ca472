"""What the families that fit one tree share: its own cross-validation, and a log of one round."""

import numpy as np

from treecli.data.splits import Split, given_folds, inner_splits
from treecli.families.training import Fit, Training
from treecli.model.abilities import Predictor
from treecli.model.curves import Curves
from treecli.model.tasks import task_of
from treecli.runtime.progress import warn
from treecli.runtime.random import derive_seed
from treecli.runtime.records import require
from treecli.trees.ensemble import Ensemble


def require_same(stored: Ensemble, derived: Ensemble) -> None:
    """The tree that a model shows must be the one that it predicts with."""
    for one, other in zip(stored, derived, strict=True):
        require(np.asarray(one).tobytes() == np.asarray(other).tobytes(), "the tree's two forms")


def xval_folds(training: Training, count: int) -> list[Split]:
    """`count` folds, or as many as the rows allow; those of the fold column if there is one."""
    data = training.data
    splits = inner_splits(data, given_folds(data) or count, derive_seed(training.seed, "xval")) if count else []
    if count and not splits:
        warn("These rows cannot be dealt into folds, so the tree has no cross-validated error.")
    return splits


def single_fit(training: Training, predictor: Predictor) -> Fit:
    data, valid, task = training.data, training.valid, task_of(training.data)
    fitted = predictor.predict_rows(data)
    curves = Curves.by_round("train", task, [task.curve_values(data.y, fitted, data.weight)])
    if valid is not None:
        curves += Curves.by_round(
            "valid", task, [task.curve_values(valid.y, predictor.predict_rows(valid), valid.weight)]
        )
    return Fit(predictor, curves, fitted)
