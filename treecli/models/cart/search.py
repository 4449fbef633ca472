"""Ranking the columns at a node: as its split and competitors, or as its surrogates."""

from treecli.data.binning import midpoint
from treecli.models.cart.impurity import add_rows, add_tally, fill
from treecli.models.cart.records import Contest, Levels, Record, Rows, Scan, Table
from treecli.models.cart.subsets import best_subset
from treecli.models.cart.surrogates import agreeing_cut, agreeing_subset, weigh_sides
from treecli.models.cart.thresholds import best_cut, count_present
from treecli.runtime.arrays import Floats
from treecli.runtime.kernel import helper, inline


@inline
def _score_to_beat(contest: Contest, filled: int, least: float) -> float:
    return contest.splits[contest.leaders[-1]]["score"] if filled == len(contest.leaders) else least


@inline
def _enter(contest: Contest, column: int, filled: int, slack: float) -> int:
    """Put a column among the leaders, behind any that it only ties with. Returns how many there are now."""
    leaders, score = contest.leaders, contest.splits[column]["score"]
    place = min(filled, len(leaders) - 1)
    while place and score > contest.splits[leaders[place - 1]]["score"] + slack:
        leaders[place] = leaders[place - 1]
        place -= 1
    leaders[place] = column
    return min(filled + 1, len(leaders))


@inline
def _set_cut(split: Record, values: Floats, rows: Rows, count: int) -> None:
    split["threshold"] = midpoint(values[rows[count - 1]], values[rows[count]])


@helper
def rank_splits(
    table: Table, ordered: Rows, node: Record, whole: Floats, scan: Scan, levels: Levels, contest: Contest, slack: float
) -> int:
    """Fill the contest's leaders, each scored on the rows that have its value. `whole` tallies all the node's."""
    filled = 0
    for column in range(len(table.x)):
        values, every, split = table.x[column], ordered[column, node["start"] : node["stop"]], contest.splits[column]
        rows = every[: count_present(values, every)]
        if len(rows) < 2 * scan.min_leaf or values[rows[0]] == values[rows[-1]]:
            continue
        fill(scan.total, 0.0)
        add_tally(scan.total, whole, 1.0)
        add_rows(scan, scan.total, every[len(rows) :], -1.0)
        floor = _score_to_beat(contest, filled, 0.0)
        if split["by_level"]:
            ranks = contest.ranks[table.level_starts[column] : table.level_starts[column + 1]]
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
        filled = _enter(contest, column, filled, slack)
    return filled


@inline
def majority_is_right(sides: tuple[float, float], own: Record, slack: float) -> bool:
    """Of equal sides, the one with the higher mean."""
    return not own["right_first"] if abs(sides[0] - sides[1]) <= slack else sides[1] > sides[0]


@helper
def rank_surrogates(
    table: Table,
    ordered: Rows,
    node: Record,
    own: Record,
    votes: Floats,
    sides: tuple[float, float],
    contest: Contest,
    slack: float,
) -> int:
    """Fill the contest's leaders with splits that agree with the node's `own` more than its majority does."""
    filled, majority = 0, max(sides[0], sides[1])
    for column in range(len(table.x)):
        values, every, split = table.x[column], ordered[column, node["start"] : node["stop"]], contest.splits[column]
        rows = every[: count_present(values, every)]
        if column == own["feature"] or len(rows) == 0 or values[rows[0]] == values[rows[-1]]:
            continue
        absent = weigh_sides(votes, every[len(rows) :])
        present = (sides[0] - absent[0], sides[1] - absent[1])
        floor = _score_to_beat(contest, filled, majority)
        if split["by_level"]:
            ranks = contest.ranks[table.level_starts[column] : table.level_starts[column + 1]]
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
        filled = _enter(contest, column, filled, slack)
    return filled
