"""Columns as small whole numbers, for histograms and lookup tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.jit import helper, inline, kernel
from treecli.runtime.parallel import run_parallel
from treecli.runtime.records import require, stored

MISSING_BIN = 0
SEARCH_BLOCK = 64
MOST_CUTS = 65_534
GAP_SHARE = 0.05  # a wide gap exceeds this share of the span of the middle 98% of values…
GAP_ROWS, GAP_RATIO = 5, 3  # …and this multiple of the span of so many rows next to it, on its denser side
BINS_PER_GAP = 8


class Bins(NamedTuple):
    """Bin 0 holds missing values. A category's level `k` is bin `k + 1`; numbers fill bins in rising order."""

    codes: np.ndarray  # [column, row]: uint8 if all bins fit, else uint16 or uint32
    counts: Ints  # [column]: bins in use, the missing bin included
    level_counts: Ints  # [column]: 0 for numbers
    lowest: Floats  # [column, bin]: the least training value in each bin of a numeric column
    highest: Floats  # [column, bin]: the greatest
    cuts: Floats  # [column, bin]: the least value that falls in the bin, training value or not; padded with NaN


@inline
def midpoint(below: float, above: float) -> float:
    """A threshold with `below < threshold <= above`, even for adjacent doubles and infinities."""
    middle = below / 2 + above / 2
    return middle if below < middle <= above else above


@inline
def threshold_between(bins: Bins, column: int, left_bin: int, right_bin: int) -> float:
    """The threshold that parts two bins; -inf, which no value is below, if only missing values go left."""
    if left_bin == MISSING_BIN:
        return -np.inf
    return midpoint(bins.highest[column, left_bin], bins.lowest[column, right_bin])


@helper
def _run_at(ordered: Floats, position: int) -> tuple[int, int]:
    """Where the run of equal values around `position` starts and stops."""
    start, stop, step, value = position, position + 1, 1, ordered[position]
    while ordered[max(position - step, 0)] == value or ordered[min(position + step, len(ordered) - 1)] == value:
        if step > len(ordered):
            break
        step *= 2
    while step:
        if step <= start and ordered[start - step] == value:
            start -= step
        if stop + step <= len(ordered) and ordered[stop + step - 1] == value:
            stop += step
        step >>= 1
    return start, stop


@helper
def _count_values(ordered: Floats) -> int:
    count = min(len(ordered), 1)
    for position in range(len(ordered) - 1):
        count += ordered[position] != ordered[position + 1]
    return count


@helper
def _common_values(ordered: Floats, common: int) -> tuple[int, int]:
    """How many values fill `common` rows or more, and how many rows those hold."""
    values = rows = position = 0
    while position < len(ordered):
        start, stop = _run_at(ordered, position)
        if stop - start >= common:
            values, rows = values + 1, rows + stop - start
        position = stop + common - 1
    return values, rows


@kernel
def _fill_evenly(ordered: Floats, lowest: Floats, highest: Floats) -> int:
    """Bins of about equal counts. A very common value gets a bin to itself and does not use up the others'
    share; where there are bins enough, every value does."""
    most, rows = len(lowest) - 1, len(ordered)
    common = -(-rows // most)
    common_values, common_rows = _common_values(ordered, common)
    values_left, plain_rows, plain_bins = _count_values(ordered), rows - common_rows, most - common_values
    used = start = 0
    while start < rows:
        used += 1
        stop = _run_at(ordered, start)[1]
        if used == most:
            stop = rows
        elif stop - start < common:
            goal = min(start + min(plain_rows // max(plain_bins, 1), common), rows - 1)
            before, after = _run_at(ordered, goal)
            stop = max(stop, before if after - before >= common or goal - before <= after - goal else after)
            excess = _count_values(ordered[start:stop]) - max(values_left - (most - used), 1)
            for _ in range(excess):  # leave a value for each remaining bin
                stop = _run_at(ordered, stop - 1)[0]
            plain_rows, plain_bins = plain_rows - (stop - start), plain_bins - 1
        lowest[used], highest[used] = ordered[start], ordered[stop - 1]
        values_left -= _count_values(ordered[start:stop])
        start = stop
    return used + 1


@helper
def _rank_gap(ordered: Floats, at: int, gaps: Ints, count: int) -> int:
    """Put a gap among the `count` widest so far, if there is room or it is wider. Returns their new number."""
    for place in range(count):
        if ordered[at] - ordered[at - 1] > ordered[gaps[place]] - ordered[gaps[place] - 1]:
            at, gaps[place] = gaps[place], at
    if count == len(gaps):
        return count
    gaps[count] = at
    return count + 1


@kernel
def _find_gaps(ordered: Floats, gaps: Ints) -> int:
    """List the positions of the values just above the widest of the wide gaps, and return their number."""
    tail, end, count = len(ordered) // 100, len(ordered) - GAP_ROWS + 1, 0
    for start in range(GAP_ROWS, end, SEARCH_BLOCK):
        stop, least = min(start + SEARCH_BLOCK, end), GAP_SHARE * (ordered[-1 - tail] - ordered[tail])
        if ordered[stop - 1] - ordered[start - 1] <= least:
            continue
        for at in range(start, stop):
            width = ordered[at] - ordered[at - 1]
            beside = min(ordered[at - 1] - ordered[at - GAP_ROWS], ordered[at + GAP_ROWS - 1] - ordered[at])
            if width > least and width > GAP_RATIO * beside:
                count = _rank_gap(ordered, at, gaps, count)
    return count


@kernel
def _fill_cuts(lowest: Floats, highest: Floats, cuts: Floats) -> None:
    for code in range(1, len(lowest)):
        cuts[code] = midpoint(highest[code - 1], lowest[code]) if code > 1 else -np.inf


def choose_bins(ordered: Floats, lowest: Floats, highest: Floats, cuts: Floats) -> int:
    """Fill one column's bin limits from its sorted values, and return its bin count.

    No bin spans a wide gap: a small cluster beyond one could never be parted from the rows that share its bin."""
    count = _fill_evenly(ordered, lowest, highest)
    gaps = np.empty((len(lowest) - 1) // BINS_PER_GAP, dtype=np.int64)
    gaps = gaps[: _find_gaps(ordered, gaps)]
    if len(gaps) and not np.isin(ordered[gaps], lowest[1:count]).all():
        count = _fill_evenly(ordered, lowest[: -len(gaps)], highest[: -len(gaps)])
        starts = np.union1d(ordered.searchsorted(lowest[1:count]), gaps)
        count = len(starts) + 1
        lowest[1:count], highest[1:count] = ordered[starts], ordered[np.append(starts[1:], len(ordered)) - 1]
        lowest[count:] = highest[count:] = np.nan
    _fill_cuts(lowest[:count], highest[:count], cuts)
    return count


@kernel
def assign_bins(values: Floats, cuts: Floats, codes: np.ndarray) -> None:
    """A branch-free binary search. `cuts` is padded with NaN to a power of two. Each step is taken for a
    block of rows before the next, so that the processor overlaps their loads."""
    for start in range(0, len(values), SEARCH_BLOCK):
        rows = range(np.uint64(start), np.uint64(min(start + SEARCH_BLOCK, len(values))))
        step = np.uint64(len(cuts) // 2)
        for row in rows:
            codes[row] = 0
        while step:
            for row in rows:
                # A bit is appended, since adding `step` or 0 would be compiled to a branch.
                doubled = np.uint64(codes[row]) << np.uint64(1)
                codes[row] = doubled + np.uint64(values[row] >= cuts[doubled * step + step])
            step >>= np.uint64(1)


def bin_columns(x: Floats, level_counts: Ints, max_bins: int) -> Bins:
    """At most `max_bins` bins for each numeric column's values, from all its rows; a bin for every level."""
    max_bins = min(max_bins, x.shape[1])
    code_type = np.min_scalar_type(max(max_bins, int(level_counts.max(initial=0))))
    lowest, highest = np.full((2, len(x), max_bins + 1), np.nan)
    cuts = np.full((len(x), 1 << max_bins.bit_length()), np.nan)
    bins = Bins(np.empty(x.shape, dtype=code_type), level_counts + 1, level_counts, lowest, highest, cuts)

    def bin_column(column: int) -> None:
        if level_counts[column]:
            bins.codes[column] = np.fmax(x[column] + 1, MISSING_BIN)
            return
        ordered = np.sort(x[column])
        present = ordered[: np.searchsorted(ordered, np.nan)]
        bins.counts[column] = count = choose_bins(present, lowest[column], highest[column], cuts[column])
        assign_bins(x[column], cuts[column, : 1 << (count - 1).bit_length()], bins.codes[column])

    run_parallel(bin_column, range(len(x)))
    return bins


def bins_of(data: Dataset, max_bins: int) -> Bins:
    """A dataset's bins, made once however many models are fitted to it."""
    return data.derived(("bins", max_bins), lambda: bin_columns(data.x, data.schema.level_counts, max_bins))


def quantile_cuts(ordered: Floats, max_bins: int) -> Floats:
    """The least value of each bin from 1 up, for sorted values without NaN. The first is -inf."""
    lowest, highest, cuts = np.full((3, max_bins + 1), np.nan)
    return cuts[1 : choose_bins(ordered, lowest, highest, cuts)]


def search_table(cuts: Floats) -> Floats:
    """`quantile_cuts` as `assign_bins` takes them."""
    table = np.full(1 << len(cuts).bit_length(), np.nan)
    table[1 : len(cuts) + 1] = cuts
    return table


def bin_values(values: Floats, table: Floats, code_type: type) -> np.ndarray:
    codes: np.ndarray = np.empty(len(values), dtype=code_type)
    assign_bins(np.ascontiguousarray(values), table, codes)
    return codes


def level_bins(values: Floats) -> Ints:
    """The bins of a category's encoded values."""
    return np.fmax(values + 1, MISSING_BIN).astype(np.int64)


@stored("axis", "column cuts level_cells low high")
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
        return search_table(np.append(-np.inf, self.cuts))

    def cells(self, values: Floats) -> np.ndarray:
        """The cell of each encoded value."""
        if self.is_category:
            return np.append(MISSING_BIN, self.level_cells)[level_bins(values)]
        return bin_values(values, self._search_table, np.uint16)

    def check(self, schema: Schema) -> None:
        require(0 <= self.column < len(schema.columns), "the terms' columns")
        levels, cuts, cells = len(schema.columns[self.column].levels), self.cuts, self.level_cells
        require(cells.shape == (levels,) and ((cells >= 0) & (cells <= levels)).all(), "the terms' levels")
        require(cuts.ndim == 1 and len(cuts) <= (0 if levels else MOST_CUTS), "the terms' cuts")
        require((cuts > np.append(-np.inf, cuts[:-1])).all(), "the terms' cuts")
        require(-np.inf < self.low <= self.high < np.inf, "the terms' ranges")


def _number_axis(column: int, values: Floats, most: int) -> Axis:
    ordered = np.sort(values[~np.isnan(values)])
    cuts = quantile_cuts(ordered, min(most, len(values)))[1:]
    finite = ordered[np.isfinite(ordered)]
    low, high = (float(finite[0]), float(finite[-1])) if len(finite) else (0.0, 0.0)
    return Axis(column, cuts.copy(), np.empty(0, dtype=np.int64), low, high)


def _category_axis(column: int, values: Floats, levels: int, most: int) -> Axis:
    """If there are more than `most` levels, the rarest share the last cell."""
    cells = np.arange(1, levels + 1)
    if levels > most:
        counts = np.bincount(values[~np.isnan(values)].astype(np.int64), minlength=levels)
        common = np.sort(np.argsort(-counts, kind="stable")[: most - 1])
        cells = np.where(counts > 0, most, 0)
        cells[common] = np.arange(1, most)
    return Axis(column, np.empty(0), cells)


def make_axes(data: Dataset, most_bins: int, *, merge_levels: bool) -> list[Axis]:
    """An axis for each column, made once however many models are fitted to these rows."""
    level_counts = data.schema.level_counts

    def make_axis(column: int) -> Axis:
        if levels := int(level_counts[column]):
            return _category_axis(column, data.x[column], levels, most_bins if merge_levels else levels)
        return _number_axis(column, data.x[column], most_bins)

    return data.derived(("axes", most_bins, merge_levels), lambda: run_parallel(make_axis, range(len(data.x))))
