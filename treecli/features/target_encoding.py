"""Target encoding: a category's levels as their effects, shrunk as far as noise could explain them.

An effect is the Newton step from a starting score, which suits every loss and offset. Under squared loss that is
the level's mean residual.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treecli.data.binning import level_bins
from treecli.data.schema import Column
from treecli.data.texts import Texts
from treecli.features.stage import Transformer
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.jit import kernel
from treecli.runtime.records import require, require_finite, stored

LEAST_PRIOR_ROWS, MOST_PRIOR_ROWS = 1.0, 100.0


def _prior_hessian(levels: Ints, gradients: Floats, hessians: Floats) -> float:
    """How far to shrink: the rows' noise over the levels' true spread, by the method of moments."""
    pull, mass = np.bincount(levels, gradients), np.bincount(levels, hessians)
    seen, total = mass > 0, hessians.sum()
    noise = (gradients**2).sum() / total
    between = (pull[seen] ** 2 / mass[seen]).sum() - (seen.sum() - 1) * noise
    spread = between / max(total - (mass**2).sum() / total, total * 1e-9)
    least, most = LEAST_PRIOR_ROWS * hessians.mean(), MOST_PRIOR_ROWS * hessians.mean()
    return float(np.clip(noise / spread, least, most)) if spread > 0 else most


@kernel
def _running_effects(
    levels: Ints, order: Ints, derivatives: tuple[Floats, Floats], sums: tuple[Floats, Floats], effects: Floats
) -> None:
    for row in order:
        level = levels[row]
        effects[row] = -sums[0][level] / sums[1][level]
        sums[0][level] += derivatives[0][row]
        sums[1][level] += derivatives[1][row]


def level_effects(levels: Ints, count: int, gradients: Floats, hessians: Floats) -> Floats:
    """[level]: from all these rows; 0 for a level that none has."""
    prior = _prior_hessian(levels, gradients, hessians)
    return -np.bincount(levels, gradients, count) / (np.bincount(levels, hessians, count) + prior)


def ordered_effects(
    levels: Ints, count: int, gradients: Floats, hessians: Floats, order: Ints
) -> tuple[Floats, Floats]:
    """For each row, its level's effect among the rows before it in `order`, so that its own target never shows
    through (Prokhorenkova and others, 2018); and for each level, its effect among all rows."""
    sums = np.zeros(count), np.full(count, _prior_hessian(levels, gradients, hessians))
    effects = np.empty(len(levels))
    _running_effects(levels, order, (gradients, hessians), sums, effects)
    return effects, -sums[0] / sums[1]


@stored("level_effect", "inputs credits effects")
@dataclass(frozen=True, eq=False)
class LevelEffect(Transformer):
    """A category as a number, so that it can join a weighted sum."""

    kind = "target encoding"

    effects: Floats  # [1 + level]: that of a missing value first

    def columns(self, inputs: Sequence[Column]) -> list[Column]:
        return [Column(f"effect({inputs[0].name})")]

    def transform(self, inputs: Sequence[Floats], texts: Texts | None) -> Floats:
        return self.effects[level_bins(inputs[0])][None]

    def check(self, inputs: Sequence[Column]) -> None:
        require(len(inputs) == 1 and inputs[0].levels, "the encoded columns")
        require_finite(self.effects, (len(inputs[0].levels) + 1,), "the levels' effects")
