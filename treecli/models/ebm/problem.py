"""The rows as every bag sees them."""

from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.models.ebm.lanes import LANES
from treecli.models.ebm.state import LOGISTIC, SOFTMAX, SQUARED, Rows
from treecli.models.links import Link, apply_link
from treecli.models.lookup import Axis
from treecli.runtime.arrays import Floats, Ints

LOSSES = {"identity": SQUARED, "logit": LOGISTIC, "softmax": SOFTMAX}
LARGEST_START = 40.0  # in log-odds


class Problem(NamedTuple):
    """The training rows, followed by the watched ones. Regression is in units of the target's spread, about its
    centre, and weights have a mean of 1, so that no constant of the method depends on their scales."""

    link: Link
    outputs: int
    training_rows: int
    y: Floats
    weight: Floats
    offset: Floats
    centre: float
    unit: float

    def predictions(self, scores: Floats, rows: Ints) -> Floats:
        """From scores in this problem's units, offsets aside, to what a model predicts."""
        return apply_link(self.link, (scores + self.offset[rows, None]) * self.unit + self.centre)

    def errors(self, scores: Floats, rows: Ints) -> Floats:
        """[row, output or class]: the weighted residuals."""
        y, predicted = self.y[rows, None], apply_link(self.link, scores + self.offset[rows, None])
        truth = y if self.link == "identity" else y == np.arange(predicted.shape[1])
        return (truth - predicted) * self.weight[rows, None]

    def best_constant(self, rows: Ints) -> Floats:
        """[output]: where boosting on these rows starts."""
        y, weight = self.y[rows], self.weight[rows]
        offset = np.average(self.offset[rows], weights=weight)
        if self.link == "identity":
            return np.array([np.average(y, weights=weight) - offset])
        logs = np.log(np.bincount(y.astype(np.int64), weight, max(self.outputs, 2)) + 0.5)
        return np.diff(logs) - offset if self.link == "logit" else logs - logs.mean()

    def kernel_rows(self, parts: list[Ints], cells: np.ndarray, scores: Floats) -> Rows:
        """The rows of `parts`, end to end, as they stand with these `scores`."""
        order = np.concatenate(parts)
        y, scores = self.y[order], scores + self.offset[order, None]
        error, shares = np.empty(0), np.empty((0, 0), dtype=np.float32)
        if self.link == "identity":
            error, y = y - scores[:, 0], y[:0]
        elif self.link == "logit":
            error = np.exp(np.clip(scores[:, 0], -LARGEST_START, LARGEST_START))
        else:
            shares = np.zeros((len(order), self.padded_outputs), dtype=np.float32)
            shares[:, : self.outputs] = np.maximum(apply_link("softmax", scores), np.exp(-LARGEST_START))
        ends = np.cumsum([0, *map(len, parts)])
        return Rows(LOSSES[self.link], ends, cells, y.astype(np.int64), self.weight[order], error, shares)

    @property
    def padded_outputs(self) -> int:
        return -(-self.outputs // LANES) * LANES if self.link == "softmax" else 1


def pose(data: Dataset, watched: Dataset | None) -> Problem:
    tables = [data] if watched is None else [data, watched]
    y = np.concatenate([table.y for table in tables])
    weight = np.concatenate([_of_mean_one(table.weight) for table in tables])
    offset = np.concatenate([table.offset_or_zeros() for table in tables])
    if classes := data.schema.class_count:
        link: Link = "logit" if classes == 2 else "softmax"
        return Problem(link, 1 if classes == 2 else classes, len(data), y, weight, offset, 0.0, 1.0)
    left = (y - offset)[: len(data)]
    centre = float(np.median(left))
    unit = float(np.abs(left - centre).mean()) or 1.0
    return Problem("identity", 1, len(data), (y - centre) / unit, weight, offset / unit, centre, unit)


def _of_mean_one(weight: Floats) -> Floats:
    relative = weight / weight.max()
    return relative / relative.mean()


class Binned(NamedTuple):
    """Every column of a problem's rows, at one resolution."""

    axes: list[Axis]
    cells: np.ndarray  # [column, row]


def bin_rows(axes: list[Axis], data: Dataset, watched: Dataset | None) -> Binned:
    kind = np.promote_types(np.uint16, np.min_scalar_type(max(axis.size for axis in axes) - 1))
    cells = np.empty((len(axes), len(data) + (0 if watched is None else len(watched))), dtype=kind)
    for axis in axes:
        cells[axis.column, : len(data)] = axis.cells(data.x[axis.column])
        if watched is not None:
            cells[axis.column, len(data) :] = axis.cells(watched.x[axis.column])
    return Binned(axes, cells)
