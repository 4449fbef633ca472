"""Rows' predictions at every point of a grid, by the quickest exact way that a predictor allows."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np

from treecli.config.losses import Link
from treecli.data.dataset import Dataset
from treecli.inspection.dependence.grid import Grid
from treecli.inspection.dependence.walk import MOST_POINTS, NO_COLUMN, GridPlan, Queues, add_steps, make_plan
from treecli.model.abilities import Posterior, Predictor, TreePredictor
from treecli.model.links import apply_link
from treecli.model.terms import Tabulated
from treecli.runtime.arrays import Floats
from treecli.runtime.parallel import checkpoint
from treecli.trees.ensemble import Ensemble
from treecli.trees.predict import LANES

CELLS_AT_A_TIME = 1 << 19  # of overwritten rows
STEPS_PER_CALL = 1 << 20  # row-trees

Scorer = Callable[[Floats], Floats]  # from x[column, row] to scores [row, point, output]
# From some rows to their predictions [row, point, output], and any weighted sums of their draws [point, draw].
Curves = Callable[[Dataset], tuple[Floats, Floats | None]]


def grid_points(grids: Sequence[Grid]) -> Floats:
    """[axis, point]: every combination of the grids' values, the last axis changing fastest."""
    return np.array([each.ravel() for each in np.meshgrid(*(grid.values for grid in grids), indexing="ij")])


def by_overwriting(function: Callable[[Floats], Floats], grids: Sequence[Grid], x: Floats) -> Floats:
    """[row, point, value]: `function` of the rows with the grids' columns overwritten, some points at a time."""
    points, rows, parts = grid_points(grids), x.shape[1], []
    step = max(CELLS_AT_A_TIME // x.size, 1)
    for start in range(0, points.shape[1], step):
        checkpoint()
        some = points[:, start : start + step]
        copies = np.tile(x, some.shape[1])
        copies[[grid.position for grid in grids]] = some.repeat(rows, axis=1)
        parts.append(function(copies).reshape(some.shape[1], rows, -1))
    return np.concatenate(parts).transpose(1, 0, 2)


def _plan(trees: Ensemble, grids: Sequence[Grid]) -> GridPlan:
    """The kernels' first axis is the one that changes fastest. A lone grid gets a second of one point."""
    values = [np.array(grid.values) for grid in reversed(grids)] + [np.zeros(1)]
    columns = np.array([grid.position for grid in reversed(grids)] + [NO_COLUMN])
    plan = GridPlan(np.empty(len(trees.nodes), dtype=np.uint8), np.empty((len(trees.nodes), 2), dtype=np.uint64))
    plan.points[trees.starts[:-1]] = [(1 << len(each)) - 1 for each in values[:2]]
    make_plan(trees, columns, (values[0], values[1]), plan)
    return plan


def _walk(trees: Ensemble, plan: GridPlan, sizes: list[int], x: Floats) -> Floats:
    """[row, output, *sizes]: the trees' sums."""
    rows, count = x.shape[1], len(trees.depths)
    steps = np.zeros((rows, len(trees.base), *(size + 1 for size in sizes)))
    shape = np.array([len(trees.base), steps.shape[2] if len(sizes) == 2 else 1, steps.shape[-1]])
    visits = min(np.diff(trees.starts).max(initial=0), np.prod(sizes) * (trees.depths.max(initial=0) + 1))
    queues = Queues(*np.empty((2, LANES * visits + 2), dtype=np.uint64))
    per_call = max(STEPS_PER_CALL // rows, 1)
    for first in range(0, count, per_call):
        checkpoint()
        add_steps(trees, plan, (first, min(first + per_call, count)), x, queues, (steps.reshape(-1), shape))
    for axis in range(2, steps.ndim):
        np.cumsum(steps, axis=axis, out=steps)
    return steps[..., :-1] if len(sizes) == 1 else steps[..., :-1, :-1]


def _tree_scorer(trees: Ensemble, grids: Sequence[Grid]) -> Scorer:
    sizes = [len(grid.values) for grid in grids]
    stretches = [[slice(start, start + MOST_POINTS) for start in range(0, size, MOST_POINTS)] for size in sizes]
    tiles = []
    for tile in product(*stretches):
        parts = [grid._replace(values=grid.values[stretch]) for grid, stretch in zip(grids, tile, strict=True)]
        tiles.append((tile, _plan(trees, parts), [len(part.values) for part in parts]))

    def score(x: Floats) -> Floats:
        sums = np.empty((x.shape[1], len(trees.base), *sizes))
        for tile, plan, tile_sizes in tiles:
            sums[slice(None), slice(None), *tile] = _walk(trees, plan, tile_sizes, x)
        return sums.reshape(*sums.shape[:2], -1).transpose(0, 2, 1) + trees.base

    return score


def _table_scorer(predictor: Tabulated, grids: Sequence[Grid]) -> Scorer:
    """A term is looked up only along the grids that it reads."""

    def score(x: Floats) -> Floats:
        rows, sums = x.shape[1], {(): predictor.intercept.reshape(1, *[1] * len(grids), -1)}
        values = dict(enumerate(x.reshape(len(x), rows, *[1] * len(grids))))
        for axis, grid in enumerate(grids):
            values[grid.position] = grid.values.reshape([-1 if at == axis + 1 else 1 for at in range(len(grids) + 1)])
        for term in predictor.terms:
            cells = [axis.cells(values[axis.column].ravel()).reshape(values[axis.column].shape) for axis in term.axes]
            found = term.scores[tuple(cells)]
            sums[found.shape] = sums.get(found.shape, 0) + found
        shape = (rows, *(len(grid.values) for grid in grids), len(predictor.intercept))
        return sum(sums.values(), np.zeros(shape)).reshape(rows, -1, shape[-1])

    return score


def _posterior_scorer(predictor: Posterior, grids: Sequence[Grid]) -> Scorer:
    part = predictor.part_reading([grid.position for grid in grids])
    return lambda x: (predictor.scores(x) - part.scores(x))[:, None] + by_overwriting(part.scores, grids, x)


def _scorer(predictor: Predictor, grids: Sequence[Grid]) -> Scorer | None:
    if isinstance(predictor, Posterior):
        return _posterior_scorer(predictor, grids)
    if isinstance(predictor, TreePredictor) and not (predictor.trees.by_median or len(predictor.trees.surrogates)):
        return _tree_scorer(predictor.trees, grids)
    return _table_scorer(predictor, grids) if isinstance(predictor, Tabulated) else None


def _curves_of_scores(predictor: Predictor, grids: Sequence[Grid]) -> Curves:
    scorer = _scorer(predictor, grids) or partial(by_overwriting, predictor.scores, grids)

    def curves(rows: Dataset) -> tuple[Floats, None]:
        scores = scorer(rows.x) if rows.offset is None else scorer(rows.x) + rows.offset[:, None, None]
        return apply_link(predictor.link, scores.reshape(-1, scores.shape[2])).reshape(*scores.shape[:2], -1), None

    return curves


def _curves_of_draws(predictor: Posterior, link: Link, grids: Sequence[Grid]) -> Curves:
    columns = [grid.position for grid in grids]
    part, points = predictor.part_reading(columns), grid_points(grids).T

    def curves(rows: Dataset) -> tuple[Floats, Floats]:
        rest, x, means, sums = predictor.score_draws(rows.x) - part.score_draws(rows.x), rows.x.copy(), [], []
        for point in points:
            checkpoint()
            x[columns] = point[:, None]
            draws = apply_link(link, (rest + part.score_draws(x)).reshape(-1, 1))[:, -1].reshape(rest.shape)
            means.append(draws.mean(axis=1))
            sums.append(np.einsum("r,rd->d", rows.weight, rows.schema.target.untransform(draws)))
        mean = np.column_stack(means)
        return np.stack([1 - mean, mean] if link != "identity" else [mean], axis=2), np.array(sums)

    return curves


def make_curves(predictor: Predictor, grids: Sequence[Grid]) -> Curves:
    """A function that gives what `predictor.predict` would, with the grids' columns overwritten.

    Draws are visited for a curve's credible band, and wherever the prediction is their mean after a link.
    """
    if isinstance(predictor, Posterior) and (len(grids) == 1 or predictor.link != "identity"):
        return _curves_of_draws(predictor, predictor.link, grids)
    return _curves_of_scores(predictor, grids)
