"""The values at which a column's effect is measured."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treecli.data.dataset import Dataset
from treecli.data.names import NameIndex
from treecli.data.schema import Column, Schema
from treecli.features.calendar import LEVELS, Part, calendar_part
from treecli.inspection.dependence.dates import MOVABLE, in_step, moved, part_column
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option
from treecli.runtime.progress import note

POINTS = 50
FARTHEST = 1e300
TAIL = 0.01  # the share of rows at each end that a grid leaves out, since models know little there


class Grid(NamedTuple):
    position: int  # of the column in the model
    column: Column
    values: Floats  # encoded; NaN is a blank
    part: Part | None = None  # the values and `column` are of this part of the date at `position`
    shared: str = ""  # what dates in step have in common, such as "a Monday at 12:00"

    def read(self, x: Floats) -> Floats:
        """The rows' own values."""
        return x[self.position] if self.part is None else calendar_part(self.part, x[self.position])

    def overwrite(self, cells: Floats, values: Floats) -> Floats:
        """What the column's cells become at some of the grid's values; the two broadcast."""
        return values if self.part is None else moved(self.part, cells, values)

    def ranked(self, points: Ints, heights: Floats) -> Ints:
        """Levels from the lowest of their `heights[point]` up; but the days of a week, from Sunday back."""
        return points[np.argsort(-self.values[points] if self.part else heights[points], kind="stable")]

    def spelled(self) -> Any:
        """The values for a table."""
        if self.column.kind == "number":
            return self.values
        return pd.array([self.column.spell(value) or None for value in self.values], dtype="str")

    def nearest(self, values: Floats) -> Ints:
        """The point that each encoded value belongs to; -1 if it has none or lies well beyond the ends."""
        known = np.flatnonzero(np.isfinite(self.values))
        if self.column.levels or len(known) < 2:
            return pd.Index(self.values).get_indexer(values)
        order = known[np.argsort(self.values[known])]
        points = np.r_[-1, order, -1][np.searchsorted(cell_edges(self.values[order]), values, side="right")]
        return np.where(np.isnan(values), pd.Index(self.values).get_indexer([np.nan])[0], points)


def on_scale(values: Floats) -> Floats:
    """No axis can span the largest doubles, which some programs write for "no data". They count as infinite."""
    return np.where(np.abs(values) > FARTHEST, np.copysign(np.inf, values), values)


def cell_edges(rising: Floats) -> Floats:
    """Limits halfway between points, and as far again beyond the ends."""
    if len(rising) == 1:
        return rising + np.array([-0.5, 0.5])
    middles = rising[:-1] / 2 + rising[1:] / 2
    return np.r_[rising[0] - (middles[0] - rising[0]), middles, rising[-1] + (rising[-1] - middles[-1])]


def _numbers(values: Floats, size: int, tail: float) -> Floats:
    """Values that occur, evenly spaced by rank: whole numbers stay whole, and points are dense where rows are."""
    distinct = np.unique(values)
    if len(distinct) <= size:
        return distinct
    low, high = np.quantile(values, [tail, 1 - tail], method="nearest")
    central = distinct[(distinct >= low) & (distinct <= high)]
    chosen = central if len(central) >= size else distinct
    return chosen[np.linspace(0, len(chosen) - 1, size).round().astype(int)]


def _levels(values: Floats, column: Column, size: int) -> Floats:
    counts = np.bincount(values.astype(np.int64), minlength=len(column.levels))
    if len(counts) > size:
        note(
            f"Using the {size:,} commonest of the {len(counts):,} levels of {column.name!r}; "
            f"{option('grid')} changes that."
        )
    return np.sort(np.argsort(-counts, kind="stable")[:size]).astype(np.float64)


def make_grid(data: Dataset, position: int, size: int = POINTS, tail: float = TAIL, has_cycles: bool = False) -> Grid:
    """At most `size` values of a column, chosen from the rows; or in step, for a date whose cycles the model knows."""
    column, values = data.schema.columns[position], on_scale(data.x[position])
    values = values[np.isfinite(values)]
    if column.levels:
        return Grid(position, column, _levels(values, column, size))
    if not len(values):
        raise UserError(f"{column.name!r} has no values in these rows. Give some with {option('values')}.")
    if has_cycles and (found := in_step(values, size, tail)):
        return Grid(position, column, found[0], shared=found[1])
    return Grid(position, column, _numbers(values, size, tail))


class DatePart(NamedTuple):
    """Such as `hour(date)`."""

    position: int
    part: Part


def find_varied(schema: Schema, name: str) -> int | DatePart:
    """The column that a user means, or else the part of a date."""
    part, _, rest = name.strip().partition("(")
    if part not in MOVABLE or not rest.endswith(")") or NameIndex(schema.names).matches(name):
        return schema.find(name)
    if (column := schema.columns[position := schema.find(rest[:-1])]).kind != "date":
        raise UserError(f"{name!r} needs a date, and {column.name!r} is a {column.kind}.")
    return DatePart(position, part)


def part_grid(data: Dataset, wanted: DatePart, values: Sequence[Any] | None) -> Grid:
    """The values that the rows have, or a user's own."""
    position, part = wanted
    grid = Grid(position, part_column(part, data.schema.columns[position]), np.empty(0), part)
    if values is None:
        own = grid.read(data.x)
        if np.isnan(own).all():
            raise UserError(f"{grid.column.name!r} has no values in these rows.")
        return grid._replace(values=np.unique(own[~np.isnan(own)]))
    given, possible = given_grid(position, grid.column, values).values, np.arange(len(LEVELS[part])) + (part == "month")
    if not np.isin(given[~np.isnan(given)], possible).all():
        raise UserError(f"{grid.column.name!r} takes whole numbers from {possible[0]} to {possible[-1]}.")
    return grid._replace(values=given)


def given_grid(position: int, column: Column, values: Sequence[Any]) -> Grid:
    """A user's own values, in their order. None or an empty text is a blank."""
    encoded = np.array([column.parse("" if pd.isna(value) else str(value)) for value in values])
    if not len(encoded) or np.isinf(on_scale(encoded)).any():
        raise UserError(f"{option('values')} takes one or more finite values of {column.name!r}, such as 1, 2 and 3.")
    return Grid(position, column, pd.unique(encoded))
