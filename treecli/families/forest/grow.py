"""The kernel that grows a batch of trees, node by node. It can stop after any node and be called again."""

from typing import NamedTuple

import numpy as np

from treecli.data.binning import threshold_between
from treecli.families.forest.levels import order_levels
from treecli.families.forest.splits import find_split, times_log
from treecli.families.forest.state import (
    BestSplit,
    BinnedRows,
    GrowthScratch,
    LevelOrders,
    Record,
    Samples,
    SearchScratch,
    TreeBatch,
    TreeBuffers,
    TreeLimits,
)
from treecli.runtime.jit import helper, inline, kernel
from treecli.trees.ensemble import Node, make_leaf

CELLS_PER_CALL = 1 << 25  # rows × columns searched, so that a call ends soon enough for Ctrl-C
LAST_BIN = 0xFFFF


class Place(NamedTuple):
    """A `WAITING` record, out of the queue."""

    gain: float
    node: int
    start: int
    middle: int
    stop: int
    depth: int


class Totals(NamedTuple):
    weight: float
    size: float  # rows, each as often as it was drawn
    mean: float
    is_pure: bool
    runs: int  # of `SearchScratch.class_ends`
    score: float  # of leaving the node whole


@inline
def _push(queue: np.ndarray, progress: Record, place: Place) -> None:
    """The queue is a stack while all gains are infinite, and a heap when `_pop` takes the best."""
    position = progress["queued"]
    progress["queued"] += 1
    while position and queue[(position - 1) >> 1]["gain"] < place.gain:
        queue[position] = queue[(position - 1) >> 1]
        position = (position - 1) >> 1
    entry = queue[position]
    entry["gain"], entry["node"], entry["start"], entry["middle"], entry["stop"], entry["depth"] = place


@inline
def _pop(queue: np.ndarray, progress: Record, best_first: bool) -> Place:
    progress["queued"] -= 1
    last = progress["queued"]
    entry = queue[0 if best_first else last]
    place = Place(entry["gain"], entry["node"], entry["start"], entry["middle"], entry["stop"], entry["depth"])
    if best_first:
        position, child = 0, 1
        while child < last:
            child += child + 1 < last and queue[child + 1]["gain"] > queue[child]["gain"]
            if queue[child]["gain"] <= queue[last]["gain"]:
                break
            queue[position] = queue[child]
            position, child = child, 2 * child + 1
        queue[position] = queue[last]
    return place


@helper
def _collect_samples(table: BinnedRows, counts: np.ndarray, weight: np.ndarray, samples: Samples) -> int:
    size = 0
    for position in range(len(counts)):
        row, sample = table.order[position], samples[size]
        sample["row"], sample["count"] = row, counts[row]
        sample["weight"], sample["target"] = weight[row] * counts[row], table.targets[row]
        size += counts[row] > 0
    return size


@inline
def _sum_numbers(samples: Samples, search: SearchScratch) -> Totals:
    origin, is_pure = samples[0]["target"], True
    weight = size = total = 0.0
    for index in range(len(samples)):
        sample = samples[index]
        response = sample["weight"] * (sample["target"] - origin)
        search.weights[index], search.counts[index] = sample["weight"], sample["count"]
        search.responses[index] = response
        weight, size, total = weight + sample["weight"], size + sample["count"], total + response
        is_pure &= sample["target"] == origin
    search.class_ends[0] = len(samples)
    return Totals(weight, size, origin + total / weight, is_pure, 1, total * total / weight)


@inline
def _sum_classes(samples: Samples, search: SearchScratch, by_entropy: bool) -> Totals:
    weight = size = squares = 0.0
    runs = index = 0
    while index < len(samples):
        label, class_weight = samples[index]["target"], 0.0
        while index < len(samples) and samples[index]["target"] == label:
            sample = samples[index]
            search.weights[index], search.counts[index] = sample["weight"], sample["count"]
            class_weight, size, index = class_weight + sample["weight"], size + sample["count"], index + 1
        search.class_ends[runs] = index
        weight, runs = weight + class_weight, runs + 1
        squares += times_log(class_weight) if by_entropy else class_weight * class_weight
    return Totals(weight, size, 0.0, runs == 1, runs, squares - times_log(weight) if by_entropy else squares / weight)


@inline
def _leaf_slot(samples: Samples, totals: Totals, values: np.ndarray, pure_slots: np.ndarray, progress: Record) -> int:
    """Store a leaf's mean, or its classes' shares."""
    slot = progress["values"]
    if not len(pure_slots):
        values[slot, 0] = totals.mean
    else:
        if totals.is_pure:
            label = int(samples[0]["target"])
            if pure_slots[label] >= 0:
                return pure_slots[label]
            pure_slots[label] = slot
        weight = 0.0
        for label in range(len(pure_slots)):
            values[slot, label] = 0.0
        for index in range(len(samples)):
            values[slot, int(samples[index]["target"])] += samples[index]["weight"]
        for label in range(len(pure_slots)):
            weight += values[slot, label]
        for label in range(len(pure_slots)):
            values[slot, label] /= weight
    progress["values"] += 1
    return slot


@inline
def _partition(codes: np.ndarray, split: BestSplit, samples: Samples, parted: Samples) -> tuple[int, int, int]:
    """Fill `parted` from both ends, without a branch. Returns the left side's size, and the bins next to the cut."""
    shift = np.int64(split.missing_right)  # wraps the missing bin round to be the last
    column, limit = np.uint64(split.column), split.limit - shift
    lefts, last = 0, len(samples) - 1
    gap_below = gap_above = np.uint64(LAST_BIN)
    for index in range(len(samples)):
        beyond = ((codes[column, samples[index]["row"]] - shift) & LAST_BIN) - limit
        goes_left = int(beyond <= 0)
        parted[np.uint64(lefts + ((last - index) & (goes_left - 1)))] = samples[index]
        lefts += goes_left
        # A distance from the wrong side is negative, which is huge when unsigned.
        gap_below, gap_above = min(gap_below, np.uint64(-beyond)), min(gap_above, np.uint64(beyond - 1))
    return lefts, split.limit - int(np.int64(gap_below)), split.limit + 1 + int(np.int64(gap_above))


@inline
def _ranks_slot(table: BinnedRows, column: int, levels: LevelOrders, stored: np.ndarray, progress: Record) -> int:
    if levels.slots[column] < 0:
        levels.slots[column] = progress["ranks"]
        for position in range(table.level_starts[column], table.level_starts[column + 1]):
            stored[progress["ranks"]] = levels.ranks[position]
            progress["ranks"] += 1
    return levels.slots[column]


@inline
def _write_split(node: Node, table: BinnedRows, split: BestSplit, left_bin: int, right_bin: int) -> None:
    node["feature"], node["missing_right"], node["slot"] = split.column, split.missing_right, 0
    node["by_level"] = table.bins.level_counts[split.column] > 0
    if node["by_level"]:
        node["threshold"] = (left_bin + right_bin) / 2 if left_bin else 0.0
    else:
        middle = threshold_between(table.bins, split.column, left_bin, right_bin)
        # A value exactly midway goes left, as in randomForest. Rounded measurements often are.
        node["threshold"] = np.nextafter(middle, table.bins.lowest[split.column, right_bin]) if left_bin else middle


@inline
def _begin_tree(
    table: BinnedRows, batch: TreeBatch, work: GrowthScratch, search: SearchScratch, levels: LevelOrders
) -> None:
    progress = work.progress[0]
    work.random[0] = batch.seeds[progress["trees"]]
    size = _collect_samples(table, batch.counts[progress["trees"]], batch.weight, work.samples[0])
    order_levels(table, work.samples[0][:size], levels, work.random)
    for column in range(len(search.columns)):
        search.columns[column] = column
    _push(work.queue, progress, Place(np.inf, progress["nodes"], 0, 0, size, 0))
    progress["trees"] += 1
    progress["nodes"] += 1


@kernel
def grow(
    table: BinnedRows,
    limits: TreeLimits,
    batch: TreeBatch,
    scratch: tuple[GrowthScratch, SearchScratch, LevelOrders],
    grown: TreeBuffers,
) -> bool:
    """Grow for a while; True once the batch is complete."""
    work, search, levels = scratch
    progress, codes, effort = work.progress[0], table.bins.codes, 0
    while effort < CELLS_PER_CALL:
        if not progress["queued"]:
            grown.starts[progress["trees"]] = progress["nodes"]
            if progress["trees"] == len(batch.seeds):
                return True
            _begin_tree(table, batch, work, search, levels)
        place = _pop(work.queue, progress, limits.max_leaves > 0)
        root, node = grown.starts[progress["trees"] - 1], grown.nodes[place.node]
        is_full = progress["nodes"] - root == 2 * limits.max_leaves - 1
        gain, middle = place.gain, place.middle

        if is_full or not middle:
            samples = work.samples[place.depth & 1][place.start : place.stop]
            by_class = table.class_count > 2 or limits.by_entropy
            totals = _sum_classes(samples, search, limits.by_entropy) if by_class else _sum_numbers(samples, search)
            node["cover"], split = totals.weight, BestSplit(-np.inf, 0, 0, False)
            if not (is_full or totals.is_pure or totals.size < limits.min_split or place.depth >= limits.max_depth):
                split = find_split(codes, samples, search, totals.runs, limits, work.random, place.depth == 0)
                effort += len(samples) * (limits.mtry + 8)
            if split.gain == -np.inf:
                make_leaf(node, place.node - root, _leaf_slot(samples, totals, grown.values, work.pure_slots, progress))
                continue
            parted = work.samples[~place.depth & 1][place.start : place.stop]
            lefts, left_bin, right_bin = _partition(codes, split, samples, parted)
            _write_split(node, table, split, left_bin, right_bin)
            gain, middle = max(split.gain - totals.score, 0.0), place.start + lefts
            if limits.max_leaves:  # the split waits until it is the best one
                _push(work.queue, progress, Place(gain, place.node, place.start, middle, place.stop, place.depth))
                continue

        left = progress["nodes"]
        node["left"], progress["nodes"] = left - root, left + 2
        if node["by_level"]:
            node["slot"] = _ranks_slot(table, node["feature"], levels, grown.ranks, progress)
        grown.gains[node["feature"]] += gain
        _push(work.queue, progress, Place(np.inf, left + 1, middle, 0, place.stop, place.depth + 1))
        _push(work.queue, progress, Place(np.inf, left, place.start, 0, middle, place.depth + 1))
    return False
