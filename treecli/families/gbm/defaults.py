"""Filling in the parameters that the user left unset. docs/methods/gbm.md gives the reasons."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import asdict

from treecli.config.families.gbm import SMALL_TABLE, Gbm
from treecli.config.parameters import Effort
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
CHEAP, COSTLY, VERY_COSTLY = 3e5, 1e6, 4e6  # the work of a round
FEWEST_ROWS_FOR_FEATURES = 100
HIGH_EFFORT_WORK = 5  # times as much
RATE_FACTORS = {"low": 1.5, "normal": 1.0, "high": 0.7}
OVERRUN = 1.8


class FeatureCounts(NamedTuple):
    """How many features of each sort a bag gets."""

    arithmetic: int = 0
    crosses: int = 0
    wide_crosses: int = 0
    components: int = 0
    ridge_scores: int = 0
    directions: int = 0
    with_levels: bool = False  # whether categories join the ridge scores

    @property
    def rotations(self) -> int:
        return self.components + self.ridge_scores + self.directions

    def describe(self) -> str:
        sorts = {"arithmetic": self.arithmetic, "crosses": self.crosses, "rotations": self.rotations}
        return ", ".join(name for name, count in sorts.items() if count)


class Kind(NamedTuple):
    """What one member of a blend is."""

    parameters: Gbm
    features: FeatureCounts | None = None  # that it gets beside the columns
    is_additive: bool = False  # then only `monotone` of its parameters counts
    overrun: float = 1  # an average of bags is best somewhat later than one bag


# Members gain from erring differently: where one sort of feature is what a table needs, the others only dilute it.
ON_FEATURES: Values = {"max_levels": 16, "max_bins": 63, "colsample": 0.3, "colsample_node": 1.0, "subsample": 1.0}
DEEP: Values = {"max_leaves": 200, "max_depth": 30, "l2": 2.0, "split_noise": 10.0, "subsample": 0.7, "max_bins": 31}
ARITHMETIC = FeatureCounts(arithmetic=40)
CROSSES = FeatureCounts(crosses=14, wide_crosses=12)
ROTATIONS = FeatureCounts(components=10, ridge_scores=13, with_levels=True)
ALL_SORTS = FeatureCounts(arithmetic=30, crosses=10, wide_crosses=8, components=8, ridge_scores=10)
FOR_DEEP_TREES = FeatureCounts(arithmetic=20, components=6, ridge_scores=8, directions=10)
FOR_CURVES = FeatureCounts(arithmetic=10, components=4, ridge_scores=6, directions=20, with_levels=True)


def _work(data: Dataset) -> int:
    """What a round costs."""
    return (len(data) + SCAN_ROWS) * min(len(data.x), WIDE_TABLE) * len(task_of(data).telling_outputs)


def _pace(rate: float) -> Values:
    return {"learning_rate": round(rate, 3), "early_stopping": int(np.clip(2.5 / rate, 20, 200))}


def _bags(data: Dataset, effort: Effort) -> int:
    work = _work(data)
    if effort == "low":
        return 2 if work < COSTLY else 1
    bags = 8 if work < COSTLY else 5 if len(data) < SMALL_TABLE else 4 if work < VERY_COSTLY else 2
    bags = 10 if len(data) < 500 else bags
    return 2 * bags if effort == "high" else bags


def _shared_settings(data: Dataset, parameters: Gbm) -> Values:
    """What all kinds of tree share: the more work a round is, the longer the steps and the fewer the bags."""
    work, is_high = _work(data), parameters.effort == "high"
    rate = round(float(np.clip(0.05 * (work / 1.5e5) ** 0.4, 0.05, 0.2)), 2)
    rate = min(rate * RATE_FACTORS[parameters.effort], 0.2)
    shared = _pace(parameters.learning_rate or rate) | {
        "trees": int(np.clip(2e10 / work, 500, 10_000)) * (2 if is_high else 1),
        "bags": _bags(data, parameters.effort),
        "subsample": 0.9,
        "colsample_node": 0.5,
        "min_child_weight": 0.01,
    }
    if len(data.x) > WIDE_TABLE:
        shared |= {"colsample": 0.5, "max_bins": 63}
    if loss_of(data, parameters).derivatives == "quantile":  # these leaves are not shrunk by l2
        shared |= {"min_leaf": int(np.clip(len(data) // 30, 1, 20))}
    return shared


def _growths(data: Dataset, parameters: Gbm) -> list[Values]:
    """Kinds of tree whose errors differ, and so blend well."""
    leaves = int(np.clip(math.sqrt(len(data)) / 2, 8, 255))
    by_growth: dict[str, Values] = {
        "oblivious": {"max_depth": 6, "l2": 3.0, "split_noise": 10.0},
        "leafwise": {"max_depth": 20, "max_leaves": leaves, "l2": 4.0, "split_noise": 5.0, "max_levels": 16},
        "depthwise": {"max_depth": 5, "l2": 2.0, "split_noise": 5.0, "max_levels": 16},
    }
    growths = ["oblivious"] if task_of(data).outputs > MANY_CLASSES else ["leafwise", "oblivious"]
    if parameters.growth or parameters.max_leaves:
        growths = [parameters.growth or "leafwise"]
    return [{"growth": growth} | by_growth[growth] for growth in growths]


def _makes_features(data: Dataset, parameters: Gbm, bags: int) -> bool:
    """Features would get around a limit on interactions. And only other bags can choose a bag's features."""
    is_limited = parameters.interactions is not None or parameters.max_depth == 1 or parameters.max_leaves == 2
    return parameters.auto_features and not is_limited and bags > 1 and len(data) >= FEWEST_ROWS_FOR_FEATURES


def _members_on_features(data: Dataset, parameters: Gbm, growths: list[Values]) -> list[tuple[Values, FeatureCounts]]:
    """The costlier a round, the fewer."""
    leafwise, oblivious = growths[0] | ON_FEATURES, growths[-1] | ON_FEATURES
    work = _work(data) / (HIGH_EFFORT_WORK if parameters.effort == "high" else 1)
    if work >= COSTLY or parameters.effort == "low":
        return [(oblivious, ALL_SORTS)]
    members = [(oblivious, ARITHMETIC), (oblivious, CROSSES), (leafwise, ROTATIONS)]
    if work < CHEAP:
        members.append((oblivious, ALL_SORTS))
    if parameters.effort == "high" and len(growths) > 1:
        members += [(leafwise | DEEP, FOR_DEEP_TREES), (oblivious, ROTATIONS), (leafwise, CROSSES)]
    return members


def complete_parameters(data: Dataset, parameters: Gbm) -> list[Kind]:
    """The kinds of model to blend, with complete parameters. With `trees`, that is the plain algorithm alone."""
    given: Values = {name: value for name, value in asdict(parameters).items() if value is not None}
    del given["effort"], given["auto_features"]
    if parameters.trees:
        return [Kind(Gbm(**(PLAIN | (PLAIN_LEAFWISE if parameters.growth == "leafwise" else {}) | given)))]
    shared, growths = PLAIN | _shared_settings(data, parameters), _growths(data, parameters)
    if not _makes_features(data, parameters, (shared | given)["bags"]):
        if len(growths) > 1 and len(data) < SMALL_TABLE and parameters.max_depth is None:
            growths.append({"growth": "depthwise", "max_depth": 2, "l2": 5.0, "split_noise": 10.0, "subsample": 0.7})
        return [Kind(Gbm(**(shared | growth | given))) for growth in growths]

    if parameters.learning_rate is None:  # a blend of many smooths out what longer steps leave
        shared |= _pace(min(1.5 * shared["learning_rate"], 0.2))
    on_columns = growths[:1] if parameters.effort == "low" else growths
    members = [*((growth, None) for growth in on_columns), *_members_on_features(data, parameters, growths)]
    overrun = 1 if parameters.early_stopping else OVERRUN
    kinds = [Kind(Gbm(**(shared | own | given)), features, overrun=overrun) for own, features in members]
    if parameters.loss is None and len(growths) > 1 and _work(data) < VERY_COSTLY:
        kinds.append(Kind(kinds[0].parameters, FOR_CURVES, is_additive=True))
    return kinds
