"""The one format for trees, whichever family grew them, and the one rule that routes a row through it."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from treecli.runtime.arrays import Floats, Index, Ints, starts_of, stretches
from treecli.runtime.jit import helper, inline, kernel
from treecli.runtime.parallel import run_parallel
from treecli.runtime.records import stored

# A tree is a run of nodes, the root first and children after their parent. A row goes left when its value is
# below the threshold. A category's value is first looked up in the node's stretch of `level_ranks`: 0 and 1
# against a threshold of 0.5 spell out any subset, and nodes that cut one ordering of the levels share a
# stretch. A leaf is its own left child and has a NaN threshold, so a row that has arrived stays put.
NODE = np.dtype(
    [
        ("threshold", np.float64),
        ("feature", np.uint32),
        ("left", np.uint32),  # counted from the tree's root; the right child is the next node
        ("slot", np.uint32),  # a leaf's row of `values`, or where a category split's ranks start
        ("cover", np.float32),  # training weight that reached the node
        ("missing_right", np.bool_),
        ("by_level", np.bool_),
    ]
)
# Tried in turn where a node's own feature is missing.
SURROGATE = np.dtype(
    [
        ("threshold", np.float64),
        ("feature", np.uint32),
        ("slot", np.uint32),
        ("flipped", np.bool_),  # values below the threshold go right
        ("by_level", np.bool_),
    ]
)
AS_MISSING = -1  # the rank of a level that the split never saw

Nodes = Annotated[np.ndarray, NODE]
Surrogates = Annotated[np.ndarray, SURROGATE]
Ranks = Annotated[np.ndarray, np.dtype(np.int16)]
Node = Any  # one record of either kind


@stored(
    "ensemble",
    "nodes starts depths values level_ranks surrogates surrogate_starts tree_weights tree_outputs base by_median",
)
class Ensemble(NamedTuple):
    """Scores are `base` plus the weighted sum of the trees' leaves, or else the leaves' weighted median."""

    nodes: Nodes
    starts: Ints  # [tree + 1]: where each tree's nodes begin
    depths: Ints  # [tree]
    values: Floats  # [slot, width]: leaves may share a row
    level_ranks: Ranks
    surrogates: Surrogates
    surrogate_starts: Ints  # [node + 1], or empty if there are no surrogates
    tree_weights: Floats  # [tree]
    tree_outputs: Ints  # [tree]: the first of the `width` outputs that the tree adds to
    base: Floats  # [output]
    by_median: bool


@inline
def make_leaf(node: Node, index: int, slot: int) -> None:
    node["threshold"] = np.nan
    node["feature"] = 0
    node["left"] = index
    node["slot"] = slot
    node["missing_right"] = False
    node["by_level"] = False


@inline
def split_value(split: Node, level_ranks: Ranks, value: float) -> float:
    """What a node or surrogate compares with its threshold: NaN if the value counts as missing there."""
    if split["by_level"] and not np.isnan(value):
        rank = level_ranks[np.uint64(split["slot"]) + np.uint64(np.int64(value))]
        return np.nan if rank == AS_MISSING else rank * 1.0
    return value


@inline
def value_goes_right(node: Node, value: float) -> bool:
    """The rule for a `split_value`, short of surrogates."""
    return (value >= node["threshold"]) | (np.isnan(value) & node["missing_right"])


@inline
def goes_right(trees: Ensemble, index: Index, x: Floats, row: Index) -> bool:
    """Route row `row` of `x[column, row]` at node `index` of the whole ensemble."""
    node = trees.nodes[index]
    value = split_value(node, trees.level_ranks, x[node["feature"], row])
    if len(trees.surrogates) and np.isnan(value):
        for position in range(trees.surrogate_starts[index], trees.surrogate_starts[np.int64(index) + 1]):
            surrogate = trees.surrogates[position]
            stand_in = split_value(surrogate, trees.level_ranks, x[surrogate["feature"], row])
            if not np.isnan(stand_in):
                return (stand_in >= surrogate["threshold"]) != surrogate["flipped"]
    return value_goes_right(node, value)


@helper
def _depth(nodes: Nodes, levels: Ints) -> int:
    """A tree's depth, or -1 unless every node but the root has exactly one parent, which precedes it."""
    for index in range(len(nodes)):
        levels[index] = -1
    levels[0] = depth = 0
    for index in range(len(nodes)):
        left = np.int64(nodes[index]["left"])
        if levels[index] < 0:
            return -1
        if left != index:
            if left < index or left + 1 >= len(nodes) or max(levels[left], levels[left + 1]) >= 0:
                return -1
            levels[left] = levels[left + 1] = levels[index] + 1
            depth = max(depth, levels[left])
    return depth


@kernel
def _measure_depths(nodes: Nodes, starts: Ints, levels: Ints, depths: Ints) -> None:
    for tree in range(len(depths)):
        depths[tree] = _depth(nodes[starts[tree] : starts[tree + 1]], levels)


def measure_depths(nodes: Nodes, starts: Ints) -> Ints:
    depths = np.empty(len(starts) - 1, dtype=np.int64)
    _measure_depths(nodes, starts, np.empty(np.diff(starts).max(initial=0), dtype=np.int64), depths)
    return depths


def leaf_mask(nodes: Nodes) -> np.ndarray:
    return np.isnan(nodes["threshold"])


def make_ensemble(nodes: Nodes, starts: Ints, values: Floats, level_ranks: Ranks, base: Floats) -> Ensemble:
    """Trees that simply add up; `_replace` sets weights, outputs, surrogates or the median rule."""
    count = len(starts) - 1
    return Ensemble(
        nodes=nodes,
        starts=starts,
        depths=measure_depths(nodes, starts),
        values=values,
        level_ranks=level_ranks,
        surrogates=np.empty(0, dtype=SURROGATE),
        surrogate_starts=np.empty(0, dtype=np.int64),
        tree_weights=np.ones(count),
        tree_outputs=np.zeros(count, dtype=np.int64),
        base=base,
        by_median=False,
    )


def take_trees(trees: Ensemble, chosen: Ints) -> Ensemble:
    """Some of the trees, with the same base and tables. They may not have surrogates."""
    sizes = np.diff(trees.starts)[chosen]
    return trees._replace(
        nodes=trees.nodes.take(stretches(trees.starts[chosen], sizes)),
        starts=starts_of(sizes),
        depths=trees.depths[chosen],
        tree_weights=trees.tree_weights[chosen],
        tree_outputs=trees.tree_outputs[chosen],
    )


@kernel
def _copy_nodes(source: Nodes, target: Nodes, first_value: int, first_rank: int) -> None:
    for index in range(len(source)):
        target[index] = source[index]
        node = target[index]
        node["slot"] += first_rank if node["by_level"] else first_value * np.isnan(node["threshold"])


def concatenate(parts: list[Ensemble]) -> Ensemble:
    """All the parts' trees, with the first part's base. No part may have surrogates.

    Empties `parts` as it goes, so that a large forest is never in memory twice.
    """

    def joined(field: str) -> np.ndarray:
        return np.concatenate([getattr(part, field) for part in parts])

    sizes: Sequence[Any] = [[0], *(np.diff(part.starts) for part in parts)]
    starts = np.cumsum(np.concatenate(sizes))
    fields = ("depths", "values", "level_ranks", "tree_weights", "tree_outputs")
    arrays: dict[str, Any] = {field: joined(field) for field in fields}
    whole = parts[0]._replace(nodes=np.empty(starts[-1], dtype=NODE), starts=starts, **arrays)
    firsts = np.cumsum([(0, 0, 0), *((len(part.nodes), len(part.values), len(part.level_ranks)) for part in parts)], 0)
    waiting = dict(enumerate(part.nodes for part in parts))
    parts.clear()

    def copy(index: int) -> None:
        node, value, rank = firsts[index]
        _copy_nodes(waiting.pop(index), whole.nodes[node:], value, rank)

    run_parallel(copy, range(len(waiting)))
    return whole
