"""What an ensemble expects from one feature alone, the others being averaged out by the nodes' covers.

That is a sum over the feature's splits. Each moves the rows that may reach it from its own mean to a child's, and
they reach it by the covers of the splits above on other features, and by their values at those on the same one.
"""

from typing import NamedTuple

import numpy as np

from treecli.inspection.shap.tree_shap import right_part
from treecli.runtime.arrays import Bools, Floats, Ints
from treecli.runtime.jit import helper, kernel
from treecli.trees.ensemble import AS_MISSING, Ensemble, Ranks, leaf_mask

MOST_RANKS = 1 << 15
SPLIT = np.dtype(
    [
        ("feature", np.int64),
        ("ranks", np.int64),  # where its table of ranks starts; -1 for a number
        ("output", np.int64),  # the first that its tree adds to
        ("low", np.float64),  # values or ranks from here…
        ("high", np.float64),  # …to below here may reach it
        ("threshold", np.float64),
        ("blank_side", np.int64),  # where a missing value goes: 0 or 1, or -1 if it cannot come here
    ]
)


class MainEffect(NamedTuple):
    cuts: Floats | None  # rising; None for a category
    heights: Floats  # [cell, output]: between the cuts or of the levels, and last of a missing value

    def at(self, values: Floats) -> Floats:
        """[*values, output]"""
        cells = values if self.cuts is None else self.cuts.searchsorted(values, side="right")
        return self.heights[np.where(np.isnan(values), -1, cells).astype(np.int64)]


class TreeScratch(NamedTuple):
    parents: Ints  # [node]
    means: Floats  # [node, width]


@helper
def _fill_means(trees: Ensemble, tree: int, scratch: TreeScratch) -> None:
    root, (parents, means) = trees.starts[tree], scratch
    for index in range(trees.starts[tree + 1] - root - 1, -1, -1):
        node = trees.nodes[root + index]
        left = np.int64(node["left"])
        if left == index:
            for part in range(means.shape[1]):
                means[index, part] = trees.tree_weights[tree] * trees.values[node["slot"], part]
            continue
        parents[left] = parents[left + 1] = index
        right = right_part(trees, root + left)
        for part in range(means.shape[1]):
            means[index, part] = (1 - right) * means[left, part] + right * means[left + 1, part]


@helper
def _describe(trees: Ensemble, root: int, index: int, parents: Ints, splits: np.ndarray, place: int) -> float:
    """Fill in a split from the path above it, and return its reach. A split above that ranks the same levels in
    another way counts as one on another feature."""
    node, split, reach = trees.nodes[root + index], splits[place], 1.0
    split["feature"], split["threshold"] = node["feature"], node["threshold"]
    split["ranks"] = np.int64(node["slot"]) if node["by_level"] else -1
    split["low"], split["high"], split["blank_side"] = -np.inf, np.inf, np.int64(node["missing_right"])
    while index:
        above = trees.nodes[root + parents[index]]
        is_right, index = index != above["left"], parents[index]
        if above["feature"] != node["feature"] or (node["by_level"] and above["slot"] != node["slot"]):
            right = right_part(trees, root + above["left"])
            reach *= right if is_right else 1 - right
            continue
        if is_right:
            split["low"] = max(split["low"], above["threshold"])
        else:
            split["high"] = min(split["high"], above["threshold"])
        if above["missing_right"] != is_right:
            split["blank_side"] = -1
    return reach


@kernel
def list_splits(trees: Ensemble, is_wanted: Bools, scratch: TreeScratch, splits: np.ndarray, moves: Floats) -> None:
    """Describe the splits on the wanted features, and what each adds on either side in `moves[split, side, width]`."""
    place = 0
    for tree in range(len(trees.depths)):
        root = trees.starts[tree]
        _fill_means(trees, tree, scratch)
        for index in range(trees.starts[tree + 1] - root):
            left = np.int64(trees.nodes[root + index]["left"])
            if left == index or not is_wanted[trees.nodes[root + index]["feature"]]:
                continue
            reach = _describe(trees, root, index, scratch.parents, splits, place)
            splits[place]["output"] = trees.tree_outputs[tree]
            for side in range(2):
                for part in range(moves.shape[2]):
                    moves[place, side, part] = reach * (scratch.means[left + side, part] - scratch.means[index, part])
            place += 1


@helper
def _fill_heights(splits: np.ndarray, moves: Floats, heights: Floats) -> None:
    """`heights[cell, output]`, as in `MainEffect`, for splits whose limits and thresholds are counted in cells."""
    cells, outputs = len(heights) - 1, heights.shape[1]
    for cell in range(cells + 1):
        for output in range(outputs):
            heights[cell, output] = 0
    for place in range(len(splits)):
        split = splits[place]
        low = min(max(np.ceil(split["low"]), 0.0), cells)
        high = min(max(np.ceil(split["high"]), low), cells)
        middle = min(max(np.ceil(split["threshold"]), low), high)
        for part in range(moves.shape[2]):
            left, right, output = moves[place, 0, part], moves[place, 1, part], split["output"] + part
            for start, step in ((low, left), (middle, right - left), (high, -right)):
                heights[int(start), output] += step * (start < cells)
            if split["blank_side"] >= 0:
                heights[cells, output] += moves[place, split["blank_side"], part]
    for cell in range(1, cells):
        for output in range(outputs):
            heights[cell, output] += heights[cell - 1, output]


@kernel
def fill_heights(splits: np.ndarray, moves: Floats, heights: Floats) -> None:
    _fill_heights(splits, moves, heights)


@kernel
def add_levels(level_ranks: Ranks, splits: np.ndarray, moves: Floats, by_rank: Floats, heights: Floats) -> None:
    """Add a category's splits, in which those of one table of ranks are together. `by_rank` is scratch for any rank."""
    first, levels = 0, len(heights) - 1
    while first < len(splits):
        start, stop, cells = splits[first]["ranks"], first + 1, 0
        while stop < len(splits) and splits[stop]["ranks"] == start:
            stop += 1
        for level in range(levels):
            cells = max(cells, level_ranks[start + level] + 1)
        _fill_heights(splits[first:stop], moves[first:stop], by_rank[: cells + 1])
        for level in range(levels + 1):
            rank = level_ranks[start + level] if level < levels else AS_MISSING
            for output in range(heights.shape[1]):
                heights[level, output] += by_rank[cells if rank < 0 else rank, output]
        first = stop


def _of_number(splits: np.ndarray, moves: Floats, outputs: int) -> MainEffect:
    cuts = np.unique(splits["threshold"])
    for name in ("low", "threshold", "high"):
        splits[name] = np.where(np.isfinite(splits[name]), cuts.searchsorted(splits[name]) + 1, splits[name])
    fill_heights(splits, moves, heights := np.empty((len(cuts) + 2, outputs)))
    return MainEffect(cuts, heights)


def _of_category(trees: Ensemble, splits: np.ndarray, moves: Floats, levels: int) -> MainEffect:
    heights, by_rank = np.zeros((levels + 1, len(trees.base))), np.empty((MOST_RANKS + 1, len(trees.base)))
    add_levels(trees.level_ranks, splits, moves, by_rank, heights)
    return MainEffect(None, heights)


def main_effects(trees: Ensemble, is_wanted: Bools, level_counts: Ints) -> dict[int, MainEffect]:
    """Of the wanted features that the trees split on. Each is 0 on average over the training weight."""
    count = np.count_nonzero(is_wanted[trees.nodes["feature"]] & ~leaf_mask(trees.nodes))
    nodes, width = np.diff(trees.starts).max(initial=1), trees.values.shape[1]
    splits, moves = np.empty(count, dtype=SPLIT), np.empty((count, 2, width))
    list_splits(trees, is_wanted, TreeScratch(np.empty(nodes, dtype=np.int64), np.empty((nodes, width))), splits, moves)
    if trees.by_median:  # their mean stands in for it
        moves /= trees.tree_weights.sum()
    order = np.lexsort((splits["ranks"], splits["feature"]))
    features, starts = np.unique(splits["feature"][order], return_index=True)
    return {
        feature: _of_category(trees, splits[own], moves[own], level_counts[feature])
        if level_counts[feature]
        else _of_number(splits[own], moves[own], len(trees.base))
        for feature, own in zip(features.tolist(), np.split(order, starts[1:]), strict=False)
    }
