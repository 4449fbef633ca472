"""Averaging rows' curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.schema import Target
from treecli.explain.dependence.curves import by_overwriting, make_curves
from treecli.explain.dependence.grid import Grid
from treecli.models.base import Posterior, Predictor
from treecli.runtime.arrays import Floats
from treecli.runtime.executor import run_blocks
from treecli.runtime.limits import require_memory
from treecli.runtime.progress import task

MOST_BLOCK_ROWS = 1024  # blocks do not depend on the threads, so neither do the sums
BLOCK_VALUES = 1 << 20
DRAW_BLOCK_ROWS = 256


@dataclass(frozen=True, eq=False)
class Dependence:
    """Predictions are in the target's own units, or probabilities with an output a class. The points are
    all the combinations of the grids' values, the last grid changing fastest."""

    target: Target
    grids: tuple[Grid, ...]
    mean: Floats  # [point, output]
    curves: Floats | None = None  # [row, point, output]
    draws: Floats | None = None  # [point, draw]: the last output's mean under each posterior draw

    def centred(self) -> "Dependence":
        """Changes from the first point."""
        return replace(
            self,
            mean=self.mean - self.mean[:1],
            curves=None if self.curves is None else self.curves - self.curves[:, :1],
            draws=None if self.draws is None else self.draws - self.draws[:1],
        )

    def band(self, level: float) -> Floats | None:
        """[2, point]: credible limits for the last output."""
        return None if self.draws is None else np.quantile(self.draws, [(1 - level) / 2, (1 + level) / 2], axis=1)


def partial_dependence(predictor: Predictor, data: Dataset, grids: Sequence[Grid], ice: bool = False) -> Dependence:
    """The weighted mean over `data` at each point of one or two grids; with `ice`, each row's curve too."""
    target, share = data.schema.target, data.weight / data.weight.sum()
    shape = (prod(len(grid.values) for grid in grids), max(len(target.classes), 1))
    size = int(np.clip(BLOCK_VALUES // prod(shape), 16, MOST_BLOCK_ROWS))
    held = len(data) * (3 if ice else 1 / size) + 8 * size
    require_memory(8 * held * prod(shape), "This partial dependence", "Use a smaller --grid or fewer --rows.")
    curves, kept = make_curves(predictor, grids), np.empty((len(data), *shape)) if ice else None

    def add_up(start: int, stop: int) -> Floats:
        offset = None if data.offset is None else data.offset[start:stop]
        block = target.untransform(curves(np.ascontiguousarray(data.x[:, start:stop]), offset))
        if target.classes:
            block = block.clip(0, 1)  # running sums may miss by a rounding error
        if kept is not None:
            kept[start:stop] = block
        advance(stop - start)
        return np.einsum("r,rpo->po", share[start:stop], block)

    with task("Partial dependence", len(data)) as advance:
        return Dependence(target, tuple(grids), np.sum(run_blocks(add_up, len(data), size), axis=0), kept)


def posterior_dependence(predictor: Posterior, data: Dataset, grids: Sequence[Grid]) -> Floats:
    """[point, draw]: the partial dependence under each draw."""
    share = data.weight / data.weight.sum()

    def add_up(start: int, stop: int) -> Floats:
        def mean_draws(copies: Floats) -> Floats:
            return data.schema.target.untransform(predictor.draws(copies))

        draws = by_overwriting(mean_draws, grids, data.x[:, start:stop])
        advance(stop - start)
        return np.einsum("r,rpd->pd", share[start:stop], draws)

    with task("Credible band", len(data)) as advance:
        return np.sum(run_blocks(add_up, len(data), DRAW_BLOCK_ROWS), axis=0)
