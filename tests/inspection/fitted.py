"""Small models of every kind, fitted once."""

from functools import cache

import numpy as np

import treecli
from tests.support import mixed_table
from treecli.config.families import FAMILIES

SMALL = {
    "cart": {"cp": 0.001, "xval": 0},
    "bagging": {"trees": 5},
    "forest": {"trees": 8},
    "adaboost": {"trees": 9},
    "gbm": {"trees": 15, "max_depth": 4},
    "ebm": {"bags": 2, "interactions": 2},
    "bart": {"trees": 10, "chains": 1, "burn": 20, "draws": 30},
}
EVERY = [(family, classes) for family in FAMILIES for classes in (0, 2, 3) if (family, classes) != ("bart", 3)]


@cache
def fitted(family, classes=0):
    """A model and its table, which has blanks, whole numbers, text and weights."""
    frame = mixed_table(200, classes).assign(w=np.random.default_rng(1).integers(1, 4, 200))
    weight = {} if family == "bart" and classes else {"weight": "w"}
    frame = frame if weight else frame.drop(columns="w")
    return treecli.fit(frame, "y", model=family, **weight, **SMALL.get(family, {})), frame
