"""The design matrix of a linear model. Levels stay as codes, not indicator columns."""

from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.records import stored

FARTHEST = 1e50  # standard deviations; keeps scores finite


@stored("linear_scaling", "centre spread lowest highest")
class Scaling(NamedTuple):
    """How numbers enter the model, a value a column; those of categories are not used."""

    centre: Floats
    spread: Floats
    lowest: Floats  # the least finite training value, which stands in for -inf
    highest: Floats

    def standardise(self, values: Floats, column: int) -> Floats:
        """Missing values become 0, the mean."""
        stand_ins = {"nan": self.centre[column], "neginf": self.lowest[column], "posinf": self.highest[column]}
        finite = values if np.isfinite(values).all() else np.nan_to_num(values, **stand_ins)
        with np.errstate(over="ignore"):
            return ((finite - self.centre[column]) / self.spread[column]).clip(-FARTHEST, FARTHEST)


def describe(values: Floats, weight: Floats) -> tuple[float, float, float, float]:
    """A column's entries in `Scaling`."""
    finite = values[np.isfinite(values)]
    lowest, highest = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    if lowest == highest:
        return lowest, 1.0, lowest, highest
    present = ~np.isnan(values)
    unit = max(-lowest, highest)  # squares of huge or tiny values leave the range of a double
    values, shares = values[present].clip(lowest, highest) / unit, weight[present] / weight[present].sum()
    mean = (values * shares).sum()
    return mean * unit, np.sqrt(((values - mean) ** 2 * shares).sum()) * unit or 1.0, lowest, highest


def level_codes(values: Floats, level_count: int) -> Ints:
    """A row's place among its column's effects: the level, or the last place if the value is missing."""
    return np.where(np.isnan(values), level_count, values).astype(np.int64)


class Design:
    """Coefficients are [output, position]: the intercept, the numbers' slopes, the effects of missing
    numbers, then each category's effects."""

    def __init__(self, data: Dataset, weight: Floats) -> None:
        counts = data.schema.level_counts
        self.scaling = Scaling(*np.array([describe(values, weight) for values in data.x]).T.copy())
        self.numbers = np.flatnonzero(counts == 0)
        self.gappy = [column for column in self.numbers if np.isnan(data.x[column]).any()]
        self.dense = np.ones((1 + len(self.numbers) + len(self.gappy), len(data)))
        for position, column in enumerate(self.numbers, 1):
            self.dense[position] = self.scaling.standardise(data.x[column], int(column))
        self.dense[1 + len(self.numbers) :] = np.isnan(data.x[self.gappy])
        self.size = len(self.dense)
        self.categories: dict[int, tuple[slice, Ints]] = {}
        for column in np.flatnonzero(counts):
            span = slice(self.size, self.size + counts[column] + 1)
            self.categories[int(column)] = span, level_codes(data.x[column], counts[column])
            self.size = span.stop

    def written_out(self) -> Floats:
        """[position, row], with the indicator columns: only for small designs."""
        matrix = np.zeros((self.size, self.dense.shape[1]))
        matrix[: len(self.dense)] = self.dense
        for span, codes in self.categories.values():
            matrix[span.start + codes, np.arange(len(codes))] = 1
        return matrix

    def times(self, coefficients: Floats) -> Floats:
        """[output, row]"""
        scores = coefficients[:, : len(self.dense)] @ self.dense
        for span, codes in self.categories.values():
            scores += coefficients[:, span].take(codes, axis=1)
        return scores

    def transposed_times(self, by_row: Floats) -> Floats:
        """[output, position]"""
        sums = np.empty((len(by_row), self.size))
        sums[:, : len(self.dense)] = by_row @ self.dense.T
        for span, codes in self.categories.values():
            sums[:, span] = [np.bincount(codes, values, span.stop - span.start) for values in by_row]
        return sums
