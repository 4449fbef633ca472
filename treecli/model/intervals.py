"""Prediction intervals from held-out residuals, kept as a small table of their quantiles."""

from dataclasses import dataclass

import numpy as np

from treecli.runtime.arrays import Floats, Ints, effective_rows
from treecli.runtime.records import require, require_finite, stored

PROBABILITIES = (1 - np.cos(np.linspace(0, np.pi, 129))) / 2  # dense in the tails, where the limits are
ROWS_FOR_A_WIDTH = 100
ROWS_FOR_A_SHAPE = 2000
MOST_BANDS = 20
LEAST_WIDTH = 1e-3  # of the mean width


@stored("residuals", "centres quantiles rows is_nonnegative of_related_rows")
@dataclass(frozen=True, eq=False)
class Residuals:
    """How far the truth fell from held-out predictions of each size, on the fitted scale."""

    centres: Floats  # [band]: rising predictions
    quantiles: Floats  # [band, probability]
    rows: float  # how many they rest on; fewer if the weights differ or the rows are related
    is_nonnegative: bool  # no target was below zero
    of_related_rows: bool = False  # in groups, in time order or in the user's folds

    @property
    def highest_level(self) -> float:
        """The chance that a new residual falls between the least and the greatest seen."""
        return 1 - 2 / (self.rows + 1)

    def limits(self, predicted: Floats, level: float) -> Floats:
        """[row, 2]: the limits around `predicted[row]`, with as much chance left below as above."""
        sides = []
        for tail in (1 - level) / 2, (1 + level) / 2:
            by_band = [np.interp(tail, PROBABILITIES, band) for band in self.quantiles]
            sides.append(predicted + np.interp(predicted, self.centres, by_band))
        limits = np.column_stack(sides)
        return np.maximum(limits, np.minimum(predicted, 0)[:, None]) if self.is_nonnegative else limits

    def check(self) -> None:
        require(self.centres.ndim == 1 and len(self.centres) and 0 < self.rows < np.inf, "the residuals")
        require_finite(self.centres, self.centres.shape, "the residuals")
        require_finite(self.quantiles, (len(self.centres), len(PROBABILITIES)), "the residuals")


def _independent_rows(weight: Floats, design_effect: float) -> float:
    return max(effective_rows(weight) / design_effect, 1.0)


def _quantiles(values: Floats, weight: Floats, rows: float) -> Floats:
    """The i-th of n values stands at i / (n + 1): the chance that a new one falls below it."""
    order = np.argsort(values)
    middles = (np.cumsum(weight[order]) - weight[order] / 2) / weight.sum()
    return np.interp(PROBABILITIES, (rows * middles + 0.5) / (rows + 1), values[order])


def _band_starts(rising: Floats, rows: float) -> Ints:
    """Bands of about equal size. Equal predictions share one."""
    count = int(np.clip(rows // ROWS_FOR_A_WIDTH, 1, MOST_BANDS))
    return np.unique(np.searchsorted(rising, rising[np.arange(count) * len(rising) // count]))


def _band_means(values: Floats, weight: Floats, starts: Ints) -> Floats:
    return np.add.reduceat(weight * values, starts) / np.add.reduceat(weight, starts)


def _biases(misses: Floats, weight: Floats, starts: Ints, design_effect: float) -> Floats:
    """Each band's mean miss, less two standard errors, so that chance moves no interval."""
    means, sizes = _band_means(misses, weight, starts), np.diff(starts, append=len(misses))
    deviations = np.sqrt(np.pi / 2) * _band_means(np.abs(misses - means.repeat(sizes)), weight, starts)
    rows = np.array([_independent_rows(band, design_effect) for band in np.split(weight, starts[1:])])
    return np.sign(means) * np.maximum(np.abs(means) - 2 * deviations / np.sqrt(rows), 0)


def tabulate_residuals(y: Floats, predicted: Floats, weight: Floats, design_effect: float | None = None) -> Residuals:
    """Each band of predictions has a bias and a width of its own, and borrows its neighbours' rows for the shape.
    Related rows have a `design_effect`: so many of them count as one."""
    are_related, design_effect = design_effect is not None, design_effect or 1.0
    rows = _independent_rows(weight, design_effect)
    order = np.argsort(predicted, kind="stable")
    predicted, misses, weight = predicted[order], (y - predicted)[order], weight[order]
    starts = _band_starts(predicted, rows)
    centres, biases = _band_means(predicted, weight, starts), _biases(misses, weight, starts, design_effect)
    misses -= np.interp(predicted, centres, biases)
    widths = _band_means(np.abs(misses), weight, starts)
    widths = np.maximum(widths, LEAST_WIDTH * widths.mean() or np.finfo(float).tiny)
    standardised = misses / np.interp(predicted, centres, widths)
    shapes = []
    for start, stop in zip(starts, [*starts[1:], len(y)], strict=True):
        size = min(max(stop - start, ROWS_FOR_A_SHAPE), len(y))
        first = np.clip((start + stop - size) // 2, 0, len(y) - size)
        near = slice(first, first + size)
        shapes.append(_quantiles(standardised[near], weight[near], _independent_rows(weight[near], design_effect)))
    quantiles = biases[:, None] + widths[:, None] * np.array(shapes)
    return Residuals(centres, quantiles, rows, bool(y.min() >= 0), are_related)
