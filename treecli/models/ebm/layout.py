"""Laying out terms for the kernels: which cell of each term a row is in, and where the cells' scores lie."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from treecli.models.ebm.problem import Binned
from treecli.models.ebm.state import CATEGORY, NUMBER, PAIR, Terms
from treecli.models.ebm.visits import add_scores
from treecli.models.lookup import Axis
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.executor import checkpoint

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
