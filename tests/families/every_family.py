"""Every family, small enough to fit in a moment."""

from functools import cache

import numpy as np
import pytest

import treecli
from tests.support import mixed_table
from treecli.config.families import FAMILIES, parameters_of

# Each keeps the family's default way of holding rows out.
QUICK = {
    "cart": {"xval": 3},
    "chaid": {"xval": 3},
    "bagging": {"trees": 20},
    "forest": {"trees": 20},
    "adaboost": {"trees": 10},
    "gbm": {"learning_rate": 0.5, "early_stopping": 3, "bags": 2},
    "ebm": {"bags": 2, "smoothing": 2, "learning_rate": 0.5, "early_stopping": 2},
    "bart": {"trees": 10, "chains": 2, "burn": 30, "draws": 15},
    "linear": {},
}

every_family = pytest.mark.parametrize("family", FAMILIES)


def quick_fit(family, frame, target="y", **settings):
    return treecli.fit(frame, target, model=family, **{"threads": 1} | QUICK[family] | settings)


def most_classes(family):
    return 3 if parameters_of(family).takes_many_classes else 2


@cache
def usual_model(family, classes=0):
    return quick_fit(family, mixed_table(200, classes))


def numbers(model, frame):
    """[row, output]: the predictions, or the probabilities."""
    predicted = model.predict(frame, threads=1)
    return np.asarray(predicted.iloc[:, 1:] if model.schema.class_count else predicted, dtype=float)
