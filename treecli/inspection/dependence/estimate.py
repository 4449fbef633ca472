"""The mean of all rows' curves, estimated from a sample of them.

A row's own prediction is cheap beside its curve, and tells most of that curve's height. So the sample is weighted
to have the same mean prediction as far more rows (the regression estimator of survey sampling). The estimate is still a
weighted mean of rows' curves, so probabilities sum to 1 and a monotone effect stays monotone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.inspection.dependence.grid import Grid
from treecli.inspection.sampling import FEW_ROWS, standard_error, steps_per_row
from treecli.model.abilities import Predictor
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.progress import task
from treecli.runtime.random import generator

TOLERANCES = (0.01, 0.02)  # standard errors, as shares of the range of a curve and of a heat map
FLATTEST = 0.5  # of the predictions' standard deviation: the least range that is worth resolving
MOST_OUTPUTS = 8  # whose predictions the sample is made to match
HEAVIEST = 0.05  # of a sample's weight: a sample that may have missed a heavier row knows nothing of its error
PREDICTED_STEPS = 1_000_000_000
ROWS_AT_A_TIME = 1 << 14


class Estimate(NamedTuple):
    mean: Floats  # [point, output]
    error: float  # the largest standard error
    is_precise: bool


def _matching(shares: Floats, controls: Floats, wanted: Floats, deviations: Floats) -> tuple[Floats, Floats]:
    """Shares under which the centred `controls[row, control]` have the `wanted` means, and what the controls leave
    unexplained of the curves' `deviations`. einsum, unlike BLAS, adds in the same order on any number of threads."""
    inverse = np.linalg.pinv(np.einsum("r,rc,rd->cd", shares, controls, controls), 1e-9, hermitian=True)
    leverage = np.einsum("r,rc,cd->rd", shares, controls, inverse)
    matched = np.maximum(shares + np.einsum("rc,c->r", leverage, wanted), 0)
    slopes = np.einsum("rc,rpo->cpo", leverage, deviations)
    return matched / matched.sum(), deviations - np.einsum("rc,cpo->rpo", controls, slopes)


@dataclass(frozen=True, eq=False)
class Population:
    """Rows that may be sampled, with what all the effects of one model share."""

    predictor: Predictor
    rows: Dataset
    seed: int
    few_rows: int = FEW_ROWS  # are never sampled
    _predictions: list[Floats] = field(default_factory=list, init=False, repr=False)

    @cached_property
    def order(self) -> Ints:
        return generator(self.seed, "dependence", "order").permutation(len(self.rows))

    def _predicted(self, least: int) -> Floats:
        """[row, output], for the first rows in `order`: all of them, unless that is costly."""
        wanted = min(max(PREDICTED_STEPS // (steps_per_row(self.predictor) or 1), FEW_ROWS, least), len(self.rows))
        waiting = self.order[sum(map(len, self._predictions)) : wanted]
        with task("Predicting", len(waiting)) as advance:
            for start in range(0, len(waiting), ROWS_AT_A_TIME):
                rows = self.rows.take(waiting[start : start + ROWS_AT_A_TIME])
                self._predictions.append(task_of(rows).in_own_units(self.predictor.predict_rows(rows)))
                advance(len(rows))
        return np.concatenate(self._predictions)[:wanted]

    def _controls(self, grids: Sequence[Grid], rough: Floats, predicted: Floats) -> Floats:
        """[row, control]: each row's prediction, and the part of it that the grids' columns account for."""
        cells = np.array([grid.nearest(grid.read(self.rows.x)[self.order[: len(predicted)]]) for grid in grids])
        points = np.ravel_multi_index(tuple(cells), [len(grid.values) for grid in grids], mode="clip")
        outputs = np.argsort(-predicted.std(axis=0), kind="stable")[:MOST_OUTPUTS]
        effects = np.where(cells.min(axis=0)[:, None] < 0, rough.mean(axis=0)[outputs], rough[:, outputs][points])
        return np.hstack([predicted[:, outputs], effects])

    def estimate(self, grids: Sequence[Grid], curves: Floats) -> Estimate:
        """From the `curves[row, point, output]` of the first rows in `order`."""
        predicted, weight, size = self._predicted(2 * len(curves)), self.rows.weight[self.order], len(curves)
        unit = float(np.abs(predicted).max()) or 1.0  # squares of huge or tiny values leave the range of a double
        curves, predicted = curves / unit, predicted / unit
        shares, wide_shares = (weight[:count] / weight[:count].sum() for count in (size, len(predicted)))
        rough = np.einsum("r,rpo->po", shares, curves)
        controls = self._controls(grids, rough, predicted)
        controls -= np.einsum("r,rc->c", shares, controls[:size])
        matched, left = _matching(shares, controls[:size], np.einsum("r,rc->c", wide_shares, controls), curves - rough)
        mean, error = np.einsum("r,rpo->po", matched, curves), standard_error(left, matched, len(weight)).max()
        extent = max(np.ptp(mean, axis=0).max(), FLATTEST * predicted.std(axis=0).max(), 1e-9)
        is_precise = error <= TOLERANCES[len(grids) - 1] * extent and weight.max() < HEAVIEST * weight[:size].sum()
        # Rows that were not even predicted add doubt about the whole curve's height.
        height_error = standard_error(predicted - predicted.mean(axis=0), wide_shares, len(weight)).max()
        return Estimate(unit * mean, unit * float(np.hypot(error, height_error)), bool(is_precise))
