"""Finding the crosses that explain what a first model missed: every small one, and wide ones by hill climbing."""

import math
from collections.abc import Collection, Sequence
from functools import cache, cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from treecli.data.dataset import Dataset
from treecli.features.arithmetic import equal_credits
from treecli.features.cell_gains import Residuals, cell_gains, ranked_by_fold
from treecli.features.crosses import MOST_COMBINATIONS, Cross, combination_keys, positions
from treecli.runtime.arrays import Floats, Ints, Words
from treecli.runtime.parallel import run_parallel
from treecli.runtime.random import generator

Columns = tuple[int, ...]  # rising

# Candidates come from so many of a bag's leading columns, whatever the table's width.
COLUMNS_IN_PAIRS, COLUMNS_IN_TRIPLES, COLUMNS_IN_WIDE = 20, 11, 24
LEAST_REPEATS = 4  # of its values on average, for a number to be crossed
FEWEST_VALUES_ALONE = 9  # a number of fewer needs no levels of its own: a tree soon parts them all
MOST_LEVELS = 30_000  # of a cross; the commonest are kept
STARTS, WIDEST_START, CLIMBING_STEPS = 40, 10, 20
LEAST_ROWS_OF_WIDE = 2  # a wide combination that only one row has would be a copy of that row


class CrossSearch:
    """`residuals` are those of `data`'s `rows`. `leaders[fold]` are the columns to draw on, the best first."""

    def __init__(self, data: Dataset, rows: Ints, residuals: Residuals, leaders: list[list[int]]) -> None:
        self.data, self.rows, self.residuals = data, rows, residuals
        self._level_counts, columns = data.schema.level_counts, sorted(set().union(*leaders))
        found = zip(columns, run_parallel(self._values_of, columns), strict=True)
        self._known = {column: values for column, values in found if len(values)}
        self._leaders = [[column for column in own if column in self._known] for own in leaders]
        self._hashes = {column: self._hashed(column) for column in self._known}
        self._small_cross = cache(self._cross)

    def small(self, fold: int, count: int) -> list[Cross]:
        """The best of one to three columns."""
        return [self._small_cross(columns) for columns in self._ranked[fold][:count]] if count else []

    def wide(
        self, fold: int, count: int, train: Ints, residuals: Residuals, random: np.random.Generator
    ) -> list[Cross]:
        """The best of some random sets of columns, each then improved by adding or dropping one at a time. They find
        what the rows have in common without a column for it, such as being answers of one person."""
        columns = self._leaders[fold][:COLUMNS_IN_WIDE]
        if len(columns) < 2 or not count:
            return []
        others = np.flatnonzero(residuals.fold != fold)
        residuals, hashes = residuals.pooled(others), {column: self._hashes[column][others] for column in columns}

        @cache
        def gain(chosen: frozenset[int]) -> float:
            is_allowed = chosen and self._has_few_combinations(chosen)
            return float(_gains([hashes[at] for at in chosen], residuals)[-1]) if is_allowed else -np.inf

        def climbed(chosen: frozenset[int]) -> Columns:
            for column in random.choice(columns, CLIMBING_STEPS).tolist():
                chosen = max(chosen, chosen ^ {column}, key=gain)
            return tuple(sorted(chosen))

        sizes = random.integers(2, min(len(columns), WIDEST_START) + 1, STARTS)
        starts = [frozenset(random.choice(columns, size, replace=False).tolist()) for size in sizes]
        best = [each for each in sorted(starts, key=gain, reverse=True)[:count] if gain(each) > -np.inf]
        crosses = [self._cross(each, train) for each in dict.fromkeys(map(climbed, best))]
        return [cross for cross in crosses if len(cross.keys)]

    def _values_of(self, column: int) -> Floats:
        """None if it cannot be crossed."""
        if levels := self._level_counts[column]:
            return np.arange(float(levels))
        values = np.unique(self.data.x[column] + 0.0)
        return values[~np.isnan(values)] if len(values) * LEAST_REPEATS < len(self.data) else np.empty(0)

    def _hashed(self, column: int) -> Words:
        """[row]: a random word for each value. Sums of these tell combinations apart."""
        words = generator(0, "cross", column).bit_generator.random_raw(len(self._known[column]) + 1)
        return words[positions(self.data.x[column, self.rows], self._known[column])]

    def _has_few_combinations(self, columns: Collection[int]) -> bool:
        return math.prod(len(self._known[column]) + 1 for column in columns) < MOST_COMBINATIONS // 2

    def _small_candidates(self, leaders: Sequence[int]) -> list[Columns]:
        numbers = [column for column in leaders[:COLUMNS_IN_PAIRS] if not self._level_counts[column]]
        candidates = [
            *((column,) for column in numbers if len(self._known[column]) >= FEWEST_VALUES_ALONE),
            *combinations(sorted(leaders[:COLUMNS_IN_PAIRS]), 2),
            *combinations(sorted(leaders[:COLUMNS_IN_TRIPLES]), 3),
        ]
        return list(filter(self._has_few_combinations, candidates))

    @cached_property
    def _ranked(self) -> list[list[Columns]]:
        def score(columns: Columns) -> Floats:
            return _gains([self._hashes[column] for column in columns], self.residuals)

        lists = [self._small_candidates(own) for own in self._leaders]
        return ranked_by_fold(lists, lambda candidates: np.array(run_parallel(score, candidates)))

    def _cross(self, columns: Columns, train: Ints | None = None) -> Cross:
        """With the combinations of all the rows; or with those that recur in a bag's `train` rows."""
        known = tuple(self._known[column] for column in columns)
        inputs = [self.data.x[column] if train is None else self.data.x[column, train] for column in columns]
        keys, counts = np.unique(combination_keys(inputs, known), return_counts=True)
        kept = np.flatnonzero(counts >= (1 if train is None else LEAST_ROWS_OF_WIDE))
        if len(kept) > MOST_LEVELS:
            kept = np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])
        return Cross(columns, equal_credits(len(columns)), known, keys[kept])


def _gains(hashes: list[Words], residuals: Residuals) -> Floats:
    return cell_gains(pd.factorize(sum(hashes[1:], hashes[0]))[0].astype(np.int32)[None], residuals)[0]
