"""Finding the arithmetic and the crosses that explain what a first model missed.

Candidates are ranked on held-out residuals, and for each fold without its own rows. So a bag's features never owe
their place to the rows that will measure it.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations
from typing import Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from treecli.data.dataset import Dataset
from treecli.data.expressions import operate
from treecli.features.arithmetic import Arithmetic, Operator, equal_credits
from treecli.features.cell_gains import Residuals, cell_gains, quantile_cells
from treecli.features.crosses import MOST_COMBINATIONS, Cross, combination_keys, positions
from treecli.features.rotations import Scales
from treecli.features.stage import Transformer
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.parallel import run_blocks, run_parallel

Candidate = TypeVar("Candidate")
PairForm = Operator | Literal["scaled sum", "scaled difference"]

FORMS: tuple[PairForm, ...] = ("-", "*", "/", "scaled sum", "scaled difference")
# Candidates come from so many of a bag's leading columns, whatever the table's width.
COLUMNS_IN_PAIRS, COLUMNS_IN_CROSSES, COLUMNS_IN_TRIPLES = 40, 20, 11
MOST_OF_A_PAIR, MOST_OF_A_COLUMN = 2, 6  # or one missed effect would fill the list with its near-copies
LEAST_REPEATS = 4  # of its values on average, for a number to be crossed
FEWEST_VALUES_ALONE = 9  # a number of fewer needs no levels of its own: a tree soon parts them all
MOST_LEVELS = 30_000  # of a cross; the commonest are kept
CELLS_AT_A_TIME = 1 << 17


class Pair(NamedTuple):
    first: int
    second: int
    form: PairForm


def _ranked(lists: list[list[Candidate]], score: Callable[[list[Candidate]], Floats]) -> list[list[Candidate]]:
    """Each fold's candidates, the best first. Those that folds share are scored once."""
    distinct = list(dict.fromkeys(candidate for own in lists for candidate in own))
    gains = dict(zip(distinct, score(distinct).tolist(), strict=True)) if distinct else {}
    return [sorted(own, key=lambda candidate: -gains[candidate][fold]) for fold, own in enumerate(lists)]


def _varied(pairs: list[Pair]) -> list[Pair]:
    """Those that repeat the ones before them too much go last."""
    chosen, others, uses = [], [], Counter[object]()
    for pair in pairs:
        if uses[pair[:2]] < MOST_OF_A_PAIR and max(uses[pair.first], uses[pair.second]) < MOST_OF_A_COLUMN:
            chosen.append(pair)
            uses.update([pair[:2], pair.first, pair.second])
        else:
            others.append(pair)
    return chosen + others


class FeatureSearch:
    """`residuals` are those of `data`'s `rows`. `leaders[fold]` are the columns to draw on, the best first."""

    def __init__(self, data: Dataset, rows: Ints, residuals: Residuals, leaders: list[list[int]]) -> None:
        self.data, self.residuals, self.leaders = data, residuals, leaders
        self.level_counts, self.scales = data.schema.level_counts, Scales(data)
        self._sample = {column: data.x[column, rows] for column in set().union(*leaders)}
        self._crosses: dict[tuple[int, ...], Cross] = {}
        self._arithmetic: dict[Pair, Transformer] = {}

    def arithmetic(self, fold: int, count: int) -> list[Transformer]:
        for pair in (pairs := self._ranked_pairs[fold][:count]):
            if pair not in self._arithmetic:
                self._arithmetic[pair] = self._pair_transformer(pair)
        return [self._arithmetic[pair] for pair in pairs]

    def crosses(self, fold: int, count: int) -> list[Transformer]:
        for columns in (chosen := self._ranked_crosses[fold][:count]):
            if columns not in self._crosses:
                self._crosses[columns] = self._cross(columns)
        return [self._crosses[columns] for columns in chosen]

    @cached_property
    def _ranked_pairs(self) -> list[list[Pair]]:
        numbers = [sorted(self.scales.numbers(own)[:COLUMNS_IN_PAIRS]) for own in self.leaders]
        lists = [[Pair(*pair, form) for pair in combinations(own, 2) for form in FORMS] for own in numbers]
        return [_varied(pairs) for pairs in _ranked(lists, self._score_pairs)]

    def _score_pairs(self, pairs: list[Pair]) -> Floats:
        columns = {column for pair in pairs for column in pair[:2]}
        scaled = {column: self.scales.standardised(column, self._sample[column]) for column in columns}

        def values(first: int, second: int, form: PairForm) -> Floats:
            if form == "scaled sum":
                return scaled[first] + scaled[second]
            if form == "scaled difference":
                return scaled[first] - scaled[second]
            return operate(form, self._sample[first], self._sample[second])

        def score(start: int, stop: int) -> Floats:
            return cell_gains(quantile_cells(np.array([values(*pair) for pair in pairs[start:stop]])), self.residuals)

        return np.vstack(run_blocks(score, len(pairs), CELLS_AT_A_TIME // len(self.residuals.fold) + 1))

    def _pair_transformer(self, pair: Pair) -> Transformer:
        first, second, form = pair
        if form == "scaled sum" or form == "scaled difference":
            return self.scales.rotation([first, second], np.array([1.0, 1.0 if form == "scaled sum" else -1.0]))
        return Arithmetic((first, second), equal_credits(2), form)

    @cached_property
    def _known(self) -> dict[int, Floats]:
        """The values of each column that can be crossed."""

        def known(column: int) -> Floats:
            if levels := self.level_counts[column]:
                return np.arange(float(levels))
            values = np.unique(self.data.x[column] + 0.0)
            return values[~np.isnan(values)] if len(values) * LEAST_REPEATS < len(self.data) else np.empty(0)

        found = zip(self._sample, run_parallel(known, list(self._sample)), strict=True)
        return {column: values for column, values in found if len(values)}

    def _cross_candidates(self, leaders: Sequence[int]) -> list[tuple[int, ...]]:
        columns = [column for column in leaders if column in self._known][:COLUMNS_IN_CROSSES]
        numbers = [column for column in columns if not self.level_counts[column]]
        candidates = [
            *((column,) for column in numbers if len(self._known[column]) >= FEWEST_VALUES_ALONE),
            *combinations(sorted(columns), 2),
            *combinations(sorted(columns[:COLUMNS_IN_TRIPLES]), 3),
        ]
        return [each for each in candidates if math.prod(len(self._known[at]) + 1 for at in each) < MOST_COMBINATIONS]

    @cached_property
    def _ranked_crosses(self) -> list[list[tuple[int, ...]]]:
        digits = {column: positions(self._sample[column], known) for column, known in self._known.items()}

        def score(columns: tuple[int, ...]) -> Floats:
            keys = np.ravel_multi_index([digits[at] for at in columns], [len(self._known[at]) + 1 for at in columns])
            return cell_gains(pd.factorize(keys)[0].astype(np.int32)[None], self.residuals)

        lists = [self._cross_candidates(own) for own in self.leaders]
        return _ranked(lists, lambda candidates: np.vstack(run_parallel(score, candidates)))

    def _cross(self, columns: tuple[int, ...]) -> Cross:
        known = tuple(self._known[column] for column in columns)
        keys, counts = np.unique(combination_keys([self.data.x[at] for at in columns], known), return_counts=True)
        if len(keys) > MOST_LEVELS:
            keys = np.sort(keys[np.argsort(-counts, kind="stable")[:MOST_LEVELS]])
        return Cross(columns, equal_credits(len(columns)), known, keys)
