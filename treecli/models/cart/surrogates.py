"""The split of another column that agrees most with a node's own.

`votes[row]` is the row's weight if the node sends it left, minus that if right, and 0 if it cannot say.
"""

import numpy as np

from treecli.models.cart.records import Rows
from treecli.models.cart.thresholds import run_end
from treecli.runtime.arrays import Floats
from treecli.runtime.kernel import helper, inline
from treecli.trees.ensemble import AS_MISSING, Ranks

LEAST_ROWS = 2  # on each side, so that chance seldom beats the majority


@helper
def weigh_sides(votes: Floats, rows: Rows) -> tuple[float, float]:
    left = right = 0.0
    for position in range(len(rows)):
        left += max(votes[rows[position]], 0.0)
        right += max(-votes[rows[position]], 0.0)
    return left, right


@inline
def _rows_to_least(votes: Floats, rows: Rows, first: int, step: int) -> int:
    """How many rows from one end hold LEAST_ROWS that vote."""
    taken = voters = 0
    while voters < LEAST_ROWS and taken < len(rows):
        voters += votes[rows[first + step * taken]] != 0
        taken += 1
    return taken


@helper
def agreeing_cut(
    votes: Floats, values: Floats, rows: Rows, sides: tuple[float, float], bar: tuple[float, float]
) -> tuple[float, int, bool]:
    """The agreeing weight, the rows below the cut (0 if none beats the bar), and whether those go right."""
    best, slack = bar
    middle, half = (sides[0] - sides[1]) / 2, (sides[0] + sides[1]) / 2
    fewest, most = _rows_to_least(votes, rows, 0, 1), len(rows) - _rows_to_least(votes, rows, len(rows) - 1, -1)
    lead, needed, found, flipped = -middle, best + slack - half, 0, False
    for position in range(np.uint64(most)):
        lead += votes[rows[position]]
        if abs(lead) > needed:  # the weight that agrees is half ± lead
            count = int(position) + 1
            if count >= fewest and values[rows[position]] != values[rows[count]]:
                best, needed, found, flipped = half + abs(lead), abs(lead) + slack, count, lead < 0
    return best, found, flipped


@helper
def agreeing_subset(votes: Floats, values: Floats, rows: Rows, ties_right: bool, slack: float, ranks: Ranks) -> float:
    """The weight that agrees when each level follows most of its rows; `ranks` gets their sides."""
    for code in range(len(ranks)):
        ranks[code] = AS_MISSING
    agreement, agreeing, disagreeing, start = 0.0, 0, 0, 0
    while start < len(rows):
        stop = run_end(values, rows, start)
        left, right = weigh_sides(votes, rows[start:stop])
        if left + right > 0:
            goes_right = ties_right if abs(left - right) <= slack else right > left
            ranks[int(values[rows[start]])] = goes_right
            agreement += max(left, right)
            for position in range(start, stop if min(agreeing, disagreeing) < LEAST_ROWS else start):
                vote = -votes[rows[position]] if goes_right else votes[rows[position]]
                agreeing += vote > 0
                disagreeing += vote < 0
        start = stop
    # rpart counts these two where it means the rows on each side. Its importances depend on that, so we follow.
    return agreement if min(agreeing, disagreeing) >= LEAST_ROWS else 0.0
