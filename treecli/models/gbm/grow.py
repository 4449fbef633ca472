"""Growing one tree. A bud is a node while its tree grows."""

from typing import NamedTuple

import numpy as np

from treecli.models.gbm.histograms import fill_histogram, own_columns, sample_size
from treecli.models.gbm.partition import centre_cut, mark_by_side, partition, sides_by_cut, sides_by_order
from treecli.models.gbm.splits import (
    Sums,
    cells_of,
    is_large_enough,
    leaf_value,
    order_levels,
    propose_split,
    score_as_leaf,
    split_gain,
)
from treecli.models.gbm.state import (
    BEST_FIRST,
    BREADTH_FIRST,
    NONE,
    OBLIVIOUS,
    RIDER_START,
    SAMPLE_START,
    SEVERAL,
    Desk,
    Harvest,
    Record,
    Rules,
    Scale,
    Scan,
    Settings,
    Shared,
    Table,
)
from treecli.runtime.arrays import Ints
from treecli.runtime.kernel import helper, inline
from treecli.runtime.random import as_uniform, bits_at
from treecli.runtime.team import Team, meet


class Tree(NamedTuple):
    """What is fixed while one tree grows."""

    settings: Settings
    scale: Scale
    rules: Rules
    first_node: int  # in the harvest
    has_final_values: bool  # false if the leaves are refitted afterwards


@inline
def is_drawn(key: np.uint64, position: int, wanted: int, remaining: int) -> bool:
    """A step of drawing `wanted` of the `remaining` items in one pass."""
    return wanted >= remaining or as_uniform(bits_at(key, position)) * remaining < wanted


@inline
def _release(desk: Desk, bud: Record) -> None:
    counts = desk.counts[0]
    desk.free[counts["free"]] = bud["histogram"]
    counts["free"] += 1


@inline
def _keep_waiting(desk: Desk, bud: int, is_splittable: bool) -> None:
    counts = desk.counts[0]
    if is_splittable:
        desk.waiting[counts["waiting"]] = bud
        counts["waiting"] += 1
    else:
        _release(desk, desk.buds[bud])


@helper
def _search(
    columns: np.ndarray, rules: Rules, shared: Shared, desk: Desk, scan: Scan, team: Team, fresh: Ints, size: int
) -> None:
    """Find a split for each group of `size` fresh buds, and keep waiting those that have one."""
    active = desk.counts[0]["active"]
    first, last = own_columns(active, team)
    for number in range(len(fresh) // size):
        group, best = fresh[number * size : (number + 1) * size], shared.proposals[team.member, number]
        best["score"] = 0.0
        wanted, key = rules.node_columns, bits_at(rules.key, -(group[0] << 8) - desk.buds[group[0]]["depth"] - 1)
        for position in range(last):
            if is_drawn(key, position, wanted, active - position):
                wanted -= 1
                if position >= first:
                    index = desk.active[position]
                    propose_split(columns, index, shared.histograms, desk.buds, group, rules, scan, best)
    meet(team)
    desk.counts[0]["waiting"] -= len(fresh)
    for position in range(len(fresh)):
        best = shared.proposals[0, position // size]
        for member in range(1, team.size):
            if shared.proposals[member, position // size]["score"] > best["score"]:
                best = shared.proposals[member, position // size]
        desk.buds[fresh[position]]["split"] = best
        _keep_waiting(desk, fresh[position], best["score"] > 0)


@inline
def _take_batch(desk: Desk, order: int) -> int:
    """Move the buds to split next from the waiting list to the batch, and return their number."""
    counts = desk.counts[0]
    waiting = desk.waiting[: counts["waiting"]]
    chosen = 0 if order == BREADTH_FIRST else len(waiting) - 1
    if order == BEST_FIRST:
        for position in range(len(waiting)):
            if desk.buds[waiting[position]]["split"]["score"] > desk.buds[waiting[chosen]]["split"]["score"]:
                chosen = position
    chosen, size = (0, len(waiting)) if order == OBLIVIOUS else (chosen, 1)
    for position in range(size):
        desk.batch[position] = waiting[chosen + position]
    for position in range(chosen + size, len(waiting)):
        waiting[position - size] = waiting[position]
    counts["waiting"] -= size
    return size


@inline
def start_bud(bud: Record, sums: Sums, rules: Rules) -> None:
    bud["score"] = score_as_leaf(sums, (bud["lower"], bud["upper"]), rules)
    bud["gradient"], bud["tally"], bud["is_leaf"], bud["is_marked"] = sums[0], sums[1], True, False


@inline
def _descend(bud: Record, column: Record) -> None:
    """Note one more level, and its column, above whatever grows from this bud."""
    bud["depth"] += 1
    bud["groups"] &= column["groups"]
    bud["only_feature"] = column["feature"] if bud["only_feature"] in (NONE, column["feature"]) else SEVERAL


@helper
def _sprout(buds: np.ndarray, parent: int, left: int, left_sums: Sums, monotone: int, rules: Rules) -> None:
    bud = buds[parent]
    bud["is_leaf"] = False
    right_sums, bounds = (bud["gradient"] - left_sums[0], bud["tally"] - left_sums[1]), (bud["lower"], bud["upper"])
    buds[left] = buds[left + 1] = bud
    if monotone:  # all that grows on either side must stay on its side of the middle
        middle = (leaf_value(left_sums, bounds, rules) + leaf_value(right_sums, bounds, rules)) / 2
        buds[left + (monotone < 0)]["upper"] = buds[left + (monotone > 0)]["lower"] = middle
    start_bud(buds[left], left_sums, rules)
    start_bud(buds[left + 1], right_sums, rules)


@helper
def _write_split(table: Table, split: Record, desk: Desk, harvest: Harvest, node: Record) -> None:
    column, counts = table.columns[split["column"]], desk.counts[0]
    node["feature"], node["left"], node["missing_right"] = column["feature"], counts["buds"], desk.sides[0]
    node["threshold"] = table.thresholds[column["start"] + split["cut"]]
    node["by_level"], node["slot"] = column["unordered"] or column["ranks"] != NONE, max(column["ranks"], 0)
    if column["unordered"]:
        node["slot"] = counts["ranks"]
        for level in range(column["bins"] - 1):
            harvest.level_ranks[counts["ranks"] + level] = desk.sides[level + 1]
        counts["ranks"] += column["bins"] - 1


@helper
def _move_rows(codes: np.ndarray, lists: np.ndarray, stretches: Ints, desk: Desk, parent: int, left: int) -> None:
    for part in (SAMPLE_START, RIDER_START):
        start, stop = stretches[parent, part], stretches[parent, part + 1]
        middle = start + partition(lists[start:stop], codes, desk.sides, desk.spare)
        stretches[left, part], stretches[left, part + 1] = start, middle
        stretches[left + 1, part], stretches[left + 1, part + 1] = middle, stop


@inline
def _branch(table: Table, tree: Tree, shared: Shared, desk: Desk, team: Team, parent: int, left: int) -> int:
    """Send a split bud's rows to its children. Returns the child whose histogram is wanted, if any."""
    counts, buds, stretches = desk.counts[0], desk.buds, shared.stretches[team.member]
    codes = table.by_column[buds[parent]["split"]["column"]]
    is_last = buds[left]["depth"] >= tree.settings.max_depth or counts["buds"] >= 2 * tree.settings.max_leaves - 1
    if is_last and tree.has_final_values:  # rows need no new places, only their leaves
        for part in (SAMPLE_START, RIDER_START):
            rows = shared.lists[stretches[parent, part] : stretches[parent, part + 1]]
            mark_by_side(rows, codes, desk.sides, left, shared.leaves)
        buds[left]["is_marked"] = buds[left + 1]["is_marked"] = True
    else:
        _move_rows(codes, shared.lists, stretches, desk, parent, left)
        meet(team)
    may_split = (
        is_large_enough(buds[left]["tally"], 2, tree.rules),
        is_large_enough(buds[left + 1]["tally"], 2, tree.rules),
    )
    if is_last or not (may_split[0] or may_split[1]):
        _release(desk, buds[parent])
        return NONE
    smaller = left + (sample_size(shared, left + 1, team) < sample_size(shared, left, team))
    counts["free"] -= 1
    buds[smaller]["histogram"] = desk.free[counts["free"]]
    _keep_waiting(desk, left, may_split[0])
    _keep_waiting(desk, left + 1, may_split[1])
    return smaller


@helper
def _choose_sides(
    column: Record, histograms: Ints, bud: Record, order: Ints, rules: Rules, desk: Desk
) -> tuple[Sums, float]:
    """Fill `desk.sides` for a bud's split. Returns what goes left, and the bud's own gain."""
    cells, sides = histograms[bud["histogram"]][cells_of(column)], desk.sides[: column["bins"]]
    if column["unordered"]:
        left = sides_by_order(cells, bud, bud["split"]["cut"], order, sides)
    else:
        left = sides_by_cut(cells, bud, column["neutral"], sides)
    whole, bounds = (bud["gradient"], bud["tally"]), (bud["lower"], bud["upper"])
    return left, split_gain(left, whole, bud["score"], bounds, column["monotone"], rules, rules.is_plain)


@inline
def _split_batch(table: Table, tree: Tree, shared: Shared, desk: Desk, scan: Scan, team: Team, harvest: Harvest) -> int:
    """Split the next buds. Returns how many others were left waiting."""
    batch, counts = desk.batch[: _take_batch(desk, tree.settings.order)], desk.counts[0]
    others = counts["waiting"]
    column, cut, levels = table.columns[desk.buds[batch[0]]["split"]["column"]], desk.buds[batch[0]]["split"]["cut"], 0
    if column["unordered"]:
        levels = order_levels(shared.histograms, desk.buds, batch, column, tree.rules, scan)
    else:
        cut = centre_cut(shared.histograms, desk.buds, batch, column, cut)
    for parent in batch:
        bud, left = desk.buds[parent], counts["buds"]
        bud["split"]["cut"] = cut
        left_sums, gain = _choose_sides(column, shared.histograms, bud, scan.order[:levels], tree.rules, desk)
        _descend(bud, column)
        if gain == 0:  # an oblivious level's split does nothing for this bud; the next level's may
            _keep_waiting(desk, parent, bud["depth"] < tree.settings.max_depth)
            continue
        if team.member == 0:
            _write_split(table, bud["split"], desk, harvest, harvest.nodes[tree.first_node + parent])
            harvest.gains[tree.first_node + parent] = gain * tree.scale.gradient**2 / tree.scale.hessian
        _sprout(desk.buds, parent, left, left_sums, column["monotone"], tree.rules)
        counts["buds"] += 2
        smaller = _branch(table, tree, shared, desk, team, parent, left)
        if smaller != NONE:
            fill_histogram(table, tree.scale, shared, desk, team, smaller, 2 * left + 1 - smaller)
    return others


@inline
def grow(table: Table, tree: Tree, shared: Shared, desk: Desk, scan: Scan, team: Team, harvest: Harvest) -> None:
    """Grow from bud 0 until no bud has a split or the tree is full."""
    counts, settings = desk.counts[0], tree.settings
    fill_histogram(table, tree.scale, shared, desk, team, 0, NONE)
    searched = int(np.int64(0))  # a literal would confuse numba's typing of the slice
    while counts["buds"] < 2 * settings.max_leaves - 1:
        fresh = desk.waiting[searched : counts["waiting"]]
        if len(fresh):
            size = len(fresh) if settings.order == OBLIVIOUS else 1
            _search(table.columns, tree.rules, shared, desk, scan, team, fresh, size)
        if counts["waiting"] == 0:
            return
        searched = _split_batch(table, tree, shared, desk, scan, team, harvest)
