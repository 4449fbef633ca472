"""How much of a model's residuals a candidate feature's cells would explain, beyond chance."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from treecli.runtime.arrays import Floats, Ints, Ints32
from treecli.runtime.jit import helper, kernel

Candidate = TypeVar("Candidate")

BINS = 16  # of a number; one more cell holds its missing values
ROWS_FOR_CUTS = 256
PRIOR_ROWS = 10  # of no effect, in each cell
GRADIENT, HESSIAN, SQUARES = range(3)


class Residuals(NamedTuple):
    """A loss's derivatives at some predictions."""

    gradients: Floats  # [output, row]
    hessians: Floats
    fold: Ints  # [row], from 0
    folds: int

    def pooled(self, rows: Ints) -> "Residuals":
        """Those of some rows, as one fold."""
        return Residuals(self.gradients.take(rows, axis=1), self.hessians.take(rows, axis=1), np.zeros_like(rows), 1)


@kernel
def _bin_evenly(values: Floats, cuts: Floats, cells: Ints32) -> None:
    for candidate in range(len(values)):
        own, codes = values[candidate], cells[candidate]
        for row in range(len(own)):
            code = 0
            for cut in range(BINS - 1):
                code += own[row] > cuts[candidate, cut]
            codes[row] = BINS if np.isnan(own[row]) else code


def quantile_cells(values: Floats) -> Ints32:
    """[candidate, row]: bins of about equal counts."""
    ordered = np.sort(values[:, :: max(values.shape[1] // ROWS_FOR_CUTS, 1)], axis=1)
    present = np.count_nonzero(~np.isnan(ordered), axis=1)
    cuts = np.take_along_axis(ordered, present[:, None] * np.arange(1, BINS) // BINS, axis=1)
    cells = np.empty(values.shape, dtype=np.int32)
    _bin_evenly(values, cuts, cells)
    return cells


@helper
def _add_cell(sums: Floats, prior: float, gains: Floats) -> None:
    """Score one cell's `sums[fold]`, and clear them. Taking off the squares leaves the products of different rows'
    gradients, which are 0 on average unless the rows have an effect in common."""
    gradient = hessian = squares = 0.0
    for fold in range(len(sums)):
        gradient += sums[fold, GRADIENT]
        hessian += sums[fold, HESSIAN]
        squares += sums[fold, SQUARES]
    gains[-1] += (gradient**2 - squares) / (hessian + prior)
    for fold in range(len(sums)):
        products = (gradient - sums[fold, GRADIENT]) ** 2 - (squares - sums[fold, SQUARES])
        gains[fold] += products / (hessian - sums[fold, HESSIAN] + prior)
        sums[fold, GRADIENT] = sums[fold, HESSIAN] = sums[fold, SQUARES] = 0.0


@kernel
def _add_gains(cells: Ints32, residuals: Residuals, priors: Floats, sums: Floats, gains: Floats) -> None:
    for candidate in range(len(cells)):
        for output in range(len(priors)):
            gradients, hessians = residuals.gradients[output], residuals.hessians[output]
            for row in range(len(gradients)):
                cell, fold = np.uint32(cells[candidate, row]), np.uint64(residuals.fold[row])
                sums[cell, fold, GRADIENT] += gradients[row]
                sums[cell, fold, HESSIAN] += hessians[row]
                sums[cell, fold, SQUARES] += gradients[row] ** 2
            for index in range(len(sums)):
                _add_cell(sums[index], priors[output], gains[candidate])


def cell_gains(cells: Ints32, residuals: Residuals) -> Floats:
    """[candidate, fold + 1], for `cells[candidate, row]`: the gain without each fold's rows, and lastly with all."""
    folds, priors = residuals.folds, PRIOR_ROWS * residuals.hessians.mean(axis=1) + np.finfo(float).tiny
    gains = np.zeros((len(cells), folds + 1))
    _add_gains(cells, residuals, priors, np.zeros((cells.max() + 1, folds, 3)), gains)
    return gains


def ranked_by_fold(lists: list[list[Candidate]], score: Callable[[list[Candidate]], Floats]) -> list[list[Candidate]]:
    """Each fold's candidates, the best first by `cell_gains` without that fold. So a bag's features never owe their
    place to the rows that will measure it. Candidates that folds share are scored once."""
    distinct = list(dict.fromkeys(candidate for own in lists for candidate in own))
    gains = dict(zip(distinct, score(distinct).tolist(), strict=True)) if distinct else {}
    return [sorted(own, key=lambda candidate: -gains[candidate][fold]) for fold, own in enumerate(lists)]
