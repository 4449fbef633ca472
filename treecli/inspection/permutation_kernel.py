"""How an ensemble's scores change when one column at a time takes other values.

An altered copy of a row follows the row until a split on that column sends it the other way. Most copies never
stray, and those that do need routing only from there down.
"""

from typing import NamedTuple

import numpy as np

from treecli.runtime.arrays import Bytes, Floats, Ints32
from treecli.runtime.jit import helper, inline, kernel
from treecli.trees.ensemble import Ensemble, split_value
from treecli.trees.predict import LANES, is_plain
from treecli.trees.primitives import child


class PermutedBlock(NamedTuple):
    """A block of rows, and the values that stand in for those of a stretch of columns."""

    x: Floats  # [column, row]
    first_column: int
    stand_ins: Floats  # [row, column - first_column, repeat]; a position in it, flattened, names a copy
    is_open: Bytes  # [tree, row]: which rows each tree predicts; empty if all do


class PathScratch(NamedTuple):
    """Nodes are counted from the tree's root."""

    rows: np.ndarray  # [lane]
    paths: np.ndarray  # [level, lane]: nodes
    strayed_in: Ints32  # [copy]: the last tree in which it left its row
    strays: np.ndarray  # the copies that leave their rows at one level


STRAY = np.dtype([(name, np.uint32) for name in ("copy", "lane", "column", "at")])


def make_scratch(trees: Ensemble, swap: PermutedBlock) -> PathScratch:
    return PathScratch(
        rows=np.empty(LANES, dtype=np.uint32),
        paths=np.zeros((trees.depths.max(initial=0) + 1, LANES), dtype=np.uint32),
        strayed_in=np.full(swap.stand_ins.size, -1, dtype=np.int32),
        strays=np.empty(LANES * swap.stand_ins.shape[2] + 1, dtype=STRAY),
    )


@inline
def _next_node(trees: Ensemble, index: np.uint64, value: float, plain: bool) -> np.uint32:
    node = trees.nodes[index]
    return child(node, value if plain else split_value(node, trees.level_ranks, value), plain)


@inline
def _descend(trees: Ensemble, tree: int, swap: PermutedBlock, count: int, scratch: PathScratch, plain: bool) -> None:
    root = np.uint64(trees.starts[tree])
    for level in range(np.uint64(trees.depths[tree])):
        here, below = scratch.paths[level], scratch.paths[level + np.uint64(1)]
        for lane in range(np.uint64(count)):
            value = swap.x[trees.nodes[root + here[lane]]["feature"], scratch.rows[lane]]
            below[lane] = _next_node(trees, root + here[lane], value, plain)


@inline
def _find_strays(
    trees: Ensemble, tree: int, level: int, swap: PermutedBlock, count: int, scratch: PathScratch, plain: bool
) -> int:
    """List the copies that first leave their rows at this level, and return how many there are."""
    root, found = np.uint64(trees.starts[tree]), np.uint64(0)
    here, below, stand_ins = scratch.paths[level], scratch.paths[level + 1], swap.stand_ins.flat
    columns, repeats = np.uint64(swap.stand_ins.shape[1]), np.uint64(swap.stand_ins.shape[2])
    for lane in range(np.uint64(count)):
        index, own = root + here[lane], below[lane]
        column = trees.nodes[index]["feature"]
        place = np.uint64(column - swap.first_column)  # wraps around for earlier columns
        if own == here[lane] or place >= columns:
            continue
        first = (scratch.rows[lane] * columns + place) * repeats
        for copy in range(first, first + repeats):
            stray, at, last = (
                scratch.strays[found],
                _next_node(trees, index, stand_ins[copy], plain),
                scratch.strayed_in[copy],
            )
            stray["copy"], stray["lane"], stray["column"], stray["at"] = copy, lane, column, at
            scratch.strayed_in[copy] = tree if at != own else last
            found += np.uint64((at != own) & (last != tree))
    return int(np.int64(found))


@inline
def _descend_strays(
    trees: Ensemble, tree: int, steps: int, swap: PermutedBlock, count: int, scratch: PathScratch, plain: bool
) -> None:
    root, stand_ins = np.uint64(trees.starts[tree]), swap.stand_ins.flat
    for _ in range(steps):
        has_moved = False
        for position in range(np.uint64(count)):
            stray = scratch.strays[position]
            at = stray["at"]
            feature = trees.nodes[root + at]["feature"]
            own, stand_in = swap.x[feature, scratch.rows[stray["lane"]]], stand_ins[stray["copy"]]
            stray["at"] = _next_node(trees, root + at, stand_in if feature == stray["column"] else own, plain)
            has_moved |= stray["at"] != at
        if not has_moved:
            break


@inline
def _add_changes(trees: Ensemble, tree: int, count: int, scratch: PathScratch, changes: Floats) -> None:
    root, leaves = np.uint64(trees.starts[tree]), scratch.paths[trees.depths[tree]]
    weight, output = trees.tree_weights[tree], np.uint64(trees.tree_outputs[tree])
    for part in range(np.uint64(trees.values.shape[1])):
        values, totals = trees.values[:, part], changes[output + part]
        for position in range(np.uint64(count)):
            stray = scratch.strays[position]
            before, after = trees.nodes[root + leaves[stray["lane"]]], trees.nodes[root + stray["at"]]
            totals[stray["copy"]] += weight * (values[after["slot"]] - values[before["slot"]])


@inline
def _follow_copies(
    trees: Ensemble, tree: int, swap: PermutedBlock, count: int, scratch: PathScratch, changes: Floats, plain: bool
) -> None:
    _descend(trees, tree, swap, count, scratch, plain)
    for level in range(trees.depths[tree]):
        strays = _find_strays(trees, tree, level, swap, count, scratch, plain)
        _descend_strays(trees, tree, trees.depths[tree] - level - 1, swap, strays, scratch, plain)
        _add_changes(trees, tree, strays, scratch, changes)


@inline
def _add_leaves(trees: Ensemble, tree: int, count: int, scratch: PathScratch, scores: Floats) -> None:
    root, output = np.uint64(trees.starts[tree]), np.uint64(trees.tree_outputs[tree])
    for lane in range(np.uint64(count)):
        slot = trees.nodes[root + scratch.paths[trees.depths[tree], lane]]["slot"]
        for part in range(np.uint64(trees.values.shape[1])):
            scores[scratch.rows[lane], output + part] += trees.tree_weights[tree] * trees.values[slot, part]


@helper
def _fill_lanes(swap: PermutedBlock, tree: int, row: int, scratch: PathScratch) -> tuple[int, int]:
    """Give the next open rows a lane each. Returns how many there are, and the row to go on from."""
    count = 0
    while row < swap.x.shape[1] and count < LANES:
        scratch.rows[count] = row
        count += len(swap.is_open) == 0 or swap.is_open[tree, row] != 0
        row += 1
    return count, row


@kernel
def add_permuted(
    trees: Ensemble, which: tuple[int, int], swap: PermutedBlock, scratch: PathScratch, scores: Floats, changes: Floats
) -> None:
    """Add the trees in the range `which` to `scores[row, output]`, and what the stand-ins would add to those
    to `changes[output, copy]`. The ensemble has no surrogates."""
    plain = is_plain(trees, swap.x, 0, len(scores))
    for value in swap.stand_ins.flat:
        plain &= not np.isnan(value)
    for tree in range(which[0], which[1]):
        row = 0
        while row < len(scores):
            count, row = _fill_lanes(swap, tree, row, scratch)
            if plain:  # a constant lets the compiler drop the general rule from this copy of the loops
                _follow_copies(trees, tree, swap, count, scratch, changes, True)
            else:
                _follow_copies(trees, tree, swap, count, scratch, changes, False)
            _add_leaves(trees, tree, count, scratch, scores)
