"""Carrying out a split: the side that each bin takes, and the rows that follow it."""

import numpy as np

from treecli.models.gbm.splits import Sums, bin_sums, cells_of
from treecli.models.gbm.state import NONE, Record
from treecli.runtime.arrays import Bytes, Ints
from treecli.runtime.kernel import helper, inline, outlined

ONE = np.uint64(1)


@helper
def centre_cut(histograms: Ints, buds: np.ndarray, group: Ints, column: Record, cut: int) -> int:
    """Of the cuts that part the group's rows alike, the middle one: it is fairest to rows not yet seen."""
    first, last = 0, column["bins"] - 2
    for bud in group:
        cells = histograms[buds[bud]["histogram"]][cells_of(column)]
        low = high = cut
        while low > first and cells[2 * low - 1] == cells[2 * cut + 1]:
            low -= 1
        while high < last and cells[2 * high + 3] == cells[2 * cut + 1]:
            high += 1
        first, last = low, high
    return (first + last) // 2 if first else 0  # cut 0 sets the missing values apart from all others


@inline
def _heavier_is_right(left: Sums, bud: Record) -> bool:
    return bud["tally"] - left[1] > left[1]


@helper
def sides_by_cut(cells: Ints, bud: Record, neutral: int, sides: Bytes) -> Sums:
    """Fill `sides` for an ordered column and return what goes left.

    If the bud has no missing values, they will go with the `neutral` bin if there is one, else with the majority.
    """
    cut = bud["split"]["cut"]
    for code in range(len(sides)):
        sides[code] = code > cut
    left = cells[2 * cut], cells[2 * cut + 1]
    unmet_right = _heavier_is_right(left, bud) if neutral == NONE else neutral > cut
    sides[0] = bud["split"]["missing_right"] if cells[1] else unmet_right
    return (left[0] - cells[0], left[1] - cells[1]) if sides[0] else left


@helper
def sides_by_order(cells: Ints, bud: Record, cut: int, order: Ints, sides: Bytes) -> Sums:
    """Fill `sides` for a category and return what goes left. Levels not in `order` go with missing values."""
    gradient = tally = 0
    for code in order[: cut + 1]:
        sums = bin_sums(cells, code)
        gradient, tally = gradient + sums[0], tally + sums[1]
    missing_right = _heavier_is_right((gradient, tally), bud)
    for position in range(len(order)):
        if order[position] == 0:
            missing_right = position > cut
    for code in range(len(sides)):
        sides[code] = missing_right
    for position in range(len(order)):
        sides[order[position]] = position > cut
    return gradient, tally


@outlined
def partition(rows: np.ndarray, codes: np.ndarray, sides: Bytes, spare: np.ndarray) -> int:
    """Put the rows that go left first, keeping their order, and return their number.

    Each row is written to both sides and only one count advances, which avoids an unpredictable branch.
    """
    left = right = np.uint64(0)
    for row in rows:
        side = np.uint64(sides[codes[row]])
        rows[left] = spare[right] = row
        left += ONE - side
        right += side
    for position in range(right):
        rows[left + position] = spare[position]
    return int(np.int64(left))


@outlined
def mark_by_side(rows: np.ndarray, codes: np.ndarray, sides: Bytes, left: int, leaves: np.ndarray) -> None:
    for row in rows:
        leaves[row] = left + sides[codes[row]]


@outlined
def mark(rows: np.ndarray, leaf: int, leaves: np.ndarray) -> None:
    for row in rows:
        leaves[row] = leaf
