"""A large ensemble for DuckDB: the nodes as lists, and one expression for each level of a block of trees.

DuckDB spends about 0.2 ms and 20 kB on planning each WHEN, which a default gbm has by the hundred thousand.
"""

import numpy as np

from treecli.data.schema import Schema
from treecli.output.export.sql_text import chain
from treecli.trees.ensemble import AS_MISSING, Ensemble, leaf_mask

LEAST_NODES = 10_000
DEEPEST = 100
TREES_PER_BLOCK = 500


def suits_lists(trees: Ensemble) -> bool:
    return len(trees.nodes) >= LEAST_NODES and not len(trees.surrogates) and trees.depths.max() <= DEEPEST


def _listed(values: np.ndarray, kind: str = "INTEGER") -> str:
    """As text, which is one token to parse."""
    return f"CAST('[{','.join(map(str, values.tolist()))}]' AS {kind}[])".replace("nan", "NULL")


class _Block:
    """A row's state in a tree is the number of its split among those of the level, or minus that of its leaf."""

    def __init__(self, trees: Ensemble, schema: Schema, part: int) -> None:
        self.trees, self.level_counts, self.part = trees, schema.level_counts, part
        self.values = np.empty(0)

    def _states(self, tree: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The states for these nodes of these trees, and which of them are splits."""
        nodes = self.trees.nodes[self.trees.starts[tree] + at]
        is_leaf = leaf_mask(nodes)
        states = np.where(is_leaf, -len(self.values) - np.cumsum(is_leaf), np.cumsum(~is_leaf))
        values = self.trees.tree_weights[tree[is_leaf]] * self.trees.values[nodes["slot"][is_leaf], self.part]
        self.values = np.append(self.values, values)
        return states, ~is_leaf

    def _value(self, splits: np.ndarray) -> str:
        value = f"cells[{_listed(splits['feature'] + 1)}[n]]"
        if not splits["by_level"].any():
            return value
        starts, ranks, stretches = {}, list[int](), splits[["feature", "slot", "by_level"]].tolist()
        for feature, slot, _ in dict.fromkeys(stretch for stretch in stretches if stretch[2]):
            starts[feature, slot] = len(ranks)
            ranks += self.trees.level_ranks[slot : slot + self.level_counts[feature]].tolist()
        start = _listed(np.array([starts.get(stretch[:2], np.nan) for stretch in stretches], dtype=object)) + "[n]"
        table = _listed(np.where(np.equal(ranks, AS_MISSING), np.nan, np.array(ranks, dtype=object)))
        return f"CASE WHEN {start} IS NULL THEN {value} ELSE {table}[{start} + CAST({value} AS INTEGER)] END"

    def total(self, tree: np.ndarray) -> str:
        at = np.zeros_like(tree)
        states, is_split = self._states(tree, at)
        walk = _listed(states)
        while is_split.any():
            splits = self.trees.nodes[self.trees.starts[tree[is_split]] + at[is_split]]
            tree, at = tree[is_split].repeat(2), (splits["left"][:, None] + np.arange(2)).ravel()
            states, is_split = self._states(tree, at)
            above = f"CAST({self._value(splits)} >= {_listed(splits['threshold'], 'DOUBLE')}[n] AS INTEGER)"
            right = f"coalesce({above}, {_listed(splits['missing_right'] * 1)}[n])"
            walk = f"[CASE WHEN n < 0 THEN n ELSE {_listed(states)}[2 * n - 1 + {right}] END FOR n IN {walk}]"
        return f"list_aggregate([{_listed(self.values, 'DOUBLE')}[-n] FOR n IN {walk}], 'sum')"


def walked_sum(trees: Ensemble, schema: Schema, output: int) -> str:
    """What the trees add to one score, on one line."""
    totals = []
    for part in range(trees.values.shape[1]):
        own = np.flatnonzero(trees.tree_outputs + part == output)
        own = own[np.argsort(trees.depths[own], kind="stable")]
        for start in range(0, len(own), TREES_PER_BLOCK):
            totals.append(_Block(trees, schema, part).total(own[start : start + TREES_PER_BLOCK]))
    used = set(np.unique(trees.nodes["feature"][~leaf_mask(trees.nodes)]).tolist())
    cells = ", ".join(f"x{index}" if index in used else "NULL" for index in range(len(schema.columns)))
    return f"[{chain(' + ', totals or ['0'])} FOR cells IN [CAST([{cells}] AS DOUBLE[])]][1]"


def either(for_sqlite: str, for_duckdb: str) -> str:
    """Comments nest in DuckDB and not in SQLite, so each sees only its own expression."""
    return f"/* /* SQLite reads the CASEs, and DuckDB the lists after them. */ {for_sqlite}\n    -- */ {for_duckdb}\n"
