"""A fitted CHAID tree, and what it can say of itself."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from treecli.data.schema import Column, Schema
from treecli.models.base import TreePredictor
from treecli.models.chaid.tree import Tree, as_ensemble, children_of
from treecli.models.outline import Branch, comparison, membership, node_table
from treecli.models.single_tree import require_same
from treecli.runtime.arrays import Floats
from treecli.trees.checks import require, require_finite


@dataclass(frozen=True, eq=False)
class ChaidTree(TreePredictor):
    tree: Tree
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
