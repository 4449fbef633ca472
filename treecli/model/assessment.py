"""How predictions did against the truth, and what their mistakes cost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.schema import Target
from treecli.model.metrics import choose_class, confusion, score_all
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError


class Costs(NamedTuple):
    """Of getting a row of each of two classes wrong."""

    false_alarm: float
    miss: float


def error_costs(target: Target, given: dict[str, float] | None) -> Costs | None:
    """The config's costs by class name. A class that is not named costs 1."""
    if not given:
        return None
    if len(target.classes) != 2:
        raise UserError(f"--costs sets the cutoff between two classes, and {target.name!r} is no such target.")
    costs = [1.0, 1.0]
    for name, cost in given.items():
        costs[target.find_class(name, "--costs")] = cost
    return Costs(*costs)


@dataclass(frozen=True, eq=False)
class Assessment:
    """How a model did on some rows."""

    part: str  # "valid", "cv", "oob" or "train"; "test" for rows that tuning did not see, or given after fitting
    rows: int
    metrics: dict[str, float]
    confusion: Floats | None = None  # [true class, predicted class]


def _at_cutoff(counts: Floats, cutoff: float, costs: Costs | None) -> dict[str, float]:
    (_, false_alarms), (misses, hits) = counts.tolist()
    metrics = {
        "cutoff": cutoff,
        "precision": hits / (hits + false_alarms or np.nan),
        "recall": hits / (hits + misses or np.nan),
    }
    if costs:
        metrics["cost"] = (false_alarms * costs.false_alarm + misses * costs.miss) / float(counts.sum())
    return metrics


def assess(
    part: str, data: Dataset, predicted: Floats, cutoff: float | None = None, costs: Costs | None = None
) -> Assessment:
    """Score predictions of `data`, passing over rows that have none (NaN)."""
    known = ~np.isnan(predicted[:, 0])
    rows = slice(None) if known.all() else known
    y, predicted, weight = data.y[rows], predicted[rows], data.weight[rows]
    metrics = score_all(data.schema.target, y, predicted, weight)
    if not data.schema.class_count:
        return Assessment(part, len(y), metrics)
    counts = confusion(y, choose_class(predicted, cutoff), weight, data.schema.class_count)
    metrics["accuracy"] = float(np.trace(counts) / counts.sum())
    return Assessment(part, len(y), metrics | ({} if cutoff is None else _at_cutoff(counts, cutoff, costs)), counts)
