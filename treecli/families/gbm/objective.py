"""A loss set up for one table: its link, its starting score, and the units that the kernels work in."""

import math
from typing import NamedTuple

import numpy as np

from treecli.config.families.gbm import Gbm
from treecli.data.dataset import Dataset
from treecli.families.gbm.losses import (
    FIGURES,
    HUBER,
    LOGISTIC,
    MEASURES,
    QUANTILE,
    SOFTMAX,
    SQUARED,
    TWEEDIE,
    Derivatives,
    ScoredRows,
    differentiate,
)
from treecli.model.links import Link, apply_link
from treecli.runtime.arrays import Floats, unit_of
from treecli.runtime.errors import UserError

LEAST_SHARE = 1e-6  # of a class that the rows happen not to hold
FAR_OUT = 100  # times the span of the middle 98% of targets


class Loss(NamedTuple):
    kind: int
    link: Link
    shape: float = 0.0
    largest_step: float = math.inf  # where the hessian can vanish, Newton's step must be held back


LOSSES = {
    "squared": Loss(SQUARED, "identity"),
    "absolute": Loss(QUANTILE, "identity", 0.5),
    "huber": Loss(HUBER, "identity"),
    "quantile": Loss(QUANTILE, "identity", 0.5),
    "poisson": Loss(TWEEDIE, "log", 1.0, 2.0),
    "gamma": Loss(TWEEDIE, "log", 2.0, 2.0),
    "tweedie": Loss(TWEEDIE, "log", 1.5, 2.0),
    "logistic": Loss(LOGISTIC, "logit", 0.0, 30.0),
    "softmax": Loss(SOFTMAX, "softmax", 0.0, 30.0),
}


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
    def curves(self, part: str, means: Floats) -> dict[str, Floats]:
        """`means[round, measure]` as entries of the log."""
        loss, error = np.ascontiguousarray(means.T)
        if self.loss.link in ("logit", "softmax"):
            return {f"{part}_logloss": loss, f"{part}_error": error}
        rmse = {f"{part}_rmse": np.sqrt(error) * self.unit}
        if self.loss.kind == SQUARED:
            return rmse
        return {f"{part}_loss": loss * self.unit * (self.unit if self.loss.kind == HUBER else 1)} | rmse


def _name_loss(data: Dataset, parameters: Gbm) -> str:
    classes, target = data.schema.class_count, data.schema.target.name
    name = parameters.loss or ("squared" if not classes else "logistic" if classes == 2 else "softmax")
    if (name in ("logistic", "softmax")) != bool(classes):
        raise UserError(f"loss={name} does not suit {data.schema.target.task}. Leave out the loss or --task.")
    if name == "logistic" and classes > 2:
        raise UserError(f"loss=logistic needs two classes, and {target!r} has {classes}. Use loss=softmax.")
    if name == "softmax" and data.offset is not None:
        raise UserError("An offset has no effect on the softmax loss of several classes. Leave out --offset.")
    if LOSSES[name].link == "log" and (data.y.min() <= 0 if name == "gamma" else data.y.min() < 0):
        needed = "above 0" if name == "gamma" else "0 or more"
        raise UserError(f"loss={name} needs {target!r} to be {needed}, but it reaches {data.y.min():g}.")
    return name


def _weighted_quantile(values: Floats, weight: Floats, share: float) -> float:
    return float(np.quantile(values, share, weights=weight, method="inverted_cdf"))


def _steady_mean(values: Floats, weight: Floats) -> float:
    """The mean, except that a wild value is first pulled in: all other rows would start far off because of it."""
    low, high = np.quantile(values[:: len(values) // 50_000 + 1], [0.01, 0.99], method="nearest")
    if high > low:
        values = np.clip(values, low - FAR_OUT * (high - low), high + FAR_OUT * (high - low))
    return float(values[0] + np.average(values - values[0], weights=weight))


def _best_constant(data: Dataset, loss: Loss) -> Floats:
    offset = data.offset_or_zeros()
    if loss.link == "identity":
        rest, share = data.y - offset, loss.shape if loss.kind == QUANTILE else 0.5
        return np.array(
            [_steady_mean(rest, data.weight) if loss.kind == SQUARED else _weighted_quantile(rest, data.weight, share)]
        )
    if loss.link == "log":
        exposure = apply_link("log", np.outer([1 - loss.shape, 2 - loss.shape], offset)) * data.weight
        return np.log([max((exposure[0] * data.y).sum() / exposure[1].sum(), 1e-30)])
    shares = data.class_shares()
    logs = np.log(np.maximum(shares, LEAST_SHARE))
    if loss.link == "softmax":
        return logs - logs.mean()
    base = logs[1:] - logs[0] - offset.mean()
    for _ in range(0 if data.offset is None else 25):  # Newton's method
        chance = apply_link("logit", base + offset[:, None])[:, 1]
        step = (data.weight * (data.y - chance)).sum() / max((data.weight * chance * (1 - chance)).sum(), 1e-300)
        base += np.clip(step, -1, 1)
    return base


def _given_constant(mean: float, loss: Loss) -> Floats:
    if loss.link == "softmax":
        raise UserError("base_score has no effect with several classes, which start from their shares.")
    if loss.link == "identity":
        return np.array([mean])
    if mean <= 0 or (loss.link == "logit" and mean >= 1):
        raise UserError(f"base_score must be above 0{' and below 1' * (loss.link == 'logit')} here, not {mean:g}.")
    return np.log([mean if loss.link == "log" else mean / (1 - mean)])


def make_objective(data: Dataset, parameters: Gbm) -> Objective:
    loss = LOSSES[_name_loss(data, parameters)]
    loss = loss._replace(shape=parameters.quantile or parameters.tweedie_power or loss.shape)
    given = parameters.base_score
    base = _best_constant(data, loss) if given is None else _given_constant(given, loss)
    if loss.link != "identity":
        return Objective(loss, Derivatives(loss.kind, loss.shape), base, 1.0)
    misses = np.abs(data.y - base[0] - (0 if data.offset is None else data.offset))
    unit, shape = unit_of(misses), loss.shape
    if loss.kind == HUBER:
        deviation = _weighted_quantile(misses, data.weight, 0.5) / 0.6745 or float(misses.mean()) or unit
        shape = (parameters.huber_delta or 1.345 * deviation) / unit
    return Objective(loss, Derivatives(loss.kind, shape), base, unit)
