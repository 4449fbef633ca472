"""Averaging rows' curves, and grouping them by their shape with k-means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.schema import Target
from treecli.inspection.dependence.curves import make_curves, moving_and_fixed, steps_per_curve
from treecli.inspection.dependence.derived import following_sources
from treecli.inspection.dependence.estimate import Estimate, Population
from treecli.inspection.dependence.grid import Grid
from treecli.inspection.sampling import CHEAP_STEPS, FIRST_ROWS, growing_samples
from treecli.inspection.staged import as_pipeline, features_reading
from treecli.model.abilities import Posterior, Predictor
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.limits import require_memory
from treecli.runtime.naming import option
from treecli.runtime.parallel import checkpoint, run_blocks
from treecli.runtime.progress import task
from treecli.runtime.random import generator
from treecli.trees.predict import LANES

STARTS = 4
MOST_ROUNDS = 50
MOST_FITTED_ROWS = 5000
SAME = 1e-9  # curves this close, for their size, differ only by rounding


def _distances(shapes: Floats, centres: Floats) -> Floats:
    """[row, centre], squared."""
    return (shapes**2).sum(axis=1)[:, None] - 2 * shapes @ centres.T + (centres**2).sum(axis=1)


def _first_centres(shapes: Floats, weight: Floats, count: int, random: np.random.Generator) -> Floats:
    """k-means++. It stops early if there are no more distinct shapes."""
    centres, gaps = list[Floats](), np.full(len(shapes), np.inf)
    chances = weight
    while len(centres) < count and chances.any():
        centres.append(shapes[random.choice(len(shapes), p=chances / chances.sum())])
        gaps = np.minimum(gaps, ((shapes - centres[-1]) ** 2).mean(axis=1))
        chances = weight * gaps * (gaps > SAME**2)
    return np.array(centres)


def _settle(shapes: Floats, weight: Floats, centres: Floats) -> tuple[float, Floats]:
    """Lloyd's rounds: the weighted squared distance that is left, and the centres."""
    for _ in range(MOST_ROUNDS):
        checkpoint()
        distances = _distances(shapes, centres)
        members = (distances.argmin(axis=1) == np.arange(len(centres))[:, None]) * weight
        members = members[members.any(axis=1)]
        before, centres = centres, members @ shapes / members.sum(axis=1, keepdims=True)
        if np.array_equal(before, centres):
            break
    return float(weight @ distances.min(axis=1)), centres


def cluster_curves(curves: Floats, weight: Floats, count: int, seed: int) -> Ints:
    """Each row's cluster, the heaviest being 0, for `curves[row, point, output]`. A curve's height plays no part."""
    shapes = (curves - curves.mean(axis=1, keepdims=True)).reshape(len(curves), -1)
    shapes = (shapes - shapes.mean(axis=0)) / (np.abs(curves).max() or 1)
    random = generator(seed, "clusters")
    some = random.permutation(len(shapes))[:MOST_FITTED_ROWS]
    fitted = shapes[some], weight[some]
    trials = [_settle(*fitted, _first_centres(*fitted, count, random)) for _ in range(STARTS)]
    labels = _distances(shapes, min(trials, key=lambda trial: trial[0])[1]).argmin(axis=1)
    return np.argsort(np.argsort(-np.bincount(labels, weight), kind="stable"))[labels]


MOST_BLOCK_ROWS = 1024  # blocks do not depend on the threads, so neither do the sums
BLOCK_VALUES = 1 << 20
BLOCK_FEATURES = 1 << 22  # values, of those that change from point to point
ICE_COPIES = 8  # of the curves, by the time that they are centred, clustered and in a table
LEAST_BLOCKS = 4  # so that threads share even a small sample
FIRST_ROWS_OF_PAIRS = 128  # a heat map costs more, and shows less
MOST_SAMPLED_VALUES = 1 << 25
DRAW_BLOCK_ROWS = 512  # few enough for their draws to stay in the cache


@dataclass(frozen=True, eq=False)
class Dependence:
    """Predictions are in the target's own units, or probabilities with an output a class. The points are
    all the combinations of the grids' values, the last grid changing fastest."""

    target: Target
    grids: tuple[Grid, ...]
    mean: Floats  # [point, output]
    used: int  # rows
    error: float = 0.0  # the largest standard error, if those were a sample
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

    def moved_to(self, estimate: Estimate) -> "Dependence":
        """With a better estimate of the mean, which the draws follow."""
        draws = None if self.draws is None else self.draws + (estimate.mean - self.mean)[:, -1:]
        if draws is not None and self.target.classes:
            draws = draws.clip(0, 1)
        return replace(self, mean=estimate.mean, error=estimate.error, draws=draws)

    def band(self, level: float) -> Floats | None:
        """[2, point]: credible limits for the last output."""
        return None if self.draws is None else np.quantile(self.draws, [(1 - level) / 2, (1 + level) / 2], axis=1)


class _Averaging:
    """Weighted sums of rows' curves, which grow as rows are added."""

    def __init__(self, predictor: Predictor, data: Dataset, grids: Sequence[Grid], ice: bool = False) -> None:
        self.target, self.grids = data.schema.target, tuple(grids)
        self.shape = (prod(len(grid.values) for grid in grids), task_of(self.target).outputs)
        predictor, self.data = following_sources(predictor, data, [grid.position for grid in grids])
        pipeline = as_pipeline(predictor, len(self.data.x), data.texts)
        varied = features_reading(pipeline.stage, (grid.position for grid in grids))
        most = DRAW_BLOCK_ROWS if isinstance(pipeline.learner, Posterior) else MOST_BLOCK_ROWS
        size = int(np.clip(BLOCK_VALUES // prod(self.shape), 16, most))
        self.block_rows = max(min(size, BLOCK_FEATURES // ((len(varied) or 1) * self.shape[0])), 1)
        held = len(data) * (ICE_COPIES if ice else 1 / self.block_rows) + ICE_COPIES * self.block_rows
        way_out = f"Use a smaller {option('grid')} or fewer {option('rows')}."
        require_memory(8 * held * prod(self.shape), "This partial dependence", way_out)
        moving, self.fixed = moving_and_fixed(pipeline, varied)
        self.curves = make_curves(moving, grids)
        self.sums: list[tuple[Floats, Floats | None]] = []
        self.weight = 0.0

    def add(self, chosen: Ints, kept: Floats | None, advance: Callable[[float], None]) -> None:
        """Any `kept[row, point, output]` gets their curves."""
        fixed = None if self.fixed is None else self.fixed.scores(self.data.x[:, chosen])

        def add_up(start: int, stop: int) -> tuple[Floats, Floats | None]:
            rows = self.data.take(chosen[start:stop])
            predicted, draws = self.curves(rows, None if fixed is None else fixed[start:stop])
            predicted = task_of(self.target).in_own_units(predicted)
            if kept is not None:
                kept[start:stop] = predicted
            advance(stop - start)
            return np.einsum("r,rpo->po", rows.weight, predicted), draws

        self.sums += run_blocks(add_up, len(chosen), min(self.block_rows, max(len(chosen) // LEAST_BLOCKS, LANES)))
        self.weight += self.data.weight[chosen].sum()

    def result(self, used: int) -> Dependence:
        sums, draws = zip(*self.sums, strict=True)
        by_draw = None if draws[0] is None else np.sum(draws, axis=0) / self.weight
        return Dependence(self.target, self.grids, np.sum(sums, axis=0) / self.weight, used, draws=by_draw)


def partial_dependence(predictor: Predictor, data: Dataset, grids: Sequence[Grid], ice: bool = False) -> Dependence:
    """The weighted mean over `data` at each point of one or two grids; with `ice`, each row's curve too."""
    averaging = _Averaging(predictor, data, grids, ice)
    kept = np.empty((len(data), *averaging.shape)) if ice else None
    with task("Partial dependence", len(data)) as advance:
        averaging.add(np.arange(len(data)), kept, advance)
    return replace(averaging.result(len(data)), curves=kept)


def sampled_dependence(population: Population, grids: Sequence[Grid]) -> Dependence:
    """`partial_dependence`, from no more rows than its picture needs, unless all of them cost little."""
    predictor, data = population.predictor, population.rows
    if len(data) <= population.few_rows or len(data) * steps_per_curve(predictor, grids) <= CHEAP_STEPS:
        return partial_dependence(predictor, data, grids)
    averaging = _Averaging(predictor, data, grids)
    kept = np.empty((min(len(data), MOST_SAMPLED_VALUES // prod(averaging.shape)), *averaging.shape))
    for some in growing_samples(len(data), FIRST_ROWS if len(grids) == 1 else FIRST_ROWS_OF_PAIRS):
        may_stop = some.stop < len(kept)
        with task(f"Partial dependence over {some.stop:,} rows", some.stop - some.start) as advance:
            averaging.add(population.order[some], kept[some] if may_stop else None, advance)
        if may_stop and (found := population.estimate(grids, kept[: some.stop])).is_precise:
            return averaging.result(some.stop).moved_to(found)
    return averaging.result(len(data))
