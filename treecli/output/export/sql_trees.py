"""Trees as CASE expressions over encoded columns `x0`, `x1`, …"""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from treecli.data.schema import Schema
from treecli.output.export.sql_text import exact_number, number
from treecli.trees.ensemble import AS_MISSING, Ensemble, leaf_mask

DEEPEST_CASE = 6  # SQLite's parser has a small stack, which the query around a tree needs too
MANY_LEVELS = 24
MOST_RANK_COLUMNS = 200
MANY_USES = 8
SPLIT_FIELDS = ["feature", "threshold", "by_level", "slot"]


class Split(NamedTuple):
    feature: int
    threshold: float
    by_level: bool
    slot: int


class Conditions:
    """The splits of an ensemble as SQL. A set of levels is a string with a digit for each level, since DuckDB
    turns every long IN list into a join."""

    def __init__(self, trees: Ensemble, schema: Schema) -> None:
        self.trees, self.level_counts = trees, schema.level_counts
        of_levels = trees.nodes[trees.nodes["by_level"]]
        uses = Counter(of_levels[self.level_counts[of_levels["feature"]] > MANY_LEVELS][["feature", "slot"]].tolist())
        shared = [stretch for stretch, count in uses.most_common(MOST_RANK_COLUMNS) if count > MANY_USES]
        self.ranked = {stretch: f"r{index}" for index, stretch in enumerate(shared)}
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

    def rank_columns(self) -> dict[str, str]:
        """Where many splits cut one ordering of many levels, a row's place in it is looked up once."""
        columns = {}
        for (feature, slot), column in self.ranked.items():
            ranks = self._ranks(feature, slot).tolist()
            width = len(str(len(ranks)))
            digits = "".join(f"{rank:0{width}}" for rank in ranks)
            rank = f"CAST(substr('{digits}', {width} * (x{feature} - 1) + 1, {width}) AS INTEGER)"
            columns[column] = f"NULLIF({rank}, {AS_MISSING})"
        return columns

    def _write_test(self, split: Split, above: bool) -> str:
        """Whether the value is on that side of the threshold; NULL if it counts as missing."""
        column = self.ranked.get((split.feature, split.slot)) if split.by_level else f"x{split.feature}"
        if column:
            return f"{column} {'>=' if above else '<'} {exact_number(split.threshold)}"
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
        tests += ["TRUE"] * (missing_right == right)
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
            return number(self.values[node])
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
        yield (f"WHEN {' AND '.join(path)} THEN " if path else "ELSE ") + number(self.values[node])
