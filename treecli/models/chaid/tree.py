"""A tree of multiway splits as a model keeps it, and its form as an ensemble."""

from typing import Annotated, NamedTuple

import numpy as np

from treecli.runtime.arrays import Floats
from treecli.trees.ensemble import NODE, Ensemble, Ranks, make_ensemble

MULTIWAY_NODE = np.dtype(
    [
        *((name, np.int64) for name in ("first_child", "children", "feature", "slot", "rows", "missing_rows")),
        *((name, np.float64) for name in ("weight", "deviance", "impurity")),
        *((name, np.float64) for name in ("statistic", "freedom", "log_p", "log_adjusted")),  # of its split
        ("upper", np.float64),  # the threshold between it and its next sibling; -inf if it is for missing values only
        ("by_level", np.bool_),  # its split compares a level's rank, which is the place of its child
        ("takes_missing", np.bool_),
    ]
)
MultiwayNodes = Annotated[np.ndarray, MULTIWAY_NODE]


class Tree(NamedTuple):
    nodes: MultiwayNodes  # level by level
    values: Floats  # [node, output]
    ranks: Ranks


def children_of(tree: Tree, index: int) -> range:
    first = int(tree.nodes["first_child"][index])
    return range(first, first + int(tree.nodes["children"][index]))


def as_ensemble(tree: Tree) -> Ensemble:
    """A multiway split becomes a chain of binary ones, each of which lets one child off to its left."""
    is_leaf = tree.nodes["children"] == 0
    nodes, slots = np.zeros(2 * is_leaf.sum() - 1, dtype=NODE), np.cumsum(is_leaf) - 1
    covers = np.minimum(tree.nodes["weight"], np.finfo(np.float32).max / len(is_leaf))
    places, used = {0: 0}, 1
    for index, node in enumerate(tree.nodes):
        place, children = places[index], children_of(tree, index)
        for child in children[:-1]:
            later = tree.nodes["takes_missing"][child + 1 : children.stop].any()
            split = (tree.nodes["upper"][child], node["feature"], used, node["slot"])
            nodes[place] = (*split, covers[child : children.stop].sum(), later, node["by_level"])
            places[child], place, used = used, used + 1, used + 2
        if children:
            places[children[-1]] = place
        else:
            nodes[place] = (np.nan, 0, place, slots[index], covers[index], False, False)
    return make_ensemble(nodes, np.array([0, used]), tree.values[is_leaf], tree.ranks, np.zeros(tree.values.shape[1]))
