"""Trees in SQL, over encoded columns `x0`, `x1`, …: as CASE expressions, or as lists that DuckDB walks.

DuckDB spends about 0.2 ms and 20 kB on planning each WHEN, which a default gbm has by the hundred thousand.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from treecli.data.schema import Schema
from treecli.output.export.formula import split_features
from treecli.output.export.sql_dialects import Dialect, Layer, chain
from treecli.output.export.sql_lookups import table_entry
from treecli.trees.ensemble import AS_MISSING, Ensemble, leaf_mask

DEEPEST_CASE = 6  # SQLite's parser has a small stack, which the query around a tree needs too
MANY_LEVELS = 24
MANY_USES = 8
RANK_DIGITS = 3  # what a level's rank mostly takes, against one digit in each split
SPLIT_FIELDS = ["feature", "threshold", "by_level", "slot"]
LEAST_NODES = 10_000
DEEPEST_WALK = 100
TREES_PER_BLOCK = 500


class Split(NamedTuple):
    feature: int
    threshold: float
    by_level: bool
    slot: int


def with_rank_columns(trees: Ensemble, schema: Schema, most: int) -> tuple[Ensemble, Layer]:
    """Where several splits cut one ordering of many levels, a row's place in it is looked up once, as a further value
    that they read instead. Orderings that would otherwise take the most text go first."""
    counts, at = schema.level_counts, np.flatnonzero(trees.nodes["by_level"])
    at = at[counts[trees.nodes["feature"][at]] > MANY_LEVELS]
    pairs = np.column_stack([trees.nodes["feature"][at], trees.nodes["slot"][at]])
    stretches, which, uses = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    order = np.argsort(-uses * counts[stretches[:, 0]], kind="stable")
    shared = order[uses[order] > RANK_DIGITS][:most]
    if not len(shared):
        return trees, {}
    values, columns = np.full(len(stretches), -1), {}
    for value, stretch in enumerate(shared, len(counts)):
        (feature, slot), values[stretch] = stretches[stretch], value
        rank = table_entry(f"x{feature}", trees.level_ranks[slot : slot + counts[feature]])
        columns[f"x{value}"] = f"NULLIF({rank}, {AS_MISSING})"
    nodes, moved = trees.nodes.copy(), values[which.ravel()]
    nodes["feature"][at[moved >= 0]], nodes["by_level"][at[moved >= 0]] = moved[moved >= 0], False
    return trees._replace(nodes=nodes), columns


class Conditions:
    """The splits of an ensemble as SQL. A set of levels is a string with a digit for each level, since DuckDB
    turns every long IN list into a join."""

    def __init__(self, trees: Ensemble, schema: Schema, dialect: Dialect) -> None:
        self.trees, self.level_counts, self.dialect = trees, schema.level_counts, dialect
        self._test = cache(self._write_test)
        self._named: dict[str, str] = {}

    def name_commonest(self, most: int) -> dict[str, str]:
        """Columns for the conditions that are met again and again, which from now on go by those names."""
        splits = np.flatnonzero(~leaf_mask(self.trees.nodes)).tolist()
        uses = Counter(self._written(index, True) for index in splits).most_common(most)
        self._named = {condition: f"c{index}" for index, (condition, count) in enumerate(uses) if count > MANY_USES}
        return {column: f"coalesce({condition}, FALSE)" for condition, column in self._named.items()}

    def _ranks(self, feature: int, slot: int) -> np.ndarray:
        return self.trees.level_ranks[slot : slot + self.level_counts[feature]]

    def _write_test(self, split: Split, above: bool) -> str:
        """Whether the value is on that side of the threshold; NULL if it counts as missing."""
        if not split.by_level:
            return f"x{split.feature} {'>=' if above else '<'} {self.dialect.exact_number(split.threshold)}"
        ranks = self._ranks(split.feature, split.slot)
        digits = "".join(np.where(ranks == AS_MISSING, "?", np.where(ranks >= split.threshold, "1", "0")).tolist())
        digit = f"substr('{digits}', x{split.feature}, 1)"
        return (f"NULLIF({digit}, '?')" if "?" in digits else digit) + f" = '{above:d}'"

    def goes(self, index: int, right: bool) -> str:
        """True if a row at this node of the ensemble goes that way; otherwise false or NULL."""
        if column := self._named.get(condition := self._written(index, True)):
            return column if right else f"NOT {column}"
        return condition if right else self._written(index, False)

    def _written(self, index: int, right: bool) -> str:
        trees = self.trees
        threshold, feature, _, slot, _, missing_right, by_level = trees.nodes[index].item()
        tests = [self._test(Split(feature, threshold, by_level, slot * by_level), right)]
        if len(trees.surrogates):
            for each in trees.surrogates[trees.surrogate_starts[index] : trees.surrogate_starts[index + 1]]:
                tests.append(self._test(Split(*each[SPLIT_FIELDS].item()), right != bool(each["flipped"])))
        if missing_right == right:
            tests.append("TRUE")
        return f"coalesce({', '.join(tests)})" if len(tests) > 1 else tests[0]


class Tree:
    """One output of one tree.

    A split's simpler side is nested and the other continues the same list of WHENs, so that even a long chain
    of splits stays shallow. Below the deepest CASE, each WHEN spells out its path.
    """

    def __init__(self, conditions: Conditions, tree: int, part: int, weight: float) -> None:
        trees = conditions.trees
        self.conditions, self.root = conditions, int(trees.starts[tree])
        nodes = trees.nodes[self.root : trees.starts[tree + 1]]
        is_leaf = leaf_mask(nodes)
        self.lefts: list[int] = nodes["left"].tolist()
        self.values: list[float] = (weight * trees.values[nodes["slot"] * is_leaf, part]).tolist()
        self.nesting = [0] * len(nodes)  # the CASEs needed below each node: none if all its leaves agree
        for index in np.flatnonzero(~is_leaf)[::-1].tolist():
            left = self.lefts[index]
            least, most = sorted(self.nesting[left : left + 2])
            self.values[index] = self.values[left]
            if most or self.values[left] != self.values[left + 1]:
                self.nesting[index] = max(least + 1, most)

    def expression(self, node: int = 0, depth: int = 1) -> str:
        if not self.nesting[node]:
            return self.conditions.dialect.number(self.values[node])
        return f"CASE {' '.join(self._cases(node, depth, []))} END"

    def _cases(self, node: int, depth: int, path: list[str]) -> Iterator[str]:
        while self.nesting[node]:
            left = self.lefts[node]
            right = self.nesting[left + 1] <= self.nesting[left]
            condition = self.conditions.goes(self.root + node, right)
            if depth < DEEPEST_CASE:
                yield f"WHEN {condition} THEN {self.expression(left + right, depth + 1)}"
            else:
                yield from self._cases(left + right, depth, [*path, condition])
            node = left + (not right)
        yield (f"WHEN {' AND '.join(path)} THEN " if path else "ELSE ") + self.conditions.dialect.number(
            self.values[node]
        )


def is_large(trees: Ensemble) -> bool:
    return len(trees.nodes) >= LEAST_NODES


def suits_lists(trees: Ensemble, dialect: Dialect) -> bool:
    is_plain_sum = not trees.by_median and not len(trees.surrogates)
    return dialect.has_lists and is_large(trees) and is_plain_sum and trees.depths.max() <= DEEPEST_WALK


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
            right = f"coalesce({above}, {_listed(splits['missing_right'].astype(int))}[n])"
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
    used = split_features(trees)
    cells = ", ".join(f"x{index}" if index in used else "NULL" for index in range(max(used, default=0) + 1))
    return f"[{chain(' + ', totals or ['0'])} FOR cells IN [CAST([{cells}] AS DOUBLE[])]][1]"
