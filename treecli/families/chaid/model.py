"""A fitted CHAID tree, and what it can say of itself."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd

from treecli.data.schema import Column, Schema
from treecli.families.single_tree import require_same
from treecli.model.abilities import TreePredictor
from treecli.model.outline import Branch, comparison, membership, node_table
from treecli.runtime.arrays import Floats
from treecli.runtime.records import require, require_finite, stored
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


@stored("chaid_tree", "nodes values ranks")
class MultiwayTree(NamedTuple):
    nodes: MultiwayNodes  # level by level
    values: Floats  # [node, output]
    ranks: Ranks


def children_of(tree: MultiwayTree, index: int) -> range:
    first = int(tree.nodes["first_child"][index])
    return range(first, first + int(tree.nodes["children"][index]))


def as_ensemble(tree: MultiwayTree) -> Ensemble:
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


@stored("chaid", "link trees tree column_count")
@dataclass(frozen=True, eq=False)
class ChaidTree(TreePredictor):
    tree: MultiwayTree
    column_count: int

    def check(self, schema: Schema) -> None:
        super().check(schema)
        nodes = self.tree.nodes
        require(nodes.ndim == self.tree.ranks.ndim == 1 and self.column_count == len(schema.columns), "the columns")
        require_finite(self.tree.values, (len(nodes), len(self.trees.base)), "the nodes' values")
        counts = nodes["children"]
        require(((counts == 0) | ((counts > 1) & (counts < len(nodes)))).all(), "the nodes' children")
        require(counts.sum() == len(nodes) - 1, "the nodes' children")
        require((nodes["first_child"] == (counts > 0) * (1 + np.cumsum(counts) - counts)).all(), "the nodes' children")
        require(((nodes["feature"] >= 0) & (nodes["feature"] < self.column_count)).all(), "the nodes' splits")
        require_same(self.trees, as_ensemble(self.tree))

    @np.errstate(invalid="ignore")  # squared errors may be beyond a double's range
    def importances(self) -> dict[str, Floats]:
        """The fall in squared error, or in Gini's impurity, at each column's splits."""
        nodes = self.tree.nodes
        parents = np.repeat(np.arange(len(nodes)), nodes["children"])
        falls = (nodes["impurity"] - np.bincount(parents, nodes["impurity"][1:], len(nodes))) * (nodes["children"] > 0)
        return {"impurity": np.bincount(nodes["feature"], falls, self.column_count).astype(np.float64)}

    def summary(self, schema: Schema) -> dict[str, str | int | float]:
        return {"leaves": len(self.trees.values), "depth": max(branch.depth for branch in self.outline(schema))}

    def tables(self, schema: Schema) -> dict[str, pd.DataFrame]:
        inner = np.flatnonzero(self.tree.nodes["children"])
        nodes = self.tree.nodes[inner]
        splits = {
            "node": inner + 1,
            "feature": [schema.columns[column].name for column in nodes["feature"]],
            "branches": nodes["children"],
            "n": nodes["rows"],
            "missing": [
                self.tree.nodes["missing_rows"][children_of(self.tree, index)].sum() for index in inner.tolist()
            ],
            "chi_square" if schema.class_count else "f": nodes["statistic"],
            "df": nodes["freedom"].astype(np.int64),
            "p_value": np.exp(nodes["log_p"]),
            "adjusted_p": np.exp(np.minimum(nodes["log_adjusted"], 0)),
            "log10_adjusted_p": np.minimum(nodes["log_adjusted"], 0) / math.log(10),
        }
        return {"nodes": node_table(self.outline(schema), schema), "splits": pd.DataFrame(splits)}

    def _condition(self, parent: int, index: int, column: Column) -> str:
        nodes, siblings = self.tree.nodes, children_of(self.tree, parent)
        if nodes["by_level"][parent]:
            ranks = self.tree.ranks[nodes["slot"][parent] :][: len(column.levels)]
            codes = np.flatnonzero(ranks == index - siblings.start)
            words = membership(column, codes) if len(codes) else ""
        elif nodes["upper"][index] == -np.inf:
            words = ""
        else:
            lower = float(nodes["upper"][index - 1]) if index > siblings.start else -np.inf
            limits = [comparison(column, lower, below=False)] if lower > -np.inf else []
            limits += [comparison(column, float(nodes["upper"][index]), below=True)] if index < siblings[-1] else []
            words = " and ".join(limits) or "is not missing"
        if nodes["missing_rows"][index]:
            return f"{words} or missing" if words else "is missing"
        return words

    def outline(self, schema: Schema) -> list[Branch]:
        branches, waiting = [], [(0, -1, 0)]
        while waiting:
            index, parent, depth = waiting.pop()
            node, way_in = self.tree.nodes[index], ("", "", False)
            if index:
                column = schema.columns[self.tree.nodes["feature"][parent]]
                way_in = (column.name, self._condition(parent, index, column), bool(node["takes_missing"]))
            sizes = (int(node["rows"]), float(node["weight"]), float(node["deviance"]))
            value, is_leaf = self.tree.values[index], not node["children"]
            branches.append(Branch(index + 1, parent + 1 or None, depth, *way_in, *sizes, value, is_leaf))
            waiting += [(child, index, depth + 1) for child in reversed(children_of(self.tree, index))]
        return branches
