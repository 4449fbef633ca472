"""Sending rows through an ensemble.

Rows go through one tree at a time in lockstep, a level for all of them before the next. No step then waits
for the one before it, and none needs a branch. Many rows and small trees go to bytewise prediction instead.
"""

from typing import NamedTuple

import numpy as np

from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.jit import helper, inline, kernel
from treecli.runtime.jit.intrinsics import prefetch
from treecli.runtime.parallel import run_blocks, thread_count
from treecli.trees.byte_plan import BytePlan, plan_bytewise
from treecli.trees.bytewise import BLOCK, add_trees_bytewise, find_leaves_bytewise, make_scratch
from treecli.trees.ensemble import Ensemble, Nodes, Ranks, goes_right, split_value
from treecli.trees.primitives import child

LANES = 128  # rows in lockstep
TREE_LANES = 32  # trees in lockstep, for a single row
LOCKSTEP_LEVELS = 8  # deeper than this, rows that have arrived are set aside
LARGE_TREE = 4096  # nodes
NODES_PER_ROW = 32  # with fewer rows than this gives, most of a large tree is never visited
FEW_COLUMNS = 48
STEPS_PER_CALL = 1 << 24  # row-trees, so that a call ends soon enough for Ctrl-C
BYTEWISE_STEPS_PER_CALL = 1 << 26


class Lanes(NamedTuple):
    """Scratch space for the rows in lockstep."""

    at: np.ndarray  # each lane's node, counted from the tree's root
    moving: np.ndarray  # the lanes that have not arrived
    at_levels: np.ndarray  # those of them that are at a category's split
    values: Floats  # what each lane's node compares


def make_lanes() -> Lanes:
    at, moving, at_levels = np.empty((3, LANES), dtype=np.uint32)
    return Lanes(at, moving, at_levels, np.empty(LANES))


@inline
def _descend_together(nodes: Nodes, levels: int, x: Floats, rows: tuple[int, int], at: np.ndarray, plain: bool) -> None:
    """The first levels of a tree of numeric splits."""
    first, count = np.uint64(rows[0]), np.uint64(rows[1])
    for lane in range(count):
        at[lane] = child(nodes[0], x[nodes[0]["feature"], first + lane], plain)
    for _ in range(1, levels):
        for lane in range(count):
            node = nodes[at[lane]]
            at[lane] = child(node, x[node["feature"], first + lane], plain)


@inline
def _look_up_values(
    nodes: Nodes, level_ranks: Ranks, x: Floats, first: np.uint64, active: np.uint64, lanes: Lanes
) -> None:
    """Lanes at categories are listed and then dealt with together: a branch on the kind is a coin toss."""
    listed = np.uint64(0)
    for position in range(active):
        lane = lanes.moving[position]
        node = nodes[lanes.at[lane]]
        lanes.values[lane], lanes.at_levels[listed] = x[node["feature"], first + lane], lane
        listed += np.uint64(node["by_level"])
    for position in range(listed):
        lane = lanes.at_levels[position]
        lanes.values[lane] = split_value(nodes[lanes.at[lane]], level_ranks, lanes.values[lane])


@inline
def _descend_moving(trees: Ensemble, tree: int, x: Floats, first: int, count: int, lanes: Lanes, plain: bool) -> None:
    nodes, first_row, active = trees.nodes[trees.starts[tree] :], np.uint64(first), np.uint64(count)
    has_levels = not plain and len(trees.level_ranks) > 0
    while active:
        if has_levels:
            _look_up_values(nodes, trees.level_ranks, x, first_row, active, lanes)
        kept = np.uint64(0)
        for position in range(active):
            lane = lanes.moving[position]
            before = lanes.at[lane]
            value = lanes.values[lane] if has_levels else x[nodes[before]["feature"], first_row + lane]
            lanes.at[lane] = after = child(nodes[before], value, plain)
            prefetch(nodes, after)
            lanes.moving[kept] = lane
            kept += np.uint64(after != before)
        active = kept


@inline
def _fetch_ahead(trees: Ensemble, tree: int, x: Floats, first: int) -> None:
    """A large tree and its rows are visited in an order that the processor cannot foresee."""
    start, stop = trees.starts[tree], trees.starts[tree + 1]
    if stop - start < LARGE_TREE:
        return
    if first == 0 and stop - start < NODES_PER_ROW * x.shape[1]:
        for index in range(start, stop, 2):
            prefetch(trees.nodes, index)
    if len(x) <= FEW_COLUMNS:
        for column in range(len(x)):
            for row in range(first + LANES, first + 2 * LANES, 8):
                prefetch(x, column * x.shape[1] + row)


@helper
def descend_moving(trees: Ensemble, tree: int, x: Floats, first: int, count: int, lanes: Lanes, plain: bool) -> None:
    """Like `descend`, for the first `count` lanes of `lanes.moving`, each from where it is."""
    _fetch_ahead(trees, tree, x, first)
    if plain:  # a constant lets the compiler drop the general rule from this copy of the loops
        _descend_moving(trees, tree, x, first, count, lanes, True)
    elif not len(trees.surrogates):
        _descend_moving(trees, tree, x, first, count, lanes, False)
    else:
        root = trees.starts[tree]
        for lane in lanes.moving[:count]:
            while trees.nodes[root + lanes.at[lane]]["left"] != lanes.at[lane]:
                at = root + lanes.at[lane]
                lanes.at[lane] = trees.nodes[at]["left"] + goes_right(trees, at, x, first + lane)


@helper
def descend(trees: Ensemble, tree: int, x: Floats, first: int, count: int, lanes: Lanes, plain: bool) -> None:
    """Leave in `lanes.at` the leaves that `count` rows reach. `plain` promises numeric splits and no NaN."""
    nodes, levels = trees.nodes[trees.starts[tree] :], min(trees.depths[tree], LOCKSTEP_LEVELS)
    if plain:
        _descend_together(nodes, levels, x, (first, count), lanes.at, True)
    elif not (len(trees.level_ranks) or len(trees.surrogates)):
        _descend_together(nodes, levels, x, (first, count), lanes.at, False)
    else:
        levels = 0
        for lane in range(count):
            lanes.at[lane] = 0
    if trees.depths[tree] > levels:
        for lane in range(count):
            lanes.moving[lane] = lane
        descend_moving(trees, tree, x, first, count, lanes, plain)


@helper
def is_plain(trees: Ensemble, x: Floats, start: int, stop: int) -> bool:
    missing = False
    for column in range(len(x)):
        for row in range(np.uint64(start), np.uint64(stop)):
            missing |= np.isnan(x[column, row])
    return len(trees.level_ranks) == 0 and not missing


@inline
def _add_leaves(trees: Ensemble, tree: int, lanes: Lanes, scores: Floats) -> None:
    root, output = np.uint64(trees.starts[tree]), np.uint64(trees.tree_outputs[tree])
    weight, width = trees.tree_weights[tree], np.uint64(trees.values.shape[1])
    for lane in range(np.uint64(len(scores))):
        slot = trees.nodes[root + lanes.at[lane]]["slot"]
        if width == 1:
            scores[lane, output] += weight * trees.values[slot, 0]
        else:
            for part in range(width):
                scores[lane, output + part] += weight * trees.values[slot, part]


@kernel
def add_trees(trees: Ensemble, which: tuple[int, int], x: Floats, lanes: Lanes, scores: Floats) -> None:
    """Add the trees in the range `which` to `scores[row, output]`."""
    plain = is_plain(trees, x, 0, len(scores))
    for tree in range(which[0], which[1]):
        for first in range(0, len(scores), LANES):
            block = scores[first : first + LANES]
            descend(trees, tree, x, first, len(block), lanes, plain)
            _add_leaves(trees, tree, lanes, block)


@kernel
def _add_trees_to_one_row(trees: Ensemble, row: Floats, at: np.ndarray, scores: Floats) -> None:
    """With no other rows to keep in step with, the lanes are trees. They may not have surrogates."""
    for first in range(0, len(trees.depths), len(at)):
        count, depth = min(len(at), len(trees.depths) - first), 0
        for lane in range(count):
            at[lane], depth = trees.starts[first + lane], max(depth, trees.depths[first + lane])
        for _ in range(depth):
            for lane in range(count):
                node = trees.nodes[at[lane]]
                value = split_value(node, trees.level_ranks, row[node["feature"]])
                at[lane] = trees.starts[first + lane] + child(node, value, False)
                prefetch(trees.nodes, at[lane])
        for lane in range(count):
            tree, slot = first + lane, trees.nodes[at[lane]]["slot"]
            for part in range(trees.values.shape[1]):
                scores[trees.tree_outputs[tree] + part] += trees.tree_weights[tree] * trees.values[slot, part]


@kernel
def _find_leaves(trees: Ensemble, x: Floats, start: int, lanes: Lanes, leaves: Ints) -> None:
    plain = is_plain(trees, x, start, start + len(leaves))
    for tree in range(len(trees.depths)):
        for first in range(0, len(leaves), LANES):
            count = min(LANES, len(leaves) - first)
            descend(trees, tree, x, start + first, count, lanes, plain)
            for lane in range(count):
                leaves[first + lane, tree] = trees.starts[tree] + lanes.at[lane]


def _block_size(trees: Ensemble, rows: int) -> int:
    """Small trees leave the cache to the rows; large ones must serve many rows once they are in it."""
    count = max(len(trees.depths), 1)
    wanted = min(max(len(trees.nodes) // count // 4, 512), STEPS_PER_CALL // count)
    return max(min(wanted, -(-rows // thread_count())), LANES)


def _bytewise_block_size(trees: Ensemble, rows: int) -> int:
    wanted = min(BYTEWISE_STEPS_PER_CALL // len(trees.depths), rows // (4 * thread_count()))
    return (wanted // BLOCK + 1) * BLOCK


def find_leaves(trees: Ensemble, x: Floats) -> Ints:
    """[row, tree]: the node of the whole ensemble where each row ends."""
    leaves = np.empty((x.shape[1], len(trees.depths)), dtype=np.int64)
    plan = plan_bytewise(trees, x := np.ascontiguousarray(x))

    def find(start: int, stop: int) -> None:
        if plan:
            find_leaves_bytewise(plan, x, start, make_scratch(plan), leaves[start:stop])
        else:
            _find_leaves(trees, x, start, make_lanes(), leaves[start:stop])

    run_blocks(find, len(leaves), (_bytewise_block_size if plan else _block_size)(trees, len(leaves)))
    return leaves


def weighted_median(votes: Floats, weights: Floats) -> Floats:
    """For each row of `votes[row, tree]`, the least vote with half of the weight at or below it."""
    order = np.argsort(votes, axis=1)
    reached = np.cumsum(weights[order], axis=1)
    middle = np.argmax(reached >= reached[:, -1:] / 2, axis=1)
    rows = np.arange(len(votes))
    return votes[rows, order[rows, middle]]


def _predict_bytewise(trees: Ensemble, plan: BytePlan, x: Floats, scores: Floats) -> None:
    def score(start: int, stop: int) -> None:
        add_trees_bytewise(trees, plan, x, start, make_scratch(plan), scores[start:stop])

    run_blocks(score, len(scores), _bytewise_block_size(trees, len(scores)))


def predict(trees: Ensemble, x: Floats) -> Floats:
    """[row, output]: the ensemble's scores for `x[column, row]`."""
    scores = trees.base[None].repeat(x.shape[1], axis=0)
    if len(scores) == 1 and not (trees.by_median or len(trees.surrogates)):
        _add_trees_to_one_row(trees, x.flatten(), np.empty(TREE_LANES, dtype=np.uint64), scores[0])
        return scores
    if not trees.by_median and (plan := plan_bytewise(trees, x)):
        _predict_bytewise(trees, plan, np.ascontiguousarray(x), scores)
        return scores

    def score(start: int, stop: int) -> None:
        block = np.ascontiguousarray(x[:, start:stop])
        if trees.by_median:
            votes = trees.values[trees.nodes["slot"][find_leaves(trees, block)], 0]
            scores[start:stop, 0] += weighted_median(votes, trees.tree_weights)
        else:
            add_trees(trees, (0, len(trees.depths)), block, make_lanes(), scores[start:stop])

    run_blocks(score, len(scores), _block_size(trees, len(scores)))
    return scores
