"""How an ensemble's scores change when one column at a time takes other values.

An altered copy of a row follows the row until a split on a feature of that column sends it the other way. Most copies
never stray, and those that do need routing only from there down.
"""

from typing import Any, NamedTuple

import numpy as np

from treecli.runtime.arrays import Bytes, Floats, Ints32
from treecli.runtime.jit import helper, inline, kernel
from treecli.trees.ensemble import Ensemble, split_value
from treecli.trees.predict import LANES, is_plain
from treecli.trees.primitives import child


class Slots(NamedTuple):
    """Where features are made of columns, each has a slot for every shuffled column that it depends on. Columns are
    counted from the first that is shuffled."""

    starts: np.ndarray  # [feature + 1]: its run of slots
    columns: np.ndarray  # [slot]
    table: Ints32  # [column, feature]: the slot, or -1


# Where the features are the columns, each that is shuffled has one slot, and no table is needed.
NO_SLOTS = Slots(np.empty(0, dtype=np.uint32), np.empty(0, dtype=np.uint32), np.empty((0, 0), dtype=np.int32))


class PermutedBlock(NamedTuple):
    """A block of rows, and the values that stand in for theirs when each of a stretch of columns is shuffled.
    A position in [row, column, repeat], flattened, names a copy."""

    x: Floats  # [feature, row]
    first_column: int
    columns: int
    slots: Slots
    stand_ins: Floats  # [row, slot, repeat]
    is_open: Bytes  # [tree, row]: which rows each tree predicts; empty if all do


class PathScratch(NamedTuple):
    """Nodes are counted from the tree's root."""

    rows: np.ndarray  # [lane]
    paths: np.ndarray  # [level, lane]: nodes
    strayed_in: Ints32  # [copy]: the last tree in which it left its row
    strays: np.ndarray  # the copies that leave their rows at one level


STRAY = np.dtype([(name, np.uint32) for name in ("copy", "lane", "column", "at")])
Stray = Any
# A tree, its node in the whole ensemble, the child that a row takes there, the row's lane, and a shuffled column.
Split = tuple[int, np.uint64, np.uint32, int, np.uint32]
Case = tuple[bool, bool]  # whether the splits are plain, and whether there are `Slots`
Sums = tuple[Floats, Floats]  # scores [row, output], and what the stand-ins would add to those [output, copy]


def make_scratch(trees: Ensemble, swap: PermutedBlock) -> PathScratch:
    (rows, _, repeats), most_slots = swap.stand_ins.shape, int(np.diff(swap.slots.starts).max(initial=1))
    return PathScratch(
        rows=np.empty(LANES, dtype=np.uint32),
        paths=np.zeros((trees.depths.max(initial=0) + 1, LANES), dtype=np.uint32),
        strayed_in=np.full(rows * swap.columns * repeats, -1, dtype=np.int32),
        strays=np.empty(LANES * most_slots * repeats + 1, dtype=STRAY),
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
def _list_strays(
    trees: Ensemble,
    split: Split,
    first: np.uint64,
    stand_ins: Floats,
    scratch: PathScratch,
    found: np.uint64,
    plain: bool,
) -> np.uint64:
    """List those of one row's copies for one column that first leave it here. Returns the new length of the list."""
    tree, index, own, lane, column = split
    for repeat in range(np.uint64(len(stand_ins))):
        stray, copy = scratch.strays[found], first + repeat
        at, last = _next_node(trees, index, stand_ins[repeat], plain), scratch.strayed_in[copy]
        stray["copy"], stray["lane"], stray["column"], stray["at"] = copy, lane, column, at
        scratch.strayed_in[copy] = tree if at != own else last
        found += np.uint64((at != own) & (last != tree))
    return found


@inline
def _find_strays(
    trees: Ensemble, tree: int, level: int, swap: PermutedBlock, count: int, scratch: PathScratch, case: Case
) -> int:
    """List the copies that first leave their rows at this level, and return how many there are."""
    root, found, (plain, staged) = np.uint64(trees.starts[tree]), np.uint64(0), case
    here, below = scratch.paths[level], scratch.paths[level + 1]
    columns = np.uint64(swap.columns if staged else swap.stand_ins.shape[1])
    repeats = np.uint64(swap.stand_ins.shape[2])
    for lane in range(np.uint64(count)):
        index, own, row = root + here[lane], below[lane], scratch.rows[lane]
        feature = trees.nodes[index]["feature"]
        place = np.uint64(feature - swap.first_column)  # wraps around for earlier columns
        if own == here[lane]:
            continue
        if staged:
            for slot in range(swap.slots.starts[feature], swap.slots.starts[feature + np.uint32(1)]):
                column = swap.slots.columns[slot]
                split, first = (tree, index, own, lane, column), (row * columns + column) * repeats
                found = _list_strays(trees, split, first, swap.stand_ins[row, slot], scratch, found, plain)
        elif place < columns:
            split, first = (tree, index, own, lane, feature), (row * columns + place) * repeats
            found = _list_strays(trees, split, first, swap.stand_ins[row, place], scratch, found, plain)
    return int(np.int64(found))


@inline
def _stray_value(swap: PermutedBlock, stray: Stray, row: np.uint32, feature: np.uint32, staged: bool) -> float:
    """Both candidates are read, so that choosing needs no branch."""
    own, copy, column = swap.x[feature, row], stray["copy"], stray["column"]
    if not staged:
        stand_in = swap.stand_ins.flat[copy]
        return stand_in if feature == column else own
    slot, (_, slots, repeats) = swap.slots.table[column, feature], swap.stand_ins.shape
    stand_in = swap.stand_ins.flat[np.uint64(copy + (row * (slots - swap.columns) + max(slot, 0) - column) * repeats)]
    return stand_in if slot >= 0 else own


@inline
def _descend_strays(
    trees: Ensemble, tree: int, steps: int, swap: PermutedBlock, count: int, scratch: PathScratch, case: Case
) -> None:
    root, (plain, staged) = np.uint64(trees.starts[tree]), case
    for _ in range(steps):
        has_moved = False
        for position in range(np.uint64(count)):
            stray = scratch.strays[position]
            at = stray["at"]
            value = _stray_value(swap, stray, scratch.rows[stray["lane"]], trees.nodes[root + at]["feature"], staged)
            stray["at"] = _next_node(trees, root + at, value, plain)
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
    trees: Ensemble, tree: int, swap: PermutedBlock, count: int, scratch: PathScratch, changes: Floats, case: Case
) -> None:
    _descend(trees, tree, swap, count, scratch, case[0])
    for level in range(trees.depths[tree]):
        strays = _find_strays(trees, tree, level, swap, count, scratch, case)
        _descend_strays(trees, tree, trees.depths[tree] - level - 1, swap, strays, scratch, case)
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


@inline
def _add_permuted(
    trees: Ensemble, which: tuple[int, int], swap: PermutedBlock, scratch: PathScratch, sums: Sums, staged: bool
) -> None:
    scores, changes = sums
    plain = is_plain(trees, swap.x, 0, len(scores))
    for value in swap.stand_ins.flat:
        plain &= not np.isnan(value)
    for tree in range(which[0], which[1]):
        row = 0
        while row < len(scores):
            count, row = _fill_lanes(swap, tree, row, scratch)
            if plain:  # a constant lets the compiler drop the general rule from this copy of the loops
                _follow_copies(trees, tree, swap, count, scratch, changes, (True, staged))
            else:
                _follow_copies(trees, tree, swap, count, scratch, changes, (False, staged))
            _add_leaves(trees, tree, count, scratch, scores)


@kernel
def add_permuted(
    trees: Ensemble, which: tuple[int, int], swap: PermutedBlock, scratch: PathScratch, sums: Sums
) -> None:
    """Add the trees in the range `which` to the sums. The ensemble has no surrogates, and its features are columns."""
    _add_permuted(trees, which, swap, scratch, sums, False)


@kernel
def add_permuted_features(
    trees: Ensemble, which: tuple[int, int], swap: PermutedBlock, scratch: PathScratch, sums: Sums
) -> None:
    """`add_permuted`, by the block's slots."""
    _add_permuted(trees, which, swap, scratch, sums, True)
