"""Filling in the parameters that the user left unset. docs/methods/gbm.md gives the reasons."""

import math
from typing import Any

import numpy as np
from msgspec.structs import asdict

from treecli.config.families.gbm import SMALL_TABLE, Gbm, fewest_bags
from treecli.data.dataset import Dataset
from treecli.model.losses import loss_of
from treecli.model.tasks import task_of

Values = dict[str, Any]

PLAIN: Values = {
    "learning_rate": 0.1,
    "early_stopping": 0,
    "bags": 1,
    "growth": "depthwise",
    "max_depth": 6,
    "min_leaf": 1,
    "min_child_weight": 1.0,
    "l2": 1.0,
    "subsample": 1.0,
    "colsample": 1.0,
    "colsample_node": 1.0,
    "split_noise": 0.0,
    "max_bins": 255,
    "max_levels": 255,
}
PLAIN_LEAFWISE: Values = {"max_depth": 64, "max_leaves": 31}

WIDE_TABLE = 150  # columns
MANY_CLASSES = 10
SCAN_ROWS = 3000  # searching a tree's histograms costs as much as filling them with this many rows


def _shared_settings(data: Dataset, parameters: Gbm) -> Values:
    """What all kinds of tree share: the more work a round is, the longer the steps and the fewer the bags."""
    rows, columns, task = len(data), len(data.x), task_of(data)
    work = (rows + SCAN_ROWS) * min(columns, WIDE_TABLE) * len(task.telling_outputs)
    rate = parameters.learning_rate or round(float(np.clip(0.05 * (work / 1.5e5) ** 0.4, 0.05, 0.2)), 2)
    shared = {
        "trees": int(np.clip(2e10 / work, 500, 10_000)),
        "learning_rate": rate,
        "early_stopping": int(np.clip(2.5 / rate, 20, 200)),
        "bags": max(fewest_bags(rows), 4 if work < 1e6 else 0),
        "subsample": 0.9,
        "colsample_node": 0.5,
        "min_child_weight": 0.01,
    }
    if columns > WIDE_TABLE:
        shared |= {"colsample": 0.5, "max_bins": 63}
    if loss_of(data, parameters).derivatives == "quantile":  # these leaves are not shrunk by l2
        shared |= {"min_leaf": int(np.clip(rows // 30, 1, 20))}
    return shared


def _kinds(data: Dataset, parameters: Gbm) -> list[Values]:
    """Kinds of tree whose errors differ, and so blend well."""
    leaves = int(np.clip(math.sqrt(len(data)) / 2, 8, 255))
    by_growth: dict[str, Values] = {
        "oblivious": {"max_depth": 6, "l2": 3.0, "split_noise": 10.0},
        "leafwise": {"max_depth": 20, "max_leaves": leaves, "l2": 4.0, "split_noise": 5.0, "max_levels": 16},
        "depthwise": {"max_depth": 5, "l2": 2.0, "split_noise": 5.0, "max_levels": 16},
    }
    growths = ["oblivious"] if task_of(data).outputs > MANY_CLASSES else ["oblivious", "leafwise"]
    if parameters.growth or parameters.max_leaves:
        growths = [parameters.growth or "leafwise"]
    kinds = [{"growth": growth} | by_growth[growth] for growth in growths]
    if len(kinds) > 1 and len(data) < SMALL_TABLE and parameters.max_depth is None:
        kinds.append({"growth": "depthwise", "max_depth": 2, "l2": 5.0, "split_noise": 10.0, "subsample": 0.7})
    return kinds


def complete_parameters(data: Dataset, parameters: Gbm) -> list[Gbm]:
    """Complete parameters for each kind of model to blend. With `trees`, that is the plain algorithm alone."""
    given = {name: value for name, value in asdict(parameters).items() if value is not None}
    if parameters.trees:
        return [Gbm(**(PLAIN | (PLAIN_LEAFWISE if parameters.growth == "leafwise" else {}) | given))]
    shared = PLAIN | _shared_settings(data, parameters)
    return [Gbm(**(shared | kind | given)) for kind in _kinds(data, parameters)]
