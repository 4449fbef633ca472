"""Proving an ensemble from a file safe, since kernels do not check their indices."""

import numpy as np

from treecli.runtime.arrays import Ints
from treecli.runtime.jit import inline, kernel
from treecli.runtime.records import require, require_finite, require_starts
from treecli.trees.ensemble import Ensemble, Node, measure_depths


@inline
def _split_is_sound(split: Node, level_counts: Ints, rank_count: int) -> bool:
    if split["feature"] >= len(level_counts) or np.isnan(split["threshold"]):
        return False
    levels = level_counts[split["feature"]]
    return levels > 0 and split["slot"] + levels <= rank_count if split["by_level"] else levels == 0


@kernel
def _nodes_are_sound(trees: Ensemble, level_counts: Ints) -> bool:
    for tree in range(len(trees.depths)):
        for index in range(trees.starts[tree + 1] - trees.starts[tree]):
            node = trees.nodes[trees.starts[tree] + index]
            if node["left"] != index:
                sound = _split_is_sound(node, level_counts, len(trees.level_ranks))
            else:
                stays = np.isnan(node["threshold"]) and not (node["missing_right"] or node["by_level"])
                sound = stays and node["feature"] == 0 and node["slot"] < len(trees.values)
            if not (sound and 0 <= node["cover"] < np.inf):
                return False
    for position in range(len(trees.surrogates)):
        if not _split_is_sound(trees.surrogates[position], level_counts, len(trees.level_ranks)):
            return False
    return True


def check_ensemble(trees: Ensemble, level_counts: Ints) -> None:
    """Raise ValueError unless every index in the ensemble stays within its array."""
    flat = (trees.nodes, trees.level_ranks, trees.surrogates, trees.surrogate_starts, trees.base)
    require(all(array.ndim == 1 for array in flat) and trees.values.ndim == 2, "the arrays' shapes")
    require_starts(trees.starts, len(trees.nodes), "the trees' sizes", least_size=1)
    count, width = len(trees.starts) - 1, trees.values.shape[1]
    require(np.isfinite(trees.values).all() and np.isfinite(trees.base).all(), "the leaves' values")
    require_finite(trees.tree_weights, (count,), "the trees' weights")
    outputs = trees.tree_outputs
    require(outputs.shape == (count,) and width >= 1, "the trees' outputs")
    require(((outputs >= 0) & (outputs <= len(trees.base) - width)).all(), "the trees' outputs")
    require(not trees.by_median or (count and width == len(trees.base) == 1), "the trees' outputs")
    depths = measure_depths(trees.nodes, trees.starts)
    require((depths >= 0).all() and np.array_equal(depths, trees.depths), "the nodes' children")
    require(_nodes_are_sound(trees, level_counts), "the nodes' splits")
    if len(trees.surrogates):
        require_starts(trees.surrogate_starts, len(trees.surrogates), "the surrogates")
        require(len(trees.surrogate_starts) == len(trees.nodes) + 1, "the surrogates")
        require(not np.diff(trees.surrogate_starts)[np.isnan(trees.nodes["threshold"])].any(), "the surrogates")
