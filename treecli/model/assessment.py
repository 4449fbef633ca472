"""How predictions did against the truth, and what their mistakes cost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treecli.data.schema import Target
from treecli.model.predictions import Predictions
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option
from treecli.runtime.records import stored


class Costs(NamedTuple):
    """Of getting a row of each of two classes wrong."""

    false_alarm: float
    miss: float


def error_costs(target: Target, given: dict[str, float] | None) -> Costs | None:
    """The config's costs by class name. A class that is not named costs 1."""
    if not given:
        return None
    if not task_of(target).has_cutoff:
        raise UserError(
            f"{option('costs')} sets the cutoff between two classes, and {target.name!r} is no such target."
        )
    costs = [1.0, 1.0]
    for name, cost in given.items():
        costs[target.find_class(name, option("costs"))] = cost
    return Costs(*costs)


@stored("assessment", "part rows metrics confusion")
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


def assess(predictions: Predictions, cutoff: float | None = None, costs: Costs | None = None) -> Assessment:
    task, arrays = task_of(predictions.table), predictions.arrays
    metrics, counts = task.score(*arrays), task.confusion(*arrays, predictions.cutoff_or(cutoff))
    if counts is not None:
        metrics["accuracy"] = float(np.trace(counts) / counts.sum())
        if cutoff is not None:
            metrics |= _at_cutoff(counts, cutoff, costs)
    return Assessment(predictions.part, len(predictions), metrics, counts)
