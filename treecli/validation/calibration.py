"""What held-out predictions teach a model: the spread of its errors, and where to cut its probabilities."""

from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.model.assessment import Costs
from treecli.model.intervals import Residuals, tabulate_residuals
from treecli.model.metrics import roc_steps
from treecli.runtime.arrays import Floats

ENOUGH_ROWS = 500  # to know a 90% interval's coverage within about a point


class Predicted(NamedTuple):
    """Rows, and their predictions by models that did not see them."""

    data: Dataset
    values: Floats  # [row, output]; NaN for a row that has none

    def known(self) -> tuple[Floats, Floats, Floats]:
        """The targets, predictions and weights of the rows that have a prediction."""
        rows = np.isfinite(self.values[:, 0])
        return self.data.y[rows], self.values[rows], self.data.weight[rows]


def calibrate_intervals(sources: list[Predicted]) -> Residuals | None:
    """From the first source that has enough rows, or else from the largest."""
    known = [source.known() for source in sources]
    if not any(len(y) for y, _, _ in known):
        return None
    y, predicted, weight = max(known, key=lambda each: min(len(each[0]), ENOUGH_ROWS))
    return tabulate_residuals(y, predicted[:, 0], weight)


def choose_cutoff(source: Predicted, costs: Costs) -> float:
    """The cutoff that costs these rows least. Of equally good ones, the nearest to that for true probabilities."""
    y, predicted, weight = source.known()
    scores, hits, false_alarms = roc_steps(y == 1, predicted[:, 1], weight)
    totals = costs.miss * (hits[-1] - np.append(0, hits)) + costs.false_alarm * np.append(0, false_alarms)
    # Any cutoff above lows[i] and up to highs[i] calls the i highest scores positive.
    highs, lows = np.append(1.0, scores), np.append(scores, -np.inf)
    totals[highs <= lows] = np.inf
    ideal = costs.false_alarm / (costs.false_alarm + costs.miss)
    middles = np.maximum((highs + np.maximum(lows, 0)) / 2, np.nextafter(lows, 1))
    cutoffs = np.where((lows < ideal) & (ideal <= highs), ideal, middles)[totals <= totals.min() * (1 + 1e-12)]
    return float(cutoffs[np.argmin(np.abs(cutoffs - ideal))])
