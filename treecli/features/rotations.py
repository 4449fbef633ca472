"""Choosing weighted sums of columns: principal components, ridge scores and random directions."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.features.arithmetic import Rotation, equal_credits
from treecli.runtime.arrays import Floats, Ints

TAIL = 0.005  # of a column's values at either end are held at its limits, so that outliers do not steer a sum
MOST_SAMPLED = 20_000  # rows
MOST_INPUTS = 30
RIDGE, RIDGE_ROWS = 0.01, 5  # the penalty: a share of the rows, and so many more
LEAST_COEFFICIENT = 1.5  # standard errors
MOST_IN_A_DIRECTION = 4


class Scale(NamedTuple):
    centre: float
    low: float
    high: float
    spread: float  # 0 if the column is of no use in a sum

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, values: Floats) -> "Scale":
        ordered = np.sort(values[np.isfinite(values)])
        if not len(ordered):
            return cls(0.0, 0.0, 0.0, 0.0)
        low, high = ordered[[tail := int(TAIL * len(ordered)), -1 - tail]].tolist()
        held = ordered.clip(low, high)
        centre, spread = float(held.mean()), float(held.std())
        return cls(centre, low, high, spread) if low < high and 0 < spread < np.inf else cls(0.0, 0.0, 0.0, 0.0)

    def standardised(self, values: Floats) -> Floats:
        return np.nan_to_num((values.clip(self.low, self.high) - self.centre) / (self.spread or 1))


def rotation(inputs: Sequence[int], scales: Sequence[Scale], weights: Floats) -> Rotation:
    """The sum of the standardised inputs with these weights. Trees ignore its size, so its largest weight is 1."""
    centres, lows, highs, spreads = np.array(scales).T.copy()
    leading = np.abs(weights).argmax()
    own = weights / (weights[leading] or 1) * spreads[leading] / spreads
    return Rotation(tuple(inputs), equal_credits(len(inputs)), np.nan_to_num(own), centres, lows, highs)


class Scales:
    """A table's columns' scales, each found when it is first wanted."""

    def __init__(self, data: Dataset) -> None:
        self.data, self._step = data, len(data) // MOST_SAMPLED + 1
        self.of = cache(lambda column: Scale.of(data.x[column, :: self._step]))
        self._has_many_values = cache(lambda column: len(np.unique(data.x[column, :: self._step])) > 2)

    def numbers(self, columns: Sequence[int]) -> list[int]:
        """Those that arithmetic suits: not categories, dates or flags."""
        amounts = [column for column in columns if self.data.schema.columns[column].kind in ("number", "time")]
        return [column for column in amounts if self.of(column).spread and self._has_many_values(column)]


def _products(first: Floats, second: Floats) -> Floats:
    """The mean products of their rows. BLAS would give other last digits on another number of threads."""
    return np.einsum("ar,br->ab", first, second) / first.shape[1]


class Design:
    """Some values of a bag's training rows, standardised; the most important first."""

    def __init__(self, inputs: Sequence[int], scales: Sequence[Scale], values: Sequence[Floats]) -> None:
        self.inputs, self.scales = list(inputs), list(scales)
        self.standardised = np.array([scale.standardised(own) for scale, own in zip(scales, values, strict=True)])
        self.covariance = _products(self.standardised, self.standardised)

    def _rotation(self, places: Sequence[int], weights: Floats) -> Rotation:
        return rotation([self.inputs[at] for at in places], [self.scales[at] for at in places], weights)

    def components(self, places: Sequence[int], count: int) -> list[Rotation]:
        """The leading principal components of the inputs at these places."""
        vectors = np.linalg.eigh(self.covariance[np.ix_(places, places)]).eigenvectors
        return [self._rotation(places, vector) for vector in vectors.T[::-1][:count]]

    def _ridge(self, places: Ints, slopes: Floats, noise: float) -> Rotation:
        """Inputs whose coefficients are small beside the `noise` of a slope are left out: they would only blur it."""
        penalty = RIDGE + RIDGE_ROWS / self.standardised.shape[1]

        def coefficients(places: Ints) -> Floats:
            return np.linalg.solve(
                self.covariance[np.ix_(places, places)] + penalty * np.eye(len(places)), slopes[places]
            )

        sizes = np.abs(coefficients(places))
        kept = places[sizes >= min(LEAST_COEFFICIENT * noise, np.sort(sizes)[-2])]
        return self._rotation(kept.tolist(), coefficients(kept))

    def ridge_scores(
        self, places: Sequence[int], gradients: Floats, count: int, random: np.random.Generator
    ) -> list[Rotation]:
        """Linear fits to `gradients[output, row]`: of all these inputs for each output, then of random subsets."""
        slopes, width, found = -_products(gradients, self.standardised), len(places), []
        noises = gradients.std(axis=1) / np.sqrt(gradients.shape[1])
        for number in range(min(count, (2**width - width - 1) * len(slopes))):
            size = width if number < len(slopes) else int(random.integers(2, max(width, 3)))
            chosen, output = np.sort(random.choice(places, size, replace=False)), number % len(slopes)
            found.append(self._ridge(chosen, slopes[output], noises[output]))
        return found

    def directions(self, places: Sequence[int], count: int, random: np.random.Generator) -> list[Rotation]:
        """Random sums of a few of the inputs at these places, the earlier ones more often."""
        chances, found = 1 / np.arange(2.0, len(places) + 2), []
        for _ in range(count):
            size = min(len(places), int(random.integers(2, MOST_IN_A_DIRECTION + 1)))
            chosen = np.sort(random.choice(places, size, replace=False, p=chances / chances.sum()))
            found.append(self._rotation(chosen.tolist(), random.normal(size=size)))
        return found
