"""Finding the arithmetic of two numbers that explains what a first model missed."""

from collections import Counter
from functools import cache, cached_property
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.expressions import operate
from treecli.features.arithmetic import Arithmetic, Operator, equal_credits
from treecli.features.cell_gains import Residuals, cell_gains, quantile_cells, ranked_by_fold
from treecli.features.rotations import Scales, rotation
from treecli.features.stage import Transformer
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.parallel import run_blocks

Form = Operator | Literal["scaled sum", "scaled difference"]

FORMS: tuple[Form, ...] = ("-", "*", "/", "scaled sum", "scaled difference")
COLUMNS_IN_PAIRS = 40  # of a bag's leading ones, whatever the table's width
MOST_OF_A_PAIR, MOST_OF_A_COLUMN = 2, 6  # or one missed effect would fill the list with its near-copies
CELLS_AT_A_TIME = 1 << 17


class Pair(NamedTuple):
    first: int
    second: int
    form: Form


def _varied(pairs: list[Pair]) -> list[Pair]:
    """Those that repeat the ones before them too much go last."""
    chosen, others, uses = [], [], Counter[object]()
    for pair in pairs:
        if (
            uses[pair.first] < MOST_OF_A_COLUMN
            and uses[pair.second] < MOST_OF_A_COLUMN
            and uses[pair[:2]] < MOST_OF_A_PAIR
        ):
            chosen.append(pair)
            uses.update([pair[:2], pair.first, pair.second])
        else:
            others.append(pair)
    return chosen + others


class PairSearch:
    """`residuals` are those of `data`'s `rows`. `leaders[fold]` are the columns to draw on, the best first."""

    def __init__(
        self, data: Dataset, rows: Ints, residuals: Residuals, leaders: list[list[int]], scales: Scales
    ) -> None:
        self.data, self.rows, self.residuals, self.leaders, self.scales = data, rows, residuals, leaders, scales
        self._shared_transformer = cache(self._transformer)

    def best(self, fold: int, count: int) -> list[Transformer]:
        return [self._shared_transformer(pair) for pair in self._ranked[fold][:count]] if count else []

    @cached_property
    def _ranked(self) -> list[list[Pair]]:
        numbers = [sorted(self.scales.numbers(own)[:COLUMNS_IN_PAIRS]) for own in self.leaders]
        lists = [[Pair(*pair, form) for pair in combinations(own, 2) for form in FORMS] for own in numbers]
        return [_varied(pairs) for pairs in ranked_by_fold(lists, self._score)]

    def _score(self, pairs: list[Pair]) -> Floats:
        sample = {column: self.data.x[column, self.rows] for column in {at for pair in pairs for at in pair[:2]}}
        scaled = {column: self.scales.of(column).standardised(values) for column, values in sample.items()}

        def values(first: int, second: int, form: Form) -> Floats:
            if form == "scaled sum":
                return scaled[first] + scaled[second]
            if form == "scaled difference":
                return scaled[first] - scaled[second]
            return operate(form, sample[first], sample[second])

        def score(start: int, stop: int) -> Floats:
            return cell_gains(quantile_cells(np.array([values(*pair) for pair in pairs[start:stop]])), self.residuals)

        return np.vstack(run_blocks(score, len(pairs), CELLS_AT_A_TIME // len(self.rows) + 1))

    def _transformer(self, pair: Pair) -> Transformer:
        first, second, form = pair
        if form == "scaled sum" or form == "scaled difference":
            weights = np.array([1.0, 1.0 if form == "scaled sum" else -1.0])
            return rotation(pair[:2], [self.scales.of(first), self.scales.of(second)], weights)
        return Arithmetic((first, second), equal_credits(2), form)
