"""A loss set up for one table: its link, its starting score, and the units that the kernels work in."""

from typing import NamedTuple

import numpy as np

from treecli.config.families.gbm import Gbm
from treecli.config.losses import Loss
from treecli.data.dataset import Dataset
from treecli.families.gbm.losses import (
    FIGURES,
    HUBER,
    KINDS,
    MEASURES,
    SQUARED,
    Derivatives,
    ScoredRows,
    differentiate,
)
from treecli.model.curves import Curve, Curves
from treecli.model.losses import loss_of, starting_score, weighted_quantile
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, unit_of
from treecli.runtime.errors import UserError


class Objective(NamedTuple):
    """Under the identity link kernels see `(y - base) / unit`, so that no size of target overflows or drowns."""

    loss: Loss
    derivatives: Derivatives
    base: Floats  # [output]
    unit: float

    def rows(self, data: Dataset) -> ScoredRows:
        """The rows at the starting score, with gradients yet to be filled."""
        start = self.base[:, None] + data.offset_or_zeros()
        y, scores = data.y, start
        if self.loss.link == "identity":
            y, scores = (y - start[0]) / self.unit, np.zeros_like(start)
        return ScoredRows(y, data.weight, scores, np.empty_like(scores), np.empty_like(scores))

    def refresh(self, rows: ScoredRows, block: int) -> Floats:
        """Fill the rows' gradients, and return the sums of each block."""
        starts = range(0, len(rows.y), block)
        sums = np.empty((len(starts), MEASURES + FIGURES * len(self.base)))
        for number, start in enumerate(starts):
            differentiate(self.derivatives, rows, start, min(start + block, len(rows.y)), sums[number])
        return sums

    def model_scores(self, scores: Floats, offset: Floats | None) -> Floats:
        """The kernels' `scores[output, row]` as the finished model's [row, output]."""
        if self.loss.link != "identity":
            return scores.T
        return (scores * self.unit + self.base[0] + (0 if offset is None else offset)).T

    @np.errstate(over="ignore")  # Huber's loss is in squared units
    def curves(self, part: str, means: Floats) -> Curves:
        """From the kernels' `means[round, measure]`."""
        loss, error = np.ascontiguousarray(means.T)
        if self.loss.task == "classification":
            return Curves((Curve(part, "logloss", loss), Curve(part, "error", error)))
        rmse = Curve(part, "rmse", np.sqrt(error) * self.unit)
        if self.derivatives.kind == SQUARED:
            return Curves((rmse,))
        in_own_units = loss * self.unit * (self.unit if self.derivatives.kind == HUBER else 1)
        return Curves((Curve(part, "loss", in_own_units), rmse))


def _given_constant(mean: float, loss: Loss) -> Floats:
    if loss.link == "softmax":
        raise UserError("base_score has no effect with several classes, which start from their shares.")
    if loss.link == "identity":
        return np.array([mean])
    if mean <= 0 or (loss.link == "logit" and mean >= 1):
        limits = "above 0 and below 1" if loss.link == "logit" else "above 0"
        raise UserError(f"base_score must be {limits} here, not {mean:g}.")
    return np.log([mean if loss.link == "log" else mean / (1 - mean)])


def make_objective(data: Dataset, parameters: Gbm) -> Objective:
    loss, offset = loss_of(data, parameters), data.offset_or_zeros()
    kind = KINDS.index(loss.derivatives)
    if parameters.base_score is None:
        base = starting_score(loss, data.y, data.weight, offset, task_of(data).outputs)
    else:
        base = _given_constant(parameters.base_score, loss)
    if loss.link != "identity":
        return Objective(loss, Derivatives(kind, loss.shape), base, 1.0)
    misses = np.abs(data.y - base[0] - offset)
    unit, shape = unit_of(misses), loss.shape
    if kind == HUBER:
        deviation = weighted_quantile(misses, data.weight, 0.5) / 0.6745 or float(misses.mean()) or unit
        shape = (shape or 1.345 * deviation) / unit
    return Objective(loss, Derivatives(kind, shape), base, unit)
