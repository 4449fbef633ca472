"""What held-out predictions teach a model: the spread of its errors, and where to cut its probabilities."""

from dataclasses import replace

import numpy as np

from treecli.data.splits import blocks, each_block
from treecli.model.assessment import Costs
from treecli.model.intervals import Residuals, tabulate_residuals
from treecli.model.metrics import roc_steps
from treecli.model.predictions import Predictions
from treecli.runtime.arrays import unit_of

ENOUGH_ROWS = 500  # to know a 90% interval's coverage within about a point
TIME_BLOCKS = 10
LEAST_CLUSTER_SIZE = 1.1  # of the average row's; a few copies leave a table as good as independent


def _design_effect(source: Predictions) -> float | None:
    """How many of these residuals tell as much as one independent one (Kish). None if the rows are independent."""
    if source.table.group is None and source.table.time is None and source.table.fold is None:
        return None
    data, (y, predicted, weight) = source.data, source.arrays
    cluster = blocks(data, len(data) if data.time is None else TIME_BLOCKS)
    if data.fold is None and np.bincount(cluster)[cluster].mean() < LEAST_CLUSTER_SIZE:
        return None
    misses = y - predicted[:, 0]
    misses = weight / weight.max() * (misses - np.average(misses, weights=weight)) / unit_of(misses)
    return max(float((np.bincount(cluster, misses) ** 2).sum() / ((misses**2).sum() or np.inf)), 1.0)


def calibrate_intervals(sources: list[Predictions]) -> Residuals | None:
    """From the first source that has enough rows, or else from the largest."""
    if not sources:
        return None
    source = max(sources, key=lambda each: min(len(each), ENOUGH_ROWS))
    y, predicted, weight = source.arrays
    return tabulate_residuals(y, predicted[:, 0], weight, _design_effect(source))


def choose_cutoff(source: Predictions, costs: Costs) -> float:
    """The cutoff that costs these rows least. Of equally good ones, the nearest to that for true probabilities."""
    y, predicted, weight = source.arrays
    scores, hits, false_alarms = roc_steps(y == 1, predicted[:, 1], weight)
    totals = costs.miss * (hits[-1] - np.append(0, hits)) + costs.false_alarm * np.append(0, false_alarms)
    # Any cutoff above lows[i] and up to highs[i] calls the i highest scores positive.
    highs, lows = np.append(1.0, scores), np.append(scores, -np.inf)
    totals[highs <= lows] = np.inf
    ideal = costs.false_alarm / (costs.false_alarm + costs.miss)
    middles = np.maximum((highs + np.maximum(lows, 0)) / 2, np.nextafter(lows, 1))
    cutoffs = np.where((lows < ideal) & (ideal <= highs), ideal, middles)[totals <= totals.min() * (1 + 1e-12)]
    return float(cutoffs[np.argmin(np.abs(cutoffs - ideal))])


def with_own_cutoffs(predictions: Predictions, costs: Costs | None) -> Predictions:
    """Held-out training rows chose the model's cutoff, so each is judged by one that the others choose."""
    if not costs or predictions.basis in ("data", "valid", "holdout"):
        return predictions
    cutoffs = np.empty(len(predictions))
    for own, others in each_block(predictions.data):
        cutoffs[own] = choose_cutoff(predictions.take(np.flatnonzero(others)), costs)
    return replace(predictions, cutoffs=cutoffs)
