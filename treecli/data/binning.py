"""Columns as small whole numbers, for histograms."""

from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.executor import run_parallel
from treecli.runtime.kernel import helper, inline, kernel

MISSING_BIN = 0
SEARCH_BLOCK = 64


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


@inline
def _run_end(ordered: Floats, start: int) -> int:
    stop = start + 1
    while stop < len(ordered) and ordered[stop] == ordered[start]:
        stop += 1
    return stop


@helper
def _choose_bins(ordered: Floats, lowest: Floats, highest: Floats) -> int:
    """Bins of about equal counts. A very common value gets a bin to itself and does not use up the others'
    share; where there are bins enough, every value does."""
    most = len(lowest) - 1
    common = len(ordered) / most
    values_left, plain_rows, plain_bins, start = 0, len(ordered), most, 0
    while start < len(ordered):
        stop = _run_end(ordered, start)
        values_left += 1
        if stop - start >= common:
            plain_rows -= stop - start
            plain_bins -= 1
        start = stop

    used, filled, quota, start = 0, 0, 0.0, 0
    while start < len(ordered):
        stop = _run_end(ordered, start)
        size = stop - start
        is_full = filled + size / 2 > quota or size >= common or values_left <= most - used
        if is_full and used < most:
            used += 1
            lowest[used] = ordered[start]
            filled, quota = 0, 0.0
            if size < common:
                quota = plain_rows / max(plain_bins, 1)
                plain_bins -= 1
        highest[used] = ordered[start]
        filled += size
        plain_rows -= size if size < common else 0
        values_left -= 1
        start = stop
    return used + 1


@kernel
def choose_bins(ordered: Floats, lowest: Floats, highest: Floats, cuts: Floats) -> int:
    """Fill one column's bin limits from its sorted values, and return its bin count."""
    count = _choose_bins(ordered, lowest, highest)
    for code in range(1, count):
        cuts[code] = midpoint(highest[code - 1], lowest[code]) if code > 1 else -np.inf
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
