"""Filling in the parameters that the user left unset."""

from typing import Any

from msgspec.structs import asdict

from treecli.config.families.gbm import Gbm
from treecli.data.dataset import Dataset

MOST_ROUNDS = 10_000

PLAIN = {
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
LEAFWISE = {"max_depth": 64, "max_leaves": 31}


def _adaptive(data: Dataset) -> list[dict[str, Any]]:
    return [{"trees": MOST_ROUNDS, "early_stopping": 50, "bags": 4, "learning_rate": 0.05}]


def choose_recipes(data: Dataset, parameters: Gbm) -> list[Gbm]:
    """Complete parameters for each kind of model to blend. With `trees`, that is the plain algorithm alone."""
    given = {name: value for name, value in asdict(parameters).items() if value is not None}
    plain = PLAIN | (LEAFWISE if parameters.growth == "leafwise" else {})
    return [Gbm(**(plain | chosen | given)) for chosen in ([{}] if parameters.trees else _adaptive(data))]
