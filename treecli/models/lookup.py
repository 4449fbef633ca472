"""Additive models whose terms are lookup tables over one or two columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from treecli.data.binning import MISSING_BIN, assign_bins
from treecli.data.schema import Schema
from treecli.runtime.arrays import Floats, Ints
from treecli.trees.checks import require, require_finite

MOST_CUTS = 65_534


@dataclass(frozen=True, eq=False)
class Axis:
    """Sorts one column's values into cells. Cell 0 takes missing values and unseen levels.

    A number's cell is 1 plus the count of cuts that are at most the number, so a value equal to a cut goes up.
    Level `k` of a category goes to `level_cells[k]`; levels may share a cell.
    """

    column: int
    cuts: Floats  # rising; the last may be +inf; empty for a category
    level_cells: Ints  # empty for a number
    low: float = 0.0  # the least finite training value of a number
    high: float = 0.0  # the greatest

    @property
    def is_category(self) -> bool:
        return len(self.level_cells) > 0

    @property
    def size(self) -> int:
        """How many cells there are, the missing one included."""
        return int(self.level_cells.max()) + 1 if self.is_category else len(self.cuts) + 2

    @cached_property
    def _search_table(self) -> Floats:
        table = np.full(1 << (self.size - 1).bit_length(), np.nan)
        table[1 : self.size] = np.append(-np.inf, self.cuts)
        return table

    def cells(self, values: Floats) -> np.ndarray:
        """The cell of each encoded value."""
        if self.is_category:
            return np.append(MISSING_BIN, self.level_cells)[np.fmax(values + 1, MISSING_BIN).astype(np.intp)]
        cells = np.empty(len(values), dtype=np.uint16)
        assign_bins(np.ascontiguousarray(values), self._search_table, cells)
        return cells

    def check(self, schema: Schema) -> None:
        require(0 <= self.column < len(schema.columns), "the terms' columns")
        levels, cuts, cells = len(schema.columns[self.column].levels), self.cuts, self.level_cells
        require(cells.shape == (levels,) and ((cells >= 0) & (cells <= levels)).all(), "the terms' levels")
        require(cuts.ndim == 1 and len(cuts) <= (0 if levels else MOST_CUTS), "the terms' cuts")
        require((cuts > np.append(-np.inf, cuts[:-1])).all(), "the terms' cuts")
        require(-np.inf < self.low <= self.high < np.inf, "the terms' ranges")


@dataclass(frozen=True, eq=False)
class Term:
    """A score for each cell of one axis, or for each pair of cells of two."""

    axes: tuple[Axis, ...]
    scores: Floats  # [*cells, output]; their weighted mean over the training rows is 0
    spread: Floats  # [*cells, output]: the scores' standard deviation over bags
    weight: Floats  # [*cells]: of the training rows in each cell

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(axis.column for axis in self.axes)

    def name(self, schema: Schema) -> str:
        return " & ".join(schema.columns[column].name for column in self.columns)

    @property
    def importance(self) -> float:
        """The mean absolute score over the training rows, and over classes."""
        return float(np.average(np.abs(self.scores).mean(axis=-1), weights=self.weight))

    def look_up(self, x: Floats) -> Floats:
        """[row, output]: the scores of `x[column, row]`."""
        return self.scores[tuple(axis.cells(x[axis.column]) for axis in self.axes)]

    def check(self, schema: Schema, outputs: int) -> None:
        require(len(self.axes) in (1, 2) and len(set(self.columns)) == len(self.axes), "the terms' columns")
        for axis in self.axes:
            axis.check(schema)
        shape = tuple(axis.size for axis in self.axes)
        require_finite(self.scores, (*shape, outputs), "the terms' scores")
        require_finite(self.spread, (*shape, outputs), "the terms' spreads")
        require_finite(self.weight, shape, "the terms' weights")
        require(self.weight.min() >= 0 and self.weight.any() and self.spread.min() >= 0, "the terms' weights")


@runtime_checkable
class Tabulated(Protocol):
    """The ability of an additive predictor whose scores are `intercept` plus a look-up in each of `terms`."""

    @property
    def intercept(self) -> Floats:
        """[output]"""

    @property
    def terms(self) -> tuple[Term, ...]:
        """In the order of `Additive.term_columns`."""
