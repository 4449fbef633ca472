"""Many-level categories as numbers, by ordered target statistics.

A training row's value is its level's effect among the rows before it in a random order, so that its own target
never shows through. A row to be scored gets the effect among all training rows.
"""

from typing import NamedTuple

import numpy as np

from treecli.data.binning import MISSING_BIN, Bins, bin_columns
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.kernel import kernel
from treecli.trees.ensemble import Ranks

STATISTIC_BINS = 63
LEAST_PRIOR_ROWS, MOST_PRIOR_ROWS = 1.0, 100.0


class Statistic(NamedTuple):
    codes: np.ndarray  # [row]
    bins: int
    ranks: Ranks  # [level]: its bin when scoring
    neutral: int  # the bin of no effect


@kernel
def _running_effects(
    levels: Ints, order: Ints, derivatives: tuple[Floats, Floats], sums: tuple[Floats, Floats], effects: Floats
) -> None:
    for row in order:
        level = levels[row]
        effects[row] = -sums[0][level] / sums[1][level]
        sums[0][level] += derivatives[0][row]
        sums[1][level] += derivatives[1][row]


def _prior_hessian(levels: Ints, gradients: Floats, hessians: Floats) -> float:
    """How far to shrink: the rows' noise over the levels' true spread, by the method of moments."""
    pull, mass = np.bincount(levels, gradients), np.bincount(levels, hessians)
    seen, total = mass > 0, hessians.sum()
    noise = (gradients**2).sum() / total
    between = (pull[seen] ** 2 / mass[seen]).sum() - (seen.sum() - 1) * noise
    spread = between / max(total - (mass**2).sum() / total, total * 1e-9)
    least, most = LEAST_PRIOR_ROWS * hessians.mean(), MOST_PRIOR_ROWS * hessians.mean()
    return float(np.clip(noise / spread, least, most)) if spread > 0 else most


def _bin_of(effects: Floats, bins: Bins) -> Ints:
    middles = (bins.highest[0, 1 : bins.counts[0] - 1] + bins.lowest[0, 2 : bins.counts[0]]) / 2
    return np.searchsorted(middles, effects, side="right") + 1


def target_statistic(
    codes: np.ndarray, level_count: int, gradients: Floats, hessians: Floats, order: Ints
) -> Statistic:
    """A level's effect is the Newton step from the starting score, which suits every loss and offset."""
    levels, hessians = codes.astype(np.int64), np.maximum(hessians, 1e-100)
    gradients = gradients - hessians * (gradients.sum() / hessians.sum())
    sums = np.zeros(level_count + 1), np.full(level_count + 1, _prior_hessian(levels, gradients, hessians))
    effects = np.empty(len(levels))
    _running_effects(levels, order, (gradients, hessians), sums, effects)
    effects[levels == MISSING_BIN] = np.nan
    bins = bin_columns(effects[None], np.zeros(1, dtype=np.int64), STATISTIC_BINS)
    ranks = _bin_of(-sums[0][1:] / sums[1][1:], bins).astype(np.int16)
    return Statistic(bins.codes[0], int(bins.counts[0]), ranks, int(_bin_of(np.zeros(1), bins)[0]))
