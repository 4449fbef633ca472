"""The rows as every bag sees them, and the terms laid out on them for the kernels."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from treecli.config.losses import Link, Loss
from treecli.data.binning import Axis
from treecli.data.dataset import Dataset
from treecli.families.ebm.boost_terms import LANES, add_scores
from treecli.families.ebm.state import CATEGORY, KINDS, NUMBER, PAIR, BagRows, Terms
from treecli.model.links import apply_link
from treecli.model.losses import starting_score
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.parallel import checkpoint

PSEUDO_COUNT = 0.5  # rows added to each class, as a bag may lack one
LARGEST_START = 40.0  # in log-odds


class ScaledRows(NamedTuple):
    """The training rows, followed by the eval set. Regression is in units of the target's spread, about its
    centre, and weights have a mean of 1, so that no constant of the method depends on their scales."""

    loss: Loss
    outputs: int
    training_rows: int
    y: Floats
    weight: Floats
    offset: Floats
    centre: float
    unit: float

    @property
    def link(self) -> Link:
        return self.loss.link

    def predictions(self, scores: Floats, rows: Ints) -> Floats:
        """From scores in these units, offsets aside, to what a model predicts."""
        return apply_link(self.link, (scores + self.offset[rows, None]) * self.unit + self.centre)

    def errors(self, scores: Floats, rows: Ints) -> Floats:
        """[row, output or class]: the weighted residuals."""
        y, predicted = self.y[rows, None], apply_link(self.link, scores + self.offset[rows, None])
        truth = y if self.link == "identity" else y == np.arange(predicted.shape[1])
        return (truth - predicted) * self.weight[rows, None]

    def best_constant(self, rows: Ints) -> Floats:
        """[output]: where boosting on these rows starts."""
        return starting_score(self.loss, self.y[rows], self.weight[rows], self.offset[rows], self.outputs, PSEUDO_COUNT)

    def kernel_rows(self, parts: list[Ints], cells: np.ndarray, scores: Floats) -> BagRows:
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
        return BagRows(
            KINDS.index(self.loss.derivatives), ends, cells, y.astype(np.int64), self.weight[order], error, shares
        )

    @property
    def padded_outputs(self) -> int:
        return -(-self.outputs // LANES) * LANES if self.link == "softmax" else 1


def scale_rows(data: Dataset, eval_set: Dataset | None) -> ScaledRows:
    tables = [data] if eval_set is None else [data, eval_set]
    y = np.concatenate([table.y for table in tables])
    weight = np.concatenate([_of_mean_one(table.weight) for table in tables])
    offset = np.concatenate([table.offset_or_zeros() for table in tables])
    task = task_of(data)
    loss = task.default_loss
    if loss.link != "identity":
        return ScaledRows(loss, task.score_count(loss.link), len(data), y, weight, offset, 0.0, 1.0)
    left = (y - offset)[: len(data)]
    centre = float(np.median(left))
    unit = float(np.abs(left - centre).mean()) or 1.0
    return ScaledRows(loss, 1, len(data), (y - centre) / unit, weight, offset / unit, centre, unit)


def _of_mean_one(weight: Floats) -> Floats:
    relative = weight / weight.max()
    return relative / relative.mean()


class Binned(NamedTuple):
    """Every column of the rows, at one resolution."""

    axes: list[Axis]
    cells: np.ndarray  # [column, row]


def bin_rows(axes: list[Axis], data: Dataset, eval_set: Dataset | None) -> Binned:
    kind = np.promote_types(np.uint16, np.min_scalar_type(max(axis.size for axis in axes) - 1))
    cells = np.empty((len(axes), len(data) + (0 if eval_set is None else len(eval_set))), dtype=kind)
    for axis in axes:
        cells[axis.column, : len(data)] = axis.cells(data.x[axis.column])
        if eval_set is not None:
            cells[axis.column, len(data) :] = axis.cells(eval_set.x[axis.column])
    return Binned(axes, cells)


Pair = tuple[int, int]
Tables = tuple[Floats, ...]  # [*cells, output] for each term


class Layout(NamedTuple):
    """Some terms, on some rows."""

    shapes: list[tuple[int, ...]]
    kinds: Ints
    directions: Ints
    cells: np.ndarray  # [term, row]

    @property
    def starts(self) -> Ints:
        return np.cumsum([0, *map(math.prod, self.shapes)])

    def blank_terms(self, trained: int, outputs: int) -> Terms:
        """With scores of 0, to be boosted on the first `trained` rows."""
        starts, widths = self.starts, np.array([shape[-1] for shape in self.shapes])
        sized = zip(self.cells, np.diff(starts), strict=True)
        counts = np.concatenate([np.bincount(row[:trained], minlength=size) for row, size in sized], dtype=np.float64)
        scores = np.zeros((outputs, starts[-1]))
        return Terms(self.kinds, starts, widths, self.directions, counts, scores, np.empty(len(widths)))

    def as_tables(self, scores: Floats) -> Tables:
        """From `scores[output, cell]`."""
        by_cell, spans = scores.T.copy(), zip(pairwise(self.starts), self.shapes, strict=True)
        return tuple(by_cell[start:stop].reshape(*shape, -1) for (start, stop), shape in spans)


def sum_tables(cells: np.ndarray, tables: Tables, start: Floats) -> Floats:
    """[row, output]: `start` plus each term's look-up of `cells[term, row]`."""
    scores = np.array(np.broadcast_to(start, (cells.shape[1], start.shape[-1])), order="C")
    for term_cells, table in zip(cells, tables, strict=True):
        checkpoint()
        add_scores(term_cells, table.reshape(-1, table.shape[-1]), scores)
    return scores


def lay_out_columns(fine: Binned, directions: Ints, rows: Ints) -> Layout:
    kinds = np.array([CATEGORY if axis.is_category else NUMBER for axis in fine.axes])
    return Layout([(axis.size,) for axis in fine.axes], kinds, directions, fine.cells.take(rows, axis=1))


def _rank_cells(axis: Axis, own_scores: Floats) -> np.ndarray:
    if not axis.is_category:
        return np.arange(axis.size, dtype=np.uint16)
    cells = np.append(0, axis.level_cells)
    means = np.bincount(cells, own_scores) / np.maximum(np.bincount(cells), 1)
    return np.argsort(np.argsort(means, kind="stable")).astype(np.uint16)


def _pair_layout(shapes: list[tuple[int, ...]], cells: np.ndarray) -> Layout:
    return Layout(shapes, np.full(len(shapes), PAIR), np.zeros(len(shapes), dtype=np.int64), cells)


class PairGrid:
    """Where some rows lie along the axes of pairs. Levels go in the order of their column's own scores, so that
    a cut can part those that act differently."""

    def __init__(self, coarse: Binned, pairs: Sequence[Pair], own_scores: Sequence[Floats], rows: Ints) -> None:
        columns = {column for pair in pairs for column in pair}
        self.ranks = {column: _rank_cells(coarse.axes[column], own_scores[column]) for column in columns}
        self.places = {column: self.ranks[column][coarse.cells[column, rows]] for column in columns}

    def lay_out(self, pairs: Sequence[Pair]) -> Layout:
        ranks, places = self.ranks, self.places
        cells = np.array([places[first] * len(ranks[second]) + places[second] for first, second in pairs])
        shapes: list[tuple[int, ...]] = [(len(ranks[first]), len(ranks[second])) for first, second in pairs]
        return _pair_layout(shapes, cells)

    def lay_out_alone(self) -> Layout:
        """Each column of `ranks`, as if paired with a constant."""
        shapes: list[tuple[int, ...]] = [(len(ranks), 1) for ranks in self.ranks.values()]
        return _pair_layout(shapes, np.array([self.places[column] for column in self.ranks]))

    def in_axis_order(self, pair: Pair, table: Floats) -> Floats:
        return table[np.ix_(self.ranks[pair[0]], self.ranks[pair[1]])]
