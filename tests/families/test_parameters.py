"""Every declared parameter has an effect. One that has no case here fails."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pytest

import treecli
from tests.families.every_family import numbers, quick_fit
from tests.support import mixed_table
from treecli.config.families import FAMILIES, parameters_of
from treecli.config.settings import settings_of


class Case(NamedTuple):
    value: Any
    given: dict = {}  # noqa: RUF012  (what both fits are given)
    classes: int = 0
    table: str | None = None  # what it changes, if not the predictions


SIZES = {"min_split": Case(120), "min_leaf": Case(50), "max_depth": Case(1)}
GREEDY = SIZES | {"trees": Case(3), "max_leaves": Case(3), "max_bins": Case(3)}
BAGGED = GREEDY | {
    "subsample": Case(0.5),
    "replace": Case(False),
    "balanced": Case(True, classes=2),
    "criterion": Case("entropy", classes=3),
}
PLAIN = {"trees": 8, "early_stopping": 0, "bags": 1}
CASES = {
    "cart": SIZES
    | {
        "cp": Case(0.2),
        "max_leaves": Case(3),
        "criterion": Case("misclassification", classes=3),
        "risk": Case("brier", {"cp": 0.001}, classes=3),
        "xval": Case(5, table="cp"),
        "rule": Case("1se", {"cp": 0, "min_leaf": 1}),
        "surrogates": Case(0),
        "competitors": Case(0, table="splits"),
    },
    "chaid": SIZES
    | {
        "alpha_merge": Case(0.9),
        "alpha_split": Case(1e-12),
        "max_bins": Case(3),
        "frequency_weights": Case(True, {"weight": "count"}),
        "xval": Case(5, table="metrics"),
    },
    "bagging": BAGGED,
    "forest": BAGGED | {"mtry": Case(3), "mtry_share": Case(0.8)},
    "adaboost": GREEDY
    | {
        "learning_rate": Case(0.1),
        "resample": Case(True),
        "loss": Case("square"),
        "xval": Case(0, table="metrics"),
        "temperature": Case(0.1, classes=2),
    },
    "gbm": {
        "effort": Case("low", {"trees": None, "learning_rate": None, "bags": None}),
        "auto_features": Case(False, {"trees": None, "learning_rate": None, "bags": None}),
        "trees": Case(2),
        "learning_rate": Case(0.2),
        "early_stopping": Case(1, {"trees": 200, "early_stopping": 0}),
        "bags": Case(3),
        "growth": Case("oblivious", PLAIN),
        "max_depth": Case(1),
        "max_leaves": Case(3),
        "min_leaf": Case(60),
        "min_child_weight": Case(60),
        "min_gain": Case(50),
        "l1": Case(5),
        "l2": Case(77),
        "subsample": Case(0.3),
        "colsample": Case(0.3),
        "colsample_node": Case(0.3, PLAIN),
        "split_noise": Case(30),
        "max_bins": Case(3),
        "max_levels": Case(2, PLAIN),
        "loss": Case("absolute"),
        "quantile": Case(0.9, {"loss": "quantile"}),
        "huber_delta": Case(0.1, {"loss": "huber"}),
        "tweedie_power": Case(1.1, {"loss": "tweedie", "target": "count"}),
        "base_score": Case(9),
        "class_weight": Case({"a": 5}, classes=2),
        "monotone": Case({"size": -1}),
        "interactions": Case(0),
        "booster": Case("linear", {"early_stopping": None, "bags": None}),
    },
    "ebm": {
        "xval": Case(0, {"early_stopping": 5}, table="metrics"),
        "effort": Case("low", {"trees": None, "bags": None}),
        "interactions": Case(3),
        "monotone": Case({"size": -1}),
        "bags": Case(3),
        "trees": Case(3),
        "early_stopping": Case(2, {"trees": 200, "early_stopping": 0}),
        "learning_rate": Case(0.2),
        "smoothing": Case(0),
        "min_leaf": Case(50),
        "l2": Case(77),
        "max_bins": Case(3),
        "pair_bins": Case(3, {"interactions": 3}),
    },
    "bart": {
        "xval": Case(0, table="metrics"),
        "effort": Case("high", {"chains": None}),
        "trees": Case(3),
        "chains": Case(1),
        "burn": Case(3),
        "draws": Case(3),
        "thin": Case(2),
        "k": Case(5),
        "split_probability": Case(0.1),
        "depth_penalty": Case(9),
        "sigma_df": Case(500),
        "sigma_quantile": Case(0.001),
        "min_leaf": Case(50),
        "max_leaves": Case(2),
        "max_bins": Case(3),
    },
    "linear": {"l2": Case(77), "xval": Case(0, table="metrics")},
}


@cache
def rows_of(classes):
    frame = mixed_table(200, classes)
    return frame.assign(echo=frame["size"].fillna(0) + frame["noise"])  # a column that can stand in for another


def outcome(family, case, **change):
    frame = rows_of(case.classes)
    model = quick_fit(family, frame, **case.given | change)
    return treecli.show(model, case.table).to_csv() if case.table else numbers(model, frame).round(9)


@pytest.mark.parametrize(
    ("family", "name"), [(family, name) for family in FAMILIES for name in settings_of(parameters_of(family))]
)
def test_every_parameter_has_an_effect(family, name):
    case = CASES[family][name]
    assert not np.array_equal(outcome(family, case), outcome(family, case, **{name: case.value}))
