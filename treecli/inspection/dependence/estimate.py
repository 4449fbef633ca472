"""The mean of all rows' curves, estimated from a sample of them.

Every row's own prediction is cheap beside its curve, and tells most of that curve's height. So the sample is weighted
to have the same mean prediction as all the rows (the regression estimator of survey sampling). The estimate is still a
weighted mean of rows' curves, so probabilities sum to 1 and a monotone effect stays monotone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.inspection.dependence.grid import Grid
from treecli.inspection.sampling import FEW_ROWS, standard_error
from treecli.model.abilities import Predictor
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.progress import task
from treecli.runtime.random import generator

TOLERANCES = (0.01, 0.02)  # standard errors, as shares of the range of a curve and of a heat map
FLATTEST = 0.5  # of the predictions' standard deviation: the least range that is worth resolving
MOST_OUTPUTS = 8  # whose predictions the sample is made to match
HEAVIEST = 0.05  # of a sample's weight: a sample that may have missed a heavier row knows nothing of its error
ROWS_AT_A_TIME = 1 << 14


class Estimate(NamedTuple):
    mean: Floats  # [point, output]
    error: float  # the largest standard error
    is_precise: bool


@dataclass(frozen=True, eq=False)
class Population:
    """Rows that may be sampled, with what all the effects of one model share."""

    predictor: Predictor
    rows: Dataset
    seed: int
    few_rows: int = FEW_ROWS  # are never sampled

    @cached_property
    def order(self) -> Ints:
        return generator(self.seed, "dependence", "order").permutation(len(self.rows))

    @cached_property
    def predicted(self) -> Floats:
        """[row, output]"""
        parts = []
        with task("Predicting", len(self.rows)) as advance:
            for some in np.array_split(np.arange(len(self.rows)), -(-len(self.rows) // ROWS_AT_A_TIME)):
                parts.append(self.predictor.predict_rows(self.rows.take(some)))
                advance(len(some))
        return task_of(self.rows).in_own_units(np.concatenate(parts))

    def _controls(self, grids: Sequence[Grid], rough: Floats, outputs: Ints) -> Floats:
        """[row, control]: each row's prediction, and the part of it that the grids' columns account for."""
        cells = np.array([grid.nearest(grid.read(self.rows.x)) for grid in grids])
        points = np.ravel_multi_index(tuple(cells), [len(grid.values) for grid in grids], mode="clip")
        is_off = cells.min(axis=0)[:, None] < 0
        effects = np.where(is_off, rough.mean(axis=0)[outputs], rough[:, outputs][points])
        return np.hstack([self.predicted[:, outputs], effects])

    def estimate(self, grids: Sequence[Grid], curves: Floats) -> Estimate:
        """From the `curves[row, point, output]` of the first rows in `order`."""
        sample, weight = self.order[: len(curves)], self.rows.weight
        unit = float(np.abs(self.predicted).max()) or 1.0  # squares of huge or tiny values leave the range of a double
        shares, spreads = weight[sample] / weight[sample].sum(), (self.predicted / unit).std(axis=0)
        rough = np.einsum("r,rpo->po", shares, curves)
        controls = self._controls(grids, rough, np.argsort(-spreads, kind="stable")[:MOST_OUTPUTS]) / unit
        controls -= np.einsum("r,rc->c", shares, controls[sample])
        own, wanted = controls[sample], np.einsum("r,rc->c", weight / weight.sum(), controls)
        # einsum, unlike BLAS, adds in the same order on any number of threads.
        inverse = np.linalg.pinv(np.einsum("r,rc,rd->cd", shares, own, own), 1e-9, hermitian=True)
        leverage = np.einsum("r,rc,cd->rd", shares, own, inverse)
        matched = np.maximum(shares + np.einsum("rc,c->r", leverage, wanted), 0)
        matched /= matched.sum()
        left = (curves - rough) / unit
        left -= np.einsum("rc,cpo->rpo", own, np.einsum("rc,rpo->cpo", leverage, left))
        mean, error = np.einsum("r,rpo->po", matched, curves), standard_error(left, matched, len(weight)).max()
        extent = max(np.ptp(mean, axis=0).max() / unit, FLATTEST * spreads.max(), 1e-9)
        is_precise = error <= TOLERANCES[len(grids) - 1] * extent and weight.max() < HEAVIEST * weight[sample].sum()
        return Estimate(mean, unit * float(error), bool(is_precise))
