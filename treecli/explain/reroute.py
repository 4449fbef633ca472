"""How an ensemble's scores change when one column at a time takes other values.

A row's leaf can change only in a tree whose path for it meets that column, and only from the first such node down.
"""

from typing import NamedTuple

import numpy as np

from treecli.runtime.arrays import Bools, Bytes, Floats, Ints
from treecli.runtime.kernel import helper, inline, kernel
from treecli.trees.ensemble import Ensemble, split_value, value_goes_right
from treecli.trees.predict import is_plain

LANES = 64  # rows that go down a tree together


class Swap(NamedTuple):
    """A block of rows, and the values that stand in for those of a stretch of columns."""

    x: Floats  # [column, row]
    first_column: int
    stand_ins: Floats  # [row, column - first_column, repeat]
    is_fork: Bools  # [node]: it is the first on its path to split on one of those columns
    is_open: Bytes  # [tree, row]: which rows each tree judges; empty if all do


class Scratch(NamedTuple):
    rows: np.ndarray  # [lane]
    at: np.ndarray  # [lane]: its node, counted from the tree's root
    fork_lanes: np.ndarray  # [fork]: the forks that the lanes have passed, level by level
    fork_nodes: np.ndarray  # [fork]
    fork_heights: np.ndarray  # [fork]: the most steps from there to a leaf
    copies: np.ndarray  # [repeat]: the nodes of one row's altered copies


def make_scratch(trees: Ensemble, repeats: int) -> Scratch:
    forks = LANES * int(trees.depths.max(initial=0)) + 1
    return Scratch(*(np.empty(size, dtype=np.uint32) for size in (LANES, LANES, forks, forks, forks, repeats)))


@kernel
def mark_forks(trees: Ensemble, parents: Ints, is_fork: Bools) -> None:
    """Mark the splits that have no ancestor on the same column."""
    for tree in range(len(trees.depths)):
        root = trees.starts[tree]
        nodes = trees.nodes[root : trees.starts[tree + 1]]
        parents[0] = -1
        for index in range(len(nodes)):
            left = np.int64(nodes[index]["left"])
            is_fork[root + index] = False
            if left != index:
                parents[left] = parents[left + 1] = index
                above = parents[index]
                while above >= 0 and nodes[above]["feature"] != nodes[index]["feature"]:
                    above = parents[above]
                is_fork[root + index] = above < 0


@inline
def _child(trees: Ensemble, index: np.uint64, value: float, plain: bool) -> np.uint32:
    node = trees.nodes[index]
    if plain:
        return node["left"] + np.uint32(value >= node["threshold"])
    return node["left"] + np.uint32(value_goes_right(node, split_value(node, trees.level_ranks, value)))


@inline
def _descend(trees: Ensemble, tree: int, swap: Swap, count: int, scratch: Scratch, plain: bool) -> np.uint64:
    """Take the lanes to their leaves, and return how many forks they passed."""
    root, forks = np.uint64(trees.starts[tree]), np.uint64(0)
    for height in range(trees.depths[tree], 0, -1):
        for lane in range(np.uint64(count)):
            at = scratch.at[lane]
            scratch.fork_lanes[forks], scratch.fork_nodes[forks], scratch.fork_heights[forks] = lane, at, height
            forks += np.uint64(swap.is_fork[root + at])
            value = swap.x[trees.nodes[root + at]["feature"], scratch.rows[lane]]
            scratch.at[lane] = _child(trees, root + at, value, plain)
    return forks


@inline
def _descend_copies(trees: Ensemble, root: np.uint64, swap: Swap, fork: int, scratch: Scratch, plain: bool) -> None:
    """Take a row's altered copies from a fork to their leaves, in lockstep."""
    row, start, copies = scratch.rows[scratch.fork_lanes[fork]], root + scratch.fork_nodes[fork], scratch.copies
    column = trees.nodes[start]["feature"]
    stand_ins = swap.stand_ins[row, np.uint64(column - swap.first_column)]
    for repeat in range(np.uint64(len(copies))):
        copies[repeat] = _child(trees, start, stand_ins[repeat], plain)
    for step in range(1, scratch.fork_heights[fork]):
        moved = np.uint32(0)
        for repeat in range(np.uint64(len(copies))):
            at = copies[repeat]
            feature = trees.nodes[root + at]["feature"]
            own, stand_in = swap.x[feature, row], stand_ins[repeat]
            copies[repeat] = _child(trees, root + at, stand_in if feature == column else own, plain)
            moved |= copies[repeat] ^ at
        if step > 5 and not moved:  # any sooner, the branch costs more than it saves
            break


@inline
def _add_changes(trees: Ensemble, tree: int, swap: Swap, fork: int, scratch: Scratch, changes: Floats) -> None:
    root, lane = np.uint64(trees.starts[tree]), scratch.fork_lanes[fork]
    column = np.uint64(trees.nodes[root + scratch.fork_nodes[fork]]["feature"] - swap.first_column)
    own, weight = trees.nodes[root + scratch.at[lane]]["slot"], trees.tree_weights[tree]
    for part in range(np.uint64(trees.values.shape[1])):
        before = trees.values[own, part]
        totals = changes[scratch.rows[lane], column, np.uint64(trees.tree_outputs[tree]) + part]
        for repeat in range(np.uint64(len(totals))):
            totals[repeat] += weight * (trees.values[trees.nodes[root + scratch.copies[repeat]]["slot"], part] - before)


@inline
def _reroute(
    trees: Ensemble, tree: int, swap: Swap, count: int, scratch: Scratch, changes: Floats, plain: bool
) -> None:
    for fork in range(_descend(trees, tree, swap, count, scratch, plain)):
        _descend_copies(trees, np.uint64(trees.starts[tree]), swap, fork, scratch, plain)
        _add_changes(trees, tree, swap, fork, scratch, changes)


@inline
def _add_leaves(trees: Ensemble, tree: int, count: int, scratch: Scratch, scores: Floats) -> None:
    root, output = np.uint64(trees.starts[tree]), np.uint64(trees.tree_outputs[tree])
    for lane in range(np.uint64(count)):
        slot = trees.nodes[root + scratch.at[lane]]["slot"]
        for part in range(np.uint64(trees.values.shape[1])):
            scores[scratch.rows[lane], output + part] += trees.tree_weights[tree] * trees.values[slot, part]


@helper
def _fill_lanes(swap: Swap, tree: int, row: int, scratch: Scratch) -> tuple[int, int]:
    """Put the next open rows at the root. Returns how many there are, and the row to go on from."""
    count = 0
    while row < swap.x.shape[1] and count < LANES:
        scratch.rows[count], scratch.at[count] = row, 0
        count += len(swap.is_open) == 0 or swap.is_open[tree, row] != 0
        row += 1
    return count, row


@kernel
def add_rerouted(
    trees: Ensemble, which: tuple[int, int], swap: Swap, scratch: Scratch, scores: Floats, changes: Floats
) -> None:
    """Add the trees in the range `which` to `scores[row, output]`, and what the stand-ins would add to those
    to `changes[row, column, output, repeat]`. The ensemble has no surrogates."""
    plain = is_plain(trees, swap.x, 0, len(scores))
    for value in swap.stand_ins.flat:
        plain &= not np.isnan(value)
    for tree in range(which[0], which[1]):
        row = 0
        while row < len(scores):
            count, row = _fill_lanes(swap, tree, row, scratch)
            if plain:  # a constant lets the compiler drop the general rule from this copy of the loops
                _reroute(trees, tree, swap, count, scratch, changes, True)
            else:
                _reroute(trees, tree, swap, count, scratch, changes, False)
            _add_leaves(trees, tree, count, scratch, scores)
