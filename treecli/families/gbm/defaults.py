"""Filling in the parameters that the user left unset. docs/methods/gbm.md gives the reasons."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import asdict

from treecli.config.families.gbm import SMALL_TABLE, Gbm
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

ON_FEATURES: Values = {"max_levels": 16, "max_bins": 63, "colsample": 0.3, "colsample_node": 1.0, "subsample": 1.0}

OVERRUN = 1.35
FEWEST_ROWS_FOR_FEATURES = 100
WIDE_TABLE = 150  # columns
MANY_CLASSES = 10
SCAN_ROWS = 3000  # searching a tree's histograms costs as much as filling them with this many rows


class FeatureCounts(NamedTuple):
    """How many features of each sort a bag gets."""

    arithmetic: int = 0
    crosses: int = 0
    components: int = 0
    ridge_scores: int = 0
    directions: int = 0
    with_levels: bool = False  # whether categories join the ridge scores

    def describe(self) -> str:
        sorts = {
            "arithmetic": self.arithmetic,
            "crosses": self.crosses,
            "rotations": self.components + self.ridge_scores + self.directions,
        }
        return ", ".join(name for name, count in sorts.items() if count)


class Kind(NamedTuple):
    """What one member of a blend is."""

    parameters: Gbm
    features: FeatureCounts | None = None  # that it gets beside the columns
    is_additive: bool = False  # then only `monotone` of its parameters counts
    overrun: float = 1  # an average of bags is best somewhat later than one bag


def _work(data: Dataset) -> int:
    """What a round costs."""
    return (len(data) + SCAN_ROWS) * min(len(data.x), WIDE_TABLE) * len(task_of(data).telling_outputs)


def _pace(rate: float) -> Values:
    return {"learning_rate": round(rate, 3), "early_stopping": int(np.clip(2.5 / rate, 20, 200))}


def _bags(data: Dataset) -> int:
    return (
        10 if len(data) < 500 else 8 if _work(data) < 1e6 else 5 if _work(data) < 4e6 or len(data) < SMALL_TABLE else 2
    )


def _shared_settings(data: Dataset, parameters: Gbm) -> Values:
    """What all kinds of tree share: the more work a round is, the longer the steps and the fewer the bags."""
    rows, columns, work = len(data), len(data.x), _work(data)
    rate = parameters.learning_rate or round(float(np.clip(0.05 * (work / 1.5e5) ** 0.4, 0.05, 0.2)), 2)
    shared = _pace(rate) | {
        "trees": int(np.clip(2e10 / work, 500, 10_000)),
        "bags": _bags(data),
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


def _makes_features(data: Dataset, parameters: Gbm) -> bool:
    """Features would get around a limit on interactions."""
    is_limited = parameters.interactions is not None or parameters.max_depth == 1 or parameters.max_leaves == 2
    return parameters.auto_features is not False and not is_limited and len(data) >= FEWEST_ROWS_FOR_FEATURES


def complete_parameters(data: Dataset, parameters: Gbm) -> list[Kind]:
    """The kinds of model to blend, with complete parameters. With `trees`, that is the plain algorithm alone."""
    given = {name: value for name, value in asdict(parameters).items() if value is not None}
    if parameters.trees:
        return [Kind(Gbm(**(PLAIN | (PLAIN_LEAFWISE if parameters.growth == "leafwise" else {}) | given)))]
    shared, plain = PLAIN | _shared_settings(data, parameters), _kinds(data, parameters)
    given |= {"effort": "normal", "auto_features": None}
    kinds = [Kind(Gbm(**(shared | kind | given))) for kind in plain]
    if not _makes_features(data, parameters):
        return kinds
    rate = parameters.learning_rate or shared["learning_rate"] * 1.5
    on_features = Gbm(**(shared | plain[0] | _pace(rate) | ON_FEATURES | given))
    overrun = 1 if parameters.early_stopping else OVERRUN
    kinds = kinds[:2]
    kinds.append(Kind(on_features, FeatureCounts(30, 16, 10, 13), overrun=overrun))
    kinds.append(Kind(on_features, FeatureCounts(0, 0, 10, 13), overrun=overrun))
    if parameters.loss is None and not (parameters.growth or parameters.max_leaves):
        kinds.append(Kind(on_features, FeatureCounts(10, 0, 4, 6, 20), is_additive=True))
    return kinds
