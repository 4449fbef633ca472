"""Growing one tree."""

from typing import NamedTuple

import numpy as np

from treecli.families.gbm.histograms import fill_histogram, own_columns, sample_size
from treecli.families.gbm.splits import (
    Sums,
    cells_of,
    centre_cut,
    is_large_enough,
    leaf_value,
    mark_by_side,
    order_levels,
    propose_split,
    score_as_leaf,
    sides_by_cut,
    sides_by_order,
    split_gain,
)
from treecli.families.gbm.state import (
    BEST_FIRST,
    BREADTH_FIRST,
    NONE,
    OBLIVIOUS,
    SAMPLE_START,
    SEVERAL,
    UNSAMPLED_START,
    BinnedTable,
    FixedPoint,
    OutputTrees,
    Record,
    SharedState,
    SplitRules,
    SplitScratch,
    ThreadState,
    TreeSettings,
)
from treecli.runtime.arrays import Ints
from treecli.runtime.jit import helper, inline
from treecli.runtime.jit.team import Team, barrier
from treecli.runtime.random import as_uniform, bits_at
from treecli.trees.primitives import partition_by_code


class TreeContext(NamedTuple):
    """What is fixed while one tree grows."""

    settings: TreeSettings
    scale: FixedPoint
    rules: SplitRules
    first_node: int  # in the output_trees
    has_final_values: bool  # false if the leaves are refitted afterwards


@inline
def is_drawn(key: np.uint64, position: int, wanted: int, remaining: int) -> bool:
    """A step of drawing `wanted` of the `remaining` items in one pass."""
    return wanted >= remaining or as_uniform(bits_at(key, position)) * remaining < wanted


@inline
def _release(local: ThreadState, node: Record) -> None:
    counts = local.counts[0]
    local.free[counts["free"]] = node["histogram"]
    counts["free"] += 1


@inline
def _keep_waiting(local: ThreadState, node: int, is_splittable: bool) -> None:
    counts = local.counts[0]
    if is_splittable:
        local.waiting[counts["waiting"]] = node
        counts["waiting"] += 1
    else:
        _release(local, local.nodes[node])


@helper
def _search(
    columns: np.ndarray,
    rules: SplitRules,
    shared: SharedState,
    local: ThreadState,
    scan: SplitScratch,
    team: Team,
    fresh: Ints,
    size: int,
) -> None:
    """Find a split for each group of `size` fresh nodes, and keep waiting those that have one."""
    active = local.counts[0]["active"]
    first, last = own_columns(active, team)
    for number in range(len(fresh) // size):
        group, best = fresh[number * size : (number + 1) * size], shared.proposals[team.member, number]
        best["score"] = 0.0
        wanted, key = rules.node_columns, bits_at(rules.key, -(group[0] << 8) - local.nodes[group[0]]["depth"] - 1)
        for position in range(last):
            if is_drawn(key, position, wanted, active - position):
                wanted -= 1
                if position >= first:
                    index = local.active[position]
                    propose_split(columns, index, shared.histograms, local.nodes, group, rules, scan, best)
    barrier(team)
    local.counts[0]["waiting"] -= len(fresh)
    for position in range(len(fresh)):
        best = shared.proposals[0, position // size]
        for member in range(1, team.size):
            if shared.proposals[member, position // size]["score"] > best["score"]:
                best = shared.proposals[member, position // size]
        local.nodes[fresh[position]]["split"] = best
        _keep_waiting(local, fresh[position], best["score"] > 0)


@inline
def _take_batch(local: ThreadState, order: int) -> int:
    """Move the nodes to split next from the waiting list to the batch, and return their number."""
    counts = local.counts[0]
    waiting = local.waiting[: counts["waiting"]]
    chosen = 0 if order == BREADTH_FIRST else len(waiting) - 1
    if order == BEST_FIRST:
        for position in range(len(waiting)):
            if local.nodes[waiting[position]]["split"]["score"] > local.nodes[waiting[chosen]]["split"]["score"]:
                chosen = position
    chosen, size = (0, len(waiting)) if order == OBLIVIOUS else (chosen, 1)
    for position in range(size):
        local.batch[position] = waiting[chosen + position]
    for position in range(chosen + size, len(waiting)):
        waiting[position - size] = waiting[position]
    counts["waiting"] -= size
    return size


@inline
def start_node(node: Record, sums: Sums, rules: SplitRules) -> None:
    node["score"] = score_as_leaf(sums, (node["lower"], node["upper"]), rules)
    node["gradient"], node["hessian_count"], node["is_leaf"], node["is_marked"] = sums[0], sums[1], True, False


@inline
def _descend(node: Record, column: Record) -> None:
    """Note one more level, and its column, above whatever grows from this node."""
    node["depth"] += 1
    node["groups"] &= column["groups"]
    node["only_feature"] = column["feature"] if node["only_feature"] in (NONE, column["feature"]) else SEVERAL


@helper
def _split_node(nodes: np.ndarray, parent: int, left: int, left_sums: Sums, monotone: int, rules: SplitRules) -> None:
    node = nodes[parent]
    node["is_leaf"] = False
    right_sums, bounds = (
        (node["gradient"] - left_sums[0], node["hessian_count"] - left_sums[1]),
        (node["lower"], node["upper"]),
    )
    nodes[left] = nodes[left + 1] = node
    if monotone:  # all that grows on either side must stay on its side of the middle
        middle = (leaf_value(left_sums, bounds, rules) + leaf_value(right_sums, bounds, rules)) / 2
        nodes[left + (monotone < 0)]["upper"] = nodes[left + (monotone > 0)]["lower"] = middle
    start_node(nodes[left], left_sums, rules)
    start_node(nodes[left + 1], right_sums, rules)


@helper
def _write_split(
    table: BinnedTable, split: Record, local: ThreadState, output_trees: OutputTrees, written: Record
) -> None:
    column, counts = table.columns[split["column"]], local.counts[0]
    written["feature"], written["left"], written["missing_right"] = column["feature"], counts["nodes"], local.sides[0]
    written["threshold"] = table.thresholds[column["start"] + split["cut"]]
    written["by_level"], written["slot"] = column["unordered"] or column["ranks"] != NONE, max(column["ranks"], 0)
    if column["unordered"]:
        written["slot"] = counts["ranks"]
        for level in range(column["bins"] - 1):
            output_trees.level_ranks[counts["ranks"] + level] = local.sides[level + 1]
        counts["ranks"] += column["bins"] - 1


@helper
def _move_rows(
    codes: np.ndarray, lists: np.ndarray, stretches: Ints, local: ThreadState, parent: int, left: int
) -> None:
    for part in (SAMPLE_START, UNSAMPLED_START):
        start, stop = stretches[parent, part], stretches[parent, part + 1]
        middle = start + partition_by_code(lists[start:stop], codes, local.sides, local.spare)
        stretches[left, part], stretches[left, part + 1] = start, middle
        stretches[left + 1, part], stretches[left + 1, part + 1] = middle, stop


@inline
def _branch(
    table: BinnedTable, tree: TreeContext, shared: SharedState, local: ThreadState, team: Team, parent: int, left: int
) -> int:
    """Send a split node's rows to its children. Returns the child whose histogram is wanted, if any."""
    counts, nodes, stretches = local.counts[0], local.nodes, shared.stretches[team.member]
    codes = table.by_column[nodes[parent]["split"]["column"]]
    is_last = nodes[left]["depth"] >= tree.settings.max_depth or counts["nodes"] >= 2 * tree.settings.max_leaves - 1
    if is_last and tree.has_final_values:  # rows need no new places, only their leaves
        for part in (SAMPLE_START, UNSAMPLED_START):
            rows = shared.lists[stretches[parent, part] : stretches[parent, part + 1]]
            mark_by_side(rows, codes, local.sides, left, shared.leaves)
        nodes[left]["is_marked"] = nodes[left + 1]["is_marked"] = True
    else:
        _move_rows(codes, shared.lists, stretches, local, parent, left)
        barrier(team)
    may_split = (
        is_large_enough(nodes[left]["hessian_count"], 2, tree.rules),
        is_large_enough(nodes[left + 1]["hessian_count"], 2, tree.rules),
    )
    if is_last or not (may_split[0] or may_split[1]):
        _release(local, nodes[parent])
        return NONE
    smaller = left + (sample_size(shared, left + 1, team) < sample_size(shared, left, team))
    counts["free"] -= 1
    nodes[smaller]["histogram"] = local.free[counts["free"]]
    _keep_waiting(local, left, may_split[0])
    _keep_waiting(local, left + 1, may_split[1])
    return smaller


@helper
def _choose_sides(
    column: Record, histograms: Ints, node: Record, order: Ints, rules: SplitRules, local: ThreadState
) -> tuple[Sums, float]:
    """Fill `local.sides` for a node's split. Returns what goes left, and the node's own gain."""
    cells, sides = histograms[node["histogram"]][cells_of(column)], local.sides[: column["bins"]]
    if column["unordered"]:
        left = sides_by_order(cells, node, node["split"]["cut"], order, sides)
    else:
        left = sides_by_cut(cells, node, column["neutral"], sides)
    whole, bounds = (node["gradient"], node["hessian_count"]), (node["lower"], node["upper"])
    return left, split_gain(left, whole, node["score"], bounds, column["monotone"], rules, rules.is_plain)


@inline
def _split_batch(
    table: BinnedTable,
    tree: TreeContext,
    shared: SharedState,
    local: ThreadState,
    scan: SplitScratch,
    team: Team,
    output_trees: OutputTrees,
) -> int:
    """Split the next nodes. Returns how many others were left waiting."""
    batch, counts = local.batch[: _take_batch(local, tree.settings.order)], local.counts[0]
    others = counts["waiting"]
    column, cut, levels = (
        table.columns[local.nodes[batch[0]]["split"]["column"]],
        local.nodes[batch[0]]["split"]["cut"],
        0,
    )
    if column["unordered"]:
        levels = order_levels(shared.histograms, local.nodes, batch, column, tree.rules, scan)
    else:
        cut = centre_cut(shared.histograms, local.nodes, batch, column, cut)
    for parent in batch:
        node, left = local.nodes[parent], counts["nodes"]
        node["split"]["cut"] = cut
        left_sums, gain = _choose_sides(column, shared.histograms, node, scan.order[:levels], tree.rules, local)
        _descend(node, column)
        if gain == 0:  # an oblivious level's split does nothing for this node; the next level's may
            _keep_waiting(local, parent, node["depth"] < tree.settings.max_depth)
            continue
        if team.member == 0:
            _write_split(table, node["split"], local, output_trees, output_trees.nodes[tree.first_node + parent])
            output_trees.gains[tree.first_node + parent] = gain * tree.scale.gradient**2 / tree.scale.hessian
        _split_node(local.nodes, parent, left, left_sums, column["monotone"], tree.rules)
        counts["nodes"] += 2
        smaller = _branch(table, tree, shared, local, team, parent, left)
        if smaller != NONE:
            fill_histogram(table, tree.scale, shared, local, team, smaller, 2 * left + 1 - smaller)
    return others


@inline
def grow(
    table: BinnedTable,
    tree: TreeContext,
    shared: SharedState,
    local: ThreadState,
    scan: SplitScratch,
    team: Team,
    output_trees: OutputTrees,
) -> None:
    """Grow from node 0 until no node has a split or the tree is full."""
    counts, settings = local.counts[0], tree.settings
    fill_histogram(table, tree.scale, shared, local, team, 0, NONE)
    searched = int(np.int64(0))  # a literal would confuse numba's typing of the slice
    while counts["nodes"] < 2 * settings.max_leaves - 1:
        fresh = local.waiting[searched : counts["waiting"]]
        if len(fresh):
            size = len(fresh) if settings.order == OBLIVIOUS else 1
            _search(table.columns, tree.rules, shared, local, scan, team, fresh, size)
        if counts["waiting"] == 0:
            return
        searched = _split_batch(table, tree, shared, local, scan, team, output_trees)
