"""What held-out predictions teach a model: the spread of its errors, and where to cut its probabilities."""

import numpy as np

from treecli.model.assessment import Costs
from treecli.model.intervals import Residuals, tabulate_residuals
from treecli.model.metrics import roc_steps
from treecli.model.predictions import Predictions

ENOUGH_ROWS = 500  # to know a 90% interval's coverage within about a point


def calibrate_intervals(sources: list[Predictions]) -> Residuals | None:
    """From the first source that has enough rows, or else from the largest."""
    if not sources:
        return None
    y, predicted, weight = max(sources, key=lambda each: min(len(each), ENOUGH_ROWS)).arrays
    return tabulate_residuals(y, predicted[:, 0], weight)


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
