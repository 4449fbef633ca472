"""Averaging rows' curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.schema import Target
from treecli.explain.dependence.curves import make_curves
from treecli.explain.dependence.grid import Grid
from treecli.models.base import Posterior, Predictor
from treecli.runtime.arrays import Floats
from treecli.runtime.executor import run_blocks
from treecli.runtime.limits import require_memory
from treecli.runtime.progress import task

MOST_BLOCK_ROWS = 1024  # blocks do not depend on the threads, so neither do the sums
BLOCK_VALUES = 1 << 20
ICE_COPIES = 8  # of the curves, by the time that they are centred, clustered and in a table
DRAW_BLOCK_ROWS = 512  # few enough for their draws to stay in the cache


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
    target, total = data.schema.target, data.weight.sum()
    shape = (prod(len(grid.values) for grid in grids), max(len(target.classes), 1))
    most = DRAW_BLOCK_ROWS if isinstance(predictor, Posterior) else MOST_BLOCK_ROWS
    size = int(np.clip(BLOCK_VALUES // prod(shape), 16, most))
    held = len(data) * (ICE_COPIES if ice else 1 / size) + ICE_COPIES * size
    require_memory(8 * held * prod(shape), "This partial dependence", "Use a smaller --grid or fewer --rows.")
    curves, kept = make_curves(predictor, grids), np.empty((len(data), *shape)) if ice else None

    def add_up(start: int, stop: int) -> tuple[Floats, Floats | None]:
        rows = data.take(np.arange(start, stop))
        predicted, draws = curves(rows)
        # Running sums may leave a probability a rounding error out of range.
        predicted = predicted.clip(0, 1) if target.classes else target.untransform(predicted)
        if kept is not None:
            kept[start:stop] = predicted
        advance(stop - start)
        return np.einsum("r,rpo->po", rows.weight, predicted), draws

    with task("Partial dependence", len(data)) as advance:
        sums, draws = zip(*run_blocks(add_up, len(data), size), strict=True)
    return Dependence(target, tuple(grids), sum(sums) / total, kept, None if draws[0] is None else sum(draws) / total)
