"""Sending rows through an ensemble.

Rows go through one tree at a time in lockstep, a level for all of them before the next. No step then waits
for the one before it, and none needs a branch.
"""

from typing import NamedTuple

import numpy as np

from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.executor import run_blocks, thread_count
from treecli.runtime.kernel import helper, inline, kernel
from treecli.trees.ensemble import Ensemble, goes_right

LANES = 128  # rows in lockstep
LOCKSTEP_LEVELS = 8  # deeper than this, rows that have arrived are set aside
STEPS_PER_CALL = 1 << 24  # row-trees, so that a call ends soon enough for Ctrl-C


class Lanes(NamedTuple):
    """Scratch space for the rows in lockstep."""

    at: np.ndarray  # each lane's node, counted from the tree's root
    moving: np.ndarray  # the lanes that have not arrived


def make_lanes() -> Lanes:
    return Lanes(np.empty(LANES, dtype=np.uint32), np.empty(LANES, dtype=np.uint32))


@inline
def _step(trees: Ensemble, root: np.uint64, at: np.uint32, x: Floats, row: np.uint64, plain: bool) -> np.uint32:
    node = trees.nodes[root + at]
    if plain:
        return node["left"] + np.uint32(x[node["feature"], row] >= node["threshold"])
    return node["left"] + np.uint32(goes_right(trees, root + at, x, row))


@inline
def _descend(trees: Ensemble, tree: int, x: Floats, first: int, count: int, lanes: Lanes, plain: bool) -> None:
    root, first_row, at = np.uint64(trees.starts[tree]), np.uint64(first), lanes.at
    for lane in range(np.uint64(count)):
        at[lane] = _step(trees, root, np.uint32(0), x, first_row + lane, plain)
    for _ in range(1, min(trees.depths[tree], LOCKSTEP_LEVELS)):
        for lane in range(np.uint64(count)):
            at[lane] = _step(trees, root, at[lane], x, first_row + lane, plain)


@inline
def _descend_moving(trees: Ensemble, tree: int, x: Floats, first: int, count: int, lanes: Lanes, plain: bool) -> None:
    root, first_row, at, moving = np.uint64(trees.starts[tree]), np.uint64(first), lanes.at, lanes.moving
    active = np.uint64(count)
    while active:
        kept = np.uint64(0)
        for position in range(active):
            lane = moving[position]
            before = at[lane]
            at[lane] = _step(trees, root, before, x, first_row + lane, plain)
            moving[kept] = lane
            kept += np.uint64(at[lane] != before)
        active = kept


@helper
def descend_moving(trees: Ensemble, tree: int, x: Floats, first: int, count: int, lanes: Lanes, plain: bool) -> None:
    """Like `descend`, for the first `count` lanes of `lanes.moving`, each from where it is."""
    if plain:
        _descend_moving(trees, tree, x, first, count, lanes, True)
    else:
        _descend_moving(trees, tree, x, first, count, lanes, False)


@helper
def descend(trees: Ensemble, tree: int, x: Floats, first: int, count: int, lanes: Lanes, plain: bool) -> None:
    """Leave in `lanes.at` the leaves that `count` rows reach. `plain` promises numeric splits and no NaN."""
    if plain:  # a constant lets the compiler drop the general rule from this copy of the loops
        _descend(trees, tree, x, first, count, lanes, True)
    else:
        _descend(trees, tree, x, first, count, lanes, False)
    if trees.depths[tree] > LOCKSTEP_LEVELS:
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
    wanted = min(max(len(trees.nodes) // count // 2, 512), STEPS_PER_CALL // count)
    return max(min(wanted, -(-rows // thread_count())), LANES)


def find_leaves(trees: Ensemble, x: Floats) -> Ints:
    """[row, tree]: the node of the whole ensemble where each row ends."""
    leaves = np.empty((x.shape[1], len(trees.depths)), dtype=np.int64)

    def find(start: int, stop: int) -> None:
        _find_leaves(trees, x, start, make_lanes(), leaves[start:stop])

    run_blocks(find, len(leaves), _block_size(trees, len(leaves)))
    return leaves


def weighted_median(votes: Floats, weights: Floats) -> Floats:
    """For each row of `votes[row, tree]`, the least vote with half of the weight at or below it."""
    order = np.argsort(votes, axis=1)
    reached = np.cumsum(weights[order], axis=1)
    middle = np.argmax(reached >= reached[:, -1:] / 2, axis=1)
    rows = np.arange(len(votes))
    return votes[rows, order[rows, middle]]


def predict(trees: Ensemble, x: Floats) -> Floats:
    """[row, output]: the ensemble's scores for `x[column, row]`."""
    scores = np.tile(trees.base, (x.shape[1], 1))

    def score(start: int, stop: int) -> None:
        block = np.ascontiguousarray(x[:, start:stop])
        if trees.by_median:
            votes = trees.values[trees.nodes["slot"][find_leaves(trees, block)], 0]
            scores[start:stop, 0] += weighted_median(votes, trees.tree_weights)
        else:
            add_trees(trees, (0, len(trees.depths)), block, make_lanes(), scores[start:stop])

    run_blocks(score, len(scores), _block_size(trees, len(scores)))
    return scores
