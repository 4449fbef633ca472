"""Ranking the columns at a node: as its split and competitors, or as its surrogates."""

import math

import numpy as np

from treecli.data.binning import midpoint
from treecli.families.cart.splits import (
    add_rows,
    add_sums,
    best_cut,
    best_subset,
    count_present,
    fill,
    left_is_lower,
    purity,
    run_end,
)
from treecli.families.cart.state import (
    ENTROPY,
    SQUARED,
    Candidates,
    ColumnScan,
    LevelScratch,
    Observations,
    Record,
    RowNumbers,
)
from treecli.runtime.arrays import Floats
from treecli.runtime.jit import helper, inline
from treecli.runtime.stats import log_chi_square_tail
from treecli.trees.ensemble import AS_MISSING, Ranks

# The split of another column that agrees most with a node's own.
#
# `votes[row]` is the row's weight if the node sends it left, minus that if right, and 0 if it cannot say.

LEAST_ROWS = 2  # on each side, so that chance seldom beats the majority


@helper
def weigh_sides(votes: Floats, rows: RowNumbers) -> tuple[float, float]:
    left = right = 0.0
    for position in range(len(rows)):
        left += max(votes[rows[position]], 0.0)
        right += max(-votes[rows[position]], 0.0)
    return left, right


@inline
def _rows_to_least(votes: Floats, rows: RowNumbers, first: int, step: int) -> int:
    """How many rows from one end hold LEAST_ROWS that vote."""
    taken = voters = 0
    while voters < LEAST_ROWS and taken < len(rows):
        voters += votes[rows[first + step * taken]] != 0
        taken += 1
    return taken


@helper
def agreeing_cut(
    votes: Floats, values: Floats, rows: RowNumbers, sides: tuple[float, float], bar: tuple[float, float]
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
def agreeing_subset(
    votes: Floats, values: Floats, rows: RowNumbers, ties_right: bool, slack: float, ranks: Ranks
) -> float:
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


@inline
def _score_to_beat(candidates: Candidates, filled: int, least: float) -> float:
    return candidates.splits[candidates.leaders[-1]]["score"] if filled == len(candidates.leaders) else least


@inline
def _enter(candidates: Candidates, column: int, filled: int, slack: float) -> int:
    """Put a column among the leaders, behind any that it only ties with. Returns how many there are now."""
    leaders, score = candidates.leaders, candidates.splits[column]["score"]
    place = min(filled, len(leaders) - 1)
    while place and score > candidates.splits[leaders[place - 1]]["score"] + slack:
        leaders[place] = leaders[place - 1]
        place -= 1
    leaders[place] = column
    return min(filled + 1, len(leaders))


@inline
def _set_cut(split: Record, values: Floats, rows: RowNumbers, count: int) -> None:
    split["threshold"] = midpoint(values[rows[count - 1]], values[rows[count]])


@helper
def rank_splits(
    table: Observations,
    ordered: RowNumbers,
    node: Record,
    whole: Floats,
    scan: ColumnScan,
    levels: LevelScratch,
    candidates: Candidates,
    slack: float,
) -> int:
    """Fill the candidates's leaders, each scored on the rows that have its value. `whole` sums all the node's."""
    filled = 0
    for column in range(len(table.x)):
        values, every, split = table.x[column], ordered[column, node["start"] : node["stop"]], candidates.splits[column]
        rows = every[: count_present(values, every)]
        if len(rows) < 2 * scan.min_leaf or values[rows[0]] == values[rows[-1]]:
            continue
        fill(scan.total, 0.0)
        add_sums(scan.total, whole, 1.0)
        add_rows(scan, scan.total, every[len(rows) :], -1.0)
        floor = _score_to_beat(candidates, filled, 0.0)
        if split["by_level"]:
            ranks = candidates.ranks[table.level_starts[column] : table.level_starts[column + 1]]
            gain, right_first = best_subset(scan, levels, values, rows, slack, ranks), False
            if gain <= floor + slack:
                continue
        else:
            gain, count, right_first = best_cut(scan, values, rows, floor, slack)
            if count == 0:
                continue
            _set_cut(split, values, rows, count)
        split["score"], split["rows"], split["adjusted"] = gain, len(rows), 0.0
        split["right_first"], split["flipped"] = right_first, False
        filled = _enter(candidates, column, filled, slack)
    return filled


BLANK_LOG_P = math.log(1e-6)  # strict, as every node tests every column


@inline
def _gain(criterion: int, left: Floats, whole: Floats) -> float:
    return purity(criterion, left, whole) - purity(criterion, whole, whole)


@helper
def _blanks_differ(scan: ColumnScan, node: Record, whole: Floats, rows: RowNumbers) -> bool:
    """The likelihood-ratio test of the rows summed in `scan.left` against the others, at Kish's effective size."""
    squares = 0.0
    for row in rows:
        squares += scan.weight[row] ** 2
    if scan.criterion == SQUARED:
        ratio = -math.log(max(1 - _gain(SQUARED, scan.left, whole) / node["risk"], 1e-300))
    else:
        ratio = 2 * _gain(ENTROPY, scan.left, whole) / whole[-1]
    return log_chi_square_tail(ratio * whole[-1] ** 2 / squares, max(len(whole) - 2.0, 1.0)) < BLANK_LOG_P


@helper
def lead_with_blanks(
    table: Observations,
    ordered: RowNumbers,
    node: Record,
    whole: Floats,
    scan: ColumnScan,
    candidates: Candidates,
    filled: int,
    slack: float,
) -> int:
    """If parting a column's blanks from its values beats the leaders, put that first and return how many leaders
    there are then; otherwise 0. Blanks whose targets are like the others' are left to the surrogates."""
    leaders, found, right_first = candidates.leaders, -1, False
    best = candidates.splits[leaders[0]]["score"] if filled else 0.0
    for column in range(len(table.x)):
        every = ordered[column, node["start"] : node["stop"]]
        present = count_present(table.x[column], every)
        if min(present, len(every) - present) < scan.min_leaf:
            continue
        fill(scan.left, 0.0)
        add_rows(scan, scan.left, every[present:], 1.0)
        gain = _gain(scan.criterion, scan.left, whole)
        if gain > best + slack and (table.is_tick[column] or _blanks_differ(scan, node, whole, every)):
            best, found, right_first = gain, column, not left_is_lower(scan.left, whole)
    if found < 0:
        return 0
    split, others = candidates.splits[found], 0
    split["score"], split["rows"], split["adjusted"] = best, node["stop"] - node["start"], 0.0
    split["right_first"], split["flipped"] = right_first, False
    for position in range(table.level_starts[found], table.level_starts[found + 1]):
        candidates.ranks[position] = 1
    for position in range(filled):  # a column has one split
        leaders[others] = leaders[position]
        others += leaders[position] != found
    return _enter(candidates, found, others, 0.0)


@inline
def majority_is_right(sides: tuple[float, float], own: Record, slack: float) -> bool:
    """Of equal sides, the one with the higher mean."""
    return not own["right_first"] if abs(sides[0] - sides[1]) <= slack else sides[1] > sides[0]


@helper
def rank_surrogates(
    table: Observations,
    ordered: RowNumbers,
    node: Record,
    own: Record,
    votes: Floats,
    sides: tuple[float, float],
    candidates: Candidates,
    slack: float,
) -> int:
    """Fill the candidates's leaders with splits that agree with the node's `own` more than its majority does."""
    filled, majority = 0, max(sides[0], sides[1])
    for column in range(len(table.x)):
        values, every, split = table.x[column], ordered[column, node["start"] : node["stop"]], candidates.splits[column]
        rows = every[: count_present(values, every)]
        if column == own["feature"] or len(rows) == 0 or values[rows[0]] == values[rows[-1]]:
            continue
        absent = weigh_sides(votes, every[len(rows) :])
        present = (sides[0] - absent[0], sides[1] - absent[1])
        floor = _score_to_beat(candidates, filled, majority)
        if split["by_level"]:
            ranks = candidates.ranks[table.level_starts[column] : table.level_starts[column + 1]]
            ties_right = majority_is_right(present, own, slack)
            agreement, flipped = agreeing_subset(votes, values, rows, ties_right, slack, ranks), False
            if agreement <= floor + slack:
                continue
        else:
            agreement, count, flipped = agreeing_cut(votes, values, rows, present, (floor, slack))
            if count == 0:
                continue
            _set_cut(split, values, rows, count)
        split["score"], split["rows"] = agreement, 0
        split["adjusted"] = (agreement - majority) / min(sides[0], sides[1])
        split["right_first"], split["flipped"] = flipped != own["right_first"], flipped
        filled = _enter(candidates, column, filled, slack)
    return filled
