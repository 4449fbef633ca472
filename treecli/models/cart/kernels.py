"""Growing a tree depth first, and cutting it back on the way up, by rpart's rules.

The walk's state lives in the nodes, so it can stop after any step, for Ctrl-C or for more room, and go on.
"""

from typing import NamedTuple

from treecli.models.cart.impurity import add_tally, fill
from treecli.models.cart.nodes import cast_votes, measure, part, route, route_rest, start_sides
from treecli.models.cart.records import (
    ROUNDING,
    SQUARED,
    Contest,
    Growing,
    Levels,
    Lists,
    Record,
    Rows,
    Rules,
    Scan,
    Table,
)
from treecli.models.cart.search import majority_is_right, rank_splits, rank_surrogates
from treecli.models.cart.surrogates import weigh_sides
from treecli.models.cart.thresholds import uses_residuals
from treecli.runtime.arrays import Bools, Floats, Ints
from treecli.runtime.kernel import helper, inline, kernel

CELLS_PER_CALL = 1 << 24
FINISHED = -1


class Workspace(NamedTuple):
    scan: Scan
    levels: Levels
    contest: Contest
    whole: Floats  # the tally of the node being split


@kernel
def select_rows(ordered: Rows, is_kept: Bools, kept: Rows) -> None:
    """Each column's order for some of the rows. `kept` is flat, with one place to spare."""
    count = 0
    for column in range(len(ordered)):
        for row in ordered[column]:
            kept[count] = row
            count += is_kept[row]


@inline
def _may_split(node: Record, bound: float, rules: Rules) -> bool:
    is_large = node["stop"] - node["start"] >= rules.min_split and node["depth"] < rules.max_depth
    return is_large and min(node["risk"], bound) > rules.alpha * (1 + ROUNDING)


@inline
def _with_places(contest: Contest, count: int) -> Contest:
    return Contest(contest.splits, contest.ranks, contest.leaders[:count])


@helper
def _keep_leaders(tree: Growing, contest: Contest, count: int, level_starts: Ints) -> None:
    progress = tree.progress[0]
    for column in contest.leaders[:count]:
        tree.splits[progress["splits"]] = contest.splits[column]
        tree.splits[progress["splits"]]["slot"] = progress["ranks"] if contest.splits[column]["by_level"] else 0
        progress["splits"] += 1
        for position in range(level_starts[column], level_starts[column + 1]):
            tree.ranks[progress["ranks"]] = contest.ranks[position]
            progress["ranks"] += 1


@helper
def _prepare_scan(scan: Scan, y: Floats, rows: Rows, tally: Floats, whole: Floats) -> None:
    fill(whole, 0.0)
    add_tally(whole, tally, 1.0)
    if uses_residuals(scan):
        centre, total = tally[0] if scan.criterion == SQUARED else 0.0, 0.0
        for row in rows:
            scan.residual[row] = scan.weight[row] * (y[row] - centre)
            total += scan.residual[row]
        whole[-2] = total


@inline
def _choose_split(tree: Growing, index: int, table: Table, lists: Lists, work: Workspace, rules: Rules) -> bool:
    node, scan = tree.nodes[index], work.scan
    _prepare_scan(scan, table.y, lists.rows[node["start"] : node["stop"]], tree.tallies[index], work.whole)
    slack = ROUNDING * (node["risk"] if scan.criterion == SQUARED else node["weight"])
    contest = _with_places(work.contest, 1 + rules.competitors)
    count = rank_splits(table, lists.ordered, node, work.whole, scan, work.levels, contest, slack)
    _keep_leaders(tree, contest, count, table.level_starts)
    node["competitors"] = max(count - 1, 0)
    return count > 0


@inline
def _choose_sides(tree: Growing, node: Record, table: Table, lists: Lists, work: Workspace, rules: Rules) -> None:
    """Send each row by the node's own split, or else by the first surrogate that can, or else with the majority."""
    rows, held = lists.rows[node["start"] : node["stop"]], lists.held[node["held_start"] : node["held_stop"]]
    own, side, slack = tree.splits[node["first_split"]], lists.side, ROUNDING * node["weight"]
    start_sides(side, rows)
    start_sides(side, held)
    unknown = route(own, tree.ranks, table.x[own["feature"]], rows, side)
    held_unknown = route(own, tree.ranks, table.x[own["feature"]], held, side)
    if rules.is_fold and unknown + held_unknown == 0:
        return
    cast_votes(work.scan, rows, side)
    sides = weigh_sides(work.scan.residual, rows)
    node["missing_right"] = majority_is_right(sides, own, slack)
    first, contest = tree.progress[0]["splits"], _with_places(work.contest, rules.surrogates)
    if rules.surrogates:
        node["surrogates"] = rank_surrogates(table, lists.ordered, node, own, work.scan.residual, sides, contest, slack)
        _keep_leaders(tree, contest, node["surrogates"], table.level_starts)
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
    node["left"] = node["visits"] = node["competitors"] = node["surrogates"] = 0


@inline
def _measure(tree: Growing, index: int, table: Table, lists: Lists, scan: Scan, brier: bool) -> None:
    node = tree.nodes[index]
    rows, held = lists.rows[node["start"] : node["stop"]], lists.held[node["held_start"] : node["held_stop"]]
    measure(node, tree.tallies[index], table.y, scan, rows, held, brier)


@inline
def _make_children(tree: Growing, index: int, table: Table, lists: Lists, scan: Scan, rules: Rules) -> None:
    node = tree.nodes[index]
    start, stop, held_start, held_stop = node["start"], node["stop"], node["held_start"], node["held_stop"]
    middle = start + part(lists.rows[start:stop], lists.side, lists.spare)
    held_middle = held_start + part(lists.held[held_start:held_stop], lists.side, lists.spare)
    node["left"] = tree.progress[0]["nodes"]
    _add_node(tree, index, (start, middle, held_start, held_middle))
    _add_node(tree, index, (middle, stop, held_middle, held_stop))
    goes_on = False
    for child in range(node["left"], node["left"] + 2):
        _measure(tree, child, table, lists, scan, rules.brier)
        goes_on |= _may_split(tree.nodes[child], node["bound"] - rules.alpha, rules)
    for column in range(len(lists.ordered) if goes_on else 0):
        part(lists.ordered[column, start:stop], lists.side, lists.spare)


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
    node["visits"] += 1
    if node["left"] == 0:
        node["complexity"] = alpha
        _count_as_leaf(node)
        return node["parent"]
    right_first = int(tree.splits[node["first_split"]]["right_first"])
    first_index, second_index = node["left"] + right_first, node["left"] + 1 - right_first
    first, second = tree.nodes[first_index], tree.nodes[second_index]
    if node["visits"] == 1:
        first["bound"] = min(node["risk"], node["bound"]) - alpha
        return first_index
    if node["visits"] == 2:
        saving = max((node["risk"] - first["branch_risk"]) / (first["branch_splits"] + 1), node["risk"] - first["risk"])
        second["bound"] = min(saving, node["bound"]) - alpha
        return second_index
    _settle(tree, node, first, second, alpha)
    return node["parent"]


@inline
def has_room(tree: Growing, table: Table) -> bool:
    """For one more split, with any number of competitors and surrogates."""
    progress = tree.progress[0]
    has_splits = progress["splits"] + 2 * len(table.x) <= len(tree.splits)
    has_ranks = progress["ranks"] + 2 * table.level_starts[-1] <= len(tree.ranks)
    return progress["nodes"] + 2 <= len(tree.nodes) and has_splits and has_ranks


@kernel
def advance(tree: Growing, table: Table, lists: Lists, work: Workspace, rules: Rules) -> None:
    """Walk on for a while. The tree is grown when `progress["current"]` is FINISHED."""
    progress, cells = tree.progress[0], 0
    if progress["nodes"] == 0:
        progress["nodes"] = 1
        _measure(tree, 0, table, lists, work.scan, rules.brier)
        return
    while progress["current"] != FINISHED and cells < CELLS_PER_CALL and has_room(tree, table):
        index = progress["current"]
        node = tree.nodes[index]
        if node["visits"] == 0 and _may_split(node, node["bound"], rules):
            cells += (node["stop"] - node["start"]) * len(table.x) + rules.node_cells
            node["first_split"], node["first_rank"] = progress["splits"], progress["ranks"]
            if _choose_split(tree, index, table, lists, work, rules):
                _choose_sides(tree, node, table, lists, work, rules)
                _make_children(tree, index, table, lists, work.scan, rules)
        progress["current"] = _next_node(tree, index, rules.alpha)
