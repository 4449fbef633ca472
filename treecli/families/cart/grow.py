"""Growing a tree depth first, and cutting it back on the way up, by rpart's rules.

The walk's state lives in the nodes, so it can stop after any step, for Ctrl-C or for more room, and go on.
"""

from typing import NamedTuple

import numpy as np

from treecli.families.cart.search import lead_with_blanks, majority_is_right, rank_splits, rank_surrogates, weigh_sides
from treecli.families.cart.splits import add_rows, add_sums, fill, uses_residuals
from treecli.families.cart.state import (
    BLANK_SPLIT,
    LEFT,
    RIGHT,
    ROUNDING,
    SQUARED,
    UNKNOWN,
    Candidates,
    ColumnScan,
    Growing,
    GrowthRules,
    LevelScratch,
    Observations,
    Record,
    RowLists,
    RowNumbers,
)
from treecli.runtime.arrays import Bools, Bytes, Floats, Ints
from treecli.runtime.jit import helper, inline, kernel
from treecli.trees.ensemble import Ranks, split_value
from treecli.trees.primitives import partition


@inline
def _measure_numbers(
    node: Record, totals: Floats, y: Floats, weight: Floats, rows: RowNumbers, held: RowNumbers
) -> None:
    origin = y[rows[0]]  # sums about a value of the node's own stay exact where the target is large or constant
    total = shift = 0.0
    for row in rows:
        total += weight[row]
        shift += weight[row] * (y[row] - origin)
    shift /= total
    risk = loss = squares = 0.0
    for row in rows:
        risk += weight[row] * (y[row] - origin - shift) ** 2
    for row in held:
        error = (y[row] - origin - shift) ** 2
        loss += weight[row] * error
        squares += weight[row] * error * error
    totals[0], totals[1] = origin + shift, total
    node["risk"], node["held_loss"], node["held_squares"] = risk, loss, squares


@inline
def _measure_classes(
    node: Record, totals: Floats, scan: ColumnScan, rows: RowNumbers, held: RowNumbers, brier: bool
) -> None:
    fill(totals, 0.0)
    add_rows(scan, totals, rows, 1.0)
    total, chosen, sameness = totals[-1], 0, 0.0
    for label in range(len(totals) - 1):
        chosen = label if totals[label] > totals[chosen] else chosen
        sameness += (totals[label] / total) ** 2
    loss = squares = 0.0
    for row in held:
        label = scan.label[row]
        error = 1 - 2 * totals[label] / total + sameness if brier else 1.0 * (label != chosen)
        loss += scan.weight[row] * error
        squares += scan.weight[row] * error * error
    node["risk"] = total * (1 - sameness) if brier else total - totals[chosen]
    node["held_loss"], node["held_squares"] = loss, squares


@helper
def measure(
    node: Record, totals: Floats, y: Floats, scan: ColumnScan, rows: RowNumbers, held: RowNumbers, brier: bool
) -> None:
    """Set a node's sums, weight and risk, and the loss of its held-out rows were it a leaf."""
    if scan.criterion == SQUARED:
        _measure_numbers(node, totals, y, scan.weight, rows, held)
    else:
        _measure_classes(node, totals, scan, rows, held, brier)
    node["weight"] = totals[-1]


@helper
def start_sides(side: Bytes, rows: RowNumbers) -> None:
    for row in rows:
        side[row] = UNKNOWN


@helper
def route(split: Record, ranks: Ranks, values: Floats, rows: RowNumbers, side: Bytes) -> int:
    """Give a side to the rows that have none yet, where this split can. Returns how many are still without."""
    unknown = 0
    for row in rows:
        if side[row] == UNKNOWN:
            value = split_value(split, ranks, values[row])
            side[row] = UNKNOWN if np.isnan(value) else np.int64((value >= split["threshold"]) != split["flipped"])
            unknown += np.isnan(value)
    return unknown


@helper
def route_rest(side: Bytes, rows: RowNumbers, to_right: bool) -> None:
    for row in rows:
        if side[row] == UNKNOWN:
            side[row] = RIGHT if to_right else LEFT


@helper
def cast_votes(scan: ColumnScan, rows: RowNumbers, side: Bytes) -> None:
    for row in rows:
        scan.residual[row] = scan.weight[row] * (np.int64(side[row] == LEFT) - np.int64(side[row] == RIGHT))


CELLS_PER_CALL = 1 << 24
FINISHED = -1


class Workspace(NamedTuple):
    scan: ColumnScan
    levels: LevelScratch
    candidates: Candidates
    whole: Floats  # the sums of the node being split


@kernel
def select_rows(ordered: RowNumbers, is_kept: Bools, kept: RowNumbers) -> None:
    """Each column's order for some of the rows. `kept` is flat, with one place to spare."""
    count = 0
    for column in range(len(ordered)):
        for row in ordered[column]:
            kept[count] = row
            count += is_kept[row]


@inline
def _may_split(node: Record, bound: float, rules: GrowthRules) -> bool:
    is_large = node["stop"] - node["start"] >= rules.min_split and node["depth"] < rules.max_depth
    return is_large and min(node["risk"], bound) > rules.alpha * (1 + ROUNDING)


@inline
def _with_places(candidates: Candidates, count: int) -> Candidates:
    return Candidates(candidates.splits, candidates.ranks, candidates.leaders[:count])


@helper
def _keep_leaders(tree: Growing, candidates: Candidates, count: int, level_starts: Ints) -> None:
    progress = tree.progress[0]
    for column in candidates.leaders[:count]:
        tree.splits[progress["splits"]] = candidates.splits[column]
        tree.splits[progress["splits"]]["slot"] = progress["ranks"] if candidates.splits[column]["by_level"] else 0
        progress["splits"] += 1
        for position in range(level_starts[column], level_starts[column + 1]):
            tree.ranks[progress["ranks"]] = candidates.ranks[position]
            progress["ranks"] += 1


@helper
def _prepare_scan(scan: ColumnScan, y: Floats, rows: RowNumbers, totals: Floats, whole: Floats) -> None:
    fill(whole, 0.0)
    add_sums(whole, totals, 1.0)
    if uses_residuals(scan):
        centre, total = totals[0] if scan.criterion == SQUARED else 0.0, 0.0
        for row in rows:
            scan.residual[row] = scan.weight[row] * (y[row] - centre)
            total += scan.residual[row]
        whole[-2] = total


@inline
def _choose_split(
    tree: Growing, index: int, table: Observations, lists: RowLists, work: Workspace, rules: GrowthRules
) -> bool:
    node, scan = tree.nodes[index], work.scan
    _prepare_scan(scan, table.y, lists.rows[node["start"] : node["stop"]], tree.sums[index], work.whole)
    slack = ROUNDING * (node["risk"] if scan.criterion == SQUARED else node["weight"])
    candidates = _with_places(work.candidates, 1 + rules.competitors)
    count = rank_splits(table, lists.ordered, node, work.whole, scan, work.levels, candidates, slack)
    with_blanks = lead_with_blanks(table, lists.ordered, node, work.whole, scan, candidates, count, slack)
    count = with_blanks or count
    _keep_leaders(tree, candidates, count, table.level_starts)
    if with_blanks:
        tree.splits[node["first_split"]]["threshold"] = BLANK_SPLIT
    node["competitors"] = max(count - 1, 0)
    return count > 0


@inline
def _choose_sides(
    tree: Growing, node: Record, table: Observations, lists: RowLists, work: Workspace, rules: GrowthRules
) -> None:
    """Send each row by the node's own split, or else by the first surrogate that can, or else with the majority."""
    rows, held = lists.rows[node["start"] : node["stop"]], lists.held[node["held_start"] : node["held_stop"]]
    own, side, slack = tree.splits[node["first_split"]], lists.side, ROUNDING * node["weight"]
    start_sides(side, rows)
    start_sides(side, held)
    unknown = route(own, tree.ranks, table.x[own["feature"]], rows, side)
    held_unknown = route(own, tree.ranks, table.x[own["feature"]], held, side)
    if own["threshold"] == BLANK_SPLIT:
        node["missing_right"] = False
        route_rest(side, rows, False)
        route_rest(side, held, False)
        return
    if rules.is_fold and unknown + held_unknown == 0:
        return
    cast_votes(work.scan, rows, side)
    sides = weigh_sides(work.scan.residual, rows)
    node["missing_right"] = majority_is_right(sides, own, slack)
    first, candidates = tree.progress[0]["splits"], _with_places(work.candidates, rules.surrogates)
    if rules.surrogates:
        node["surrogates"] = rank_surrogates(
            table, lists.ordered, node, own, work.scan.residual, sides, candidates, slack
        )
        _keep_leaders(tree, candidates, node["surrogates"], table.level_starts)
    for position in range(first, first + node["surrogates"]):
        surrogate = tree.splits[position]
        surrogate["score"] /= sides[0] + sides[1]
        if unknown:
            surrogate["rows"] = unknown - route(surrogate, tree.ranks, table.x[surrogate["feature"]], rows, side)
            unknown -= surrogate["rows"]
        if held_unknown:
            held_unknown = route(surrogate, tree.ranks, table.x[surrogate["feature"]], held, side)
    route_rest(side, rows, node["missing_right"])
    route_rest(side, held, node["missing_right"])


@inline
def _add_node(tree: Growing, parent: int, stretch: tuple[int, int, int, int]) -> None:
    node = tree.nodes[tree.progress[0]["nodes"]]
    tree.progress[0]["nodes"] += 1
    node["parent"], node["depth"] = parent, tree.nodes[parent]["depth"] + 1
    node["start"], node["stop"], node["held_start"], node["held_stop"] = stretch
    node["left"] = node["stage"] = node["competitors"] = node["surrogates"] = 0


@inline
def _measure(tree: Growing, index: int, table: Observations, lists: RowLists, scan: ColumnScan, brier: bool) -> None:
    node = tree.nodes[index]
    rows, held = lists.rows[node["start"] : node["stop"]], lists.held[node["held_start"] : node["held_stop"]]
    measure(node, tree.sums[index], table.y, scan, rows, held, brier)


@inline
def _make_children(
    tree: Growing, index: int, table: Observations, lists: RowLists, scan: ColumnScan, rules: GrowthRules
) -> None:
    node = tree.nodes[index]
    start, stop, held_start, held_stop = node["start"], node["stop"], node["held_start"], node["held_stop"]
    middle = start + partition(lists.rows[start:stop], lists.side, lists.spare)
    held_middle = held_start + partition(lists.held[held_start:held_stop], lists.side, lists.spare)
    node["left"] = tree.progress[0]["nodes"]
    _add_node(tree, index, (start, middle, held_start, held_middle))
    _add_node(tree, index, (middle, stop, held_middle, held_stop))
    goes_on = False
    for child in range(node["left"], node["left"] + 2):
        _measure(tree, child, table, lists, scan, rules.brier)
        goes_on |= _may_split(tree.nodes[child], node["bound"] - rules.alpha, rules)
    for column in range(len(lists.ordered) if goes_on else 0):
        partition(lists.ordered[column, start:stop], lists.side, lists.spare)


@inline
def _saving(node: Record, one: Record, other: Record) -> float:
    kept_risk = one["branch_risk"] + other["branch_risk"]
    return (node["risk"] - kept_risk) / (one["branch_splits"] + other["branch_splits"] + 1)


@inline
def _count_as_leaf(node: Record) -> None:
    node["branch_risk"], node["branch_splits"] = node["risk"], 0


@inline
def _settle(tree: Growing, node: Record, first: Record, second: Record, alpha: float) -> None:
    """Find a node's complexity, counting as a leaf each child that would collapse before it, the weaker first."""
    weaker, stronger = (first, second) if second["complexity"] > first["complexity"] else (second, first)
    if _saving(node, first, second) > weaker["complexity"]:
        _count_as_leaf(weaker)
        if _saving(node, first, second) > stronger["complexity"]:
            _count_as_leaf(stronger)
    node["complexity"] = _saving(node, first, second)
    node["branch_risk"] = first["branch_risk"] + second["branch_risk"]
    node["branch_splits"] = first["branch_splits"] + second["branch_splits"] + 1
    if node["complexity"] <= alpha + ROUNDING * node["risk"]:
        progress = tree.progress[0]
        progress["nodes"], progress["splits"], progress["ranks"] = node["left"], node["first_split"], node["first_rank"]
        node["left"] = node["competitors"] = node["surrogates"] = 0
        _count_as_leaf(node)


@helper
def _next_node(tree: Growing, index: int, alpha: float) -> int:
    """Where the walk goes from a node that it has reached, or come back to."""
    node = tree.nodes[index]
    node["stage"] += 1
    if node["left"] == 0:
        node["complexity"] = alpha
        _count_as_leaf(node)
        return node["parent"]
    right_first = int(tree.splits[node["first_split"]]["right_first"])
    first_index, second_index = node["left"] + right_first, node["left"] + 1 - right_first
    first, second = tree.nodes[first_index], tree.nodes[second_index]
    if node["stage"] == 1:
        first["bound"] = min(node["risk"], node["bound"]) - alpha
        return first_index
    if node["stage"] == 2:
        saving = max((node["risk"] - first["branch_risk"]) / (first["branch_splits"] + 1), node["risk"] - first["risk"])
        second["bound"] = min(saving, node["bound"]) - alpha
        return second_index
    _settle(tree, node, first, second, alpha)
    return node["parent"]


@inline
def has_room(tree: Growing, table: Observations) -> bool:
    """For one more split, with any number of competitors and surrogates."""
    progress = tree.progress[0]
    has_splits = progress["splits"] + 2 * len(table.x) <= len(tree.splits)
    has_ranks = progress["ranks"] + 2 * table.level_starts[-1] <= len(tree.ranks)
    return progress["nodes"] + 2 <= len(tree.nodes) and has_splits and has_ranks


@kernel
def advance(tree: Growing, table: Observations, lists: RowLists, work: Workspace, rules: GrowthRules) -> None:
    """Walk on for a while. The tree is grown when `progress["current"]` is FINISHED."""
    progress, cells = tree.progress[0], 0
    if progress["nodes"] == 0:
        progress["nodes"] = 1
        _measure(tree, 0, table, lists, work.scan, rules.brier)
        return
    while progress["current"] != FINISHED and cells < CELLS_PER_CALL and has_room(tree, table):
        index = progress["current"]
        node = tree.nodes[index]
        if node["stage"] == 0 and _may_split(node, node["bound"], rules):
            cells += (node["stop"] - node["start"]) * len(table.x) + rules.node_cells
            node["first_split"], node["first_rank"] = progress["splits"], progress["ranks"]
            if _choose_split(tree, index, table, lists, work, rules):
                _choose_sides(tree, node, table, lists, work, rules)
                _make_children(tree, index, table, lists, work.scan, rules)
        progress["current"] = _next_node(tree, index, rules.alpha)
