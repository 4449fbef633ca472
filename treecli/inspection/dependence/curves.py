"""Rows' predictions at every point of a grid, by the quickest exact way that a predictor allows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from treecli.data.dataset import Dataset
from treecli.inspection.dependence.grid import Grid
from treecli.inspection.dependence.trees import Scorer, Varied, tree_scorer, trees_reading
from treecli.inspection.sampling import steps_per_row
from treecli.inspection.staged import altered_together, features_reading, sums_paths
from treecli.model.abilities import Posterior, Predictor, TreePredictor
from treecli.model.links import apply_link
from treecli.model.pipeline import Pipeline, learner_of
from treecli.model.terms import Tabulated
from treecli.runtime.arrays import Floats
from treecli.runtime.parallel import checkpoint
from treecli.trees.ensemble import take_trees

CELLS_AT_A_TIME = 1 << 19  # of overwritten rows
DEEPEST_TO_PART = 16  # on average; deeper trees read nearly every feature, and are costly to copy

# From some rows, and any scores [row, output] to add, to their predictions [row, point, output] and any weighted sums
# of their draws [point, draw].
Curves = Callable[[Dataset, Floats | None], tuple[Floats, Floats | None]]


def _on_grids(pipeline: Pipeline, grids: Sequence[Grid], x: Floats) -> tuple[Floats, Varied]:
    """The rows' own features, and what becomes of those that depend on the grids' columns."""
    values, replaced = pipeline.stage.values(x, pipeline.texts), Varied()
    by_row = [each.reshape(-1, *[1] * len(grids)) for each in values]
    for axis, grid in enumerate(grids):
        points = grid.values.reshape([-1 if at == axis + 1 else 1 for at in range(len(grids) + 1)])
        replaced[grid.position] = grid.overwrite(replaced.get(grid.position, by_row[grid.position]), points)
    return pipeline.stage.features(values), altered_together(pipeline, by_row, replaced)


def _overwritten(sizes: list[int], x: Floats, varied: Varied, step: int) -> Iterator[Floats]:
    """[feature, point × row], so many points at a time. The last grid changes fastest."""
    by_point = {
        feature: np.moveaxis(np.broadcast_to(each, (x.shape[1], *sizes)), 0, -1) for feature, each in varied.items()
    }
    for start in range(0, prod(sizes), step):
        checkpoint()
        points = np.unravel_index(np.arange(start, min(start + step, prod(sizes))), sizes)
        copies = np.tile(x, len(points[0]))
        for feature, values in by_point.items():
            copies[feature] = values[points].ravel()
        yield copies


def _by_overwriting(function: Callable[[Floats], Floats], sizes: list[int], x: Floats, varied: Varied) -> Floats:
    """[row, point, value]"""
    parts = [function(copies) for copies in _overwritten(sizes, x, varied, max(CELLS_AT_A_TIME // x.size, 1))]
    return np.concatenate(parts).reshape(prod(sizes), x.shape[1], -1).transpose(1, 0, 2)


def _table_scorer(predictor: Tabulated, sizes: list[int]) -> Scorer:
    """A term is looked up only along the grids that it reads."""

    def score(x: Floats, varied: Varied) -> Floats:
        rows, sums = x.shape[1], {(): predictor.intercept.reshape(1, *[1] * len(sizes), -1)}
        values = dict(enumerate(x.reshape(len(x), rows, *[1] * len(sizes)))) | varied
        for term in predictor.terms:
            cells = [axis.cells(values[axis.column].ravel()).reshape(values[axis.column].shape) for axis in term.axes]
            found = term.scores[tuple(cells)]
            sums[found.shape] = sums.get(found.shape, 0) + found
        shape = (rows, *sizes, len(predictor.intercept))
        return sum(sums.values(), np.zeros(shape)).reshape(rows, -1, shape[-1])

    return score


def steps_per_curve(predictor: Predictor, grids: Sequence[Grid]) -> int:
    """Roughly what a row costs."""
    points = prod(len(grid.values) for grid in grids)
    return steps_per_row(predictor) * (len(grids) ** 2 if sums_paths(learner_of(predictor)) else points)


def moving_and_fixed(pipeline: Pipeline, features: list[int]) -> tuple[Pipeline, Pipeline | None]:
    """Two whose scores add up to its own, if some of its trees read none of the features. Those need no walk."""
    learner = pipeline.learner
    if isinstance(learner, Posterior) or not sums_paths(learner) or not len(learner.trees.depths):
        return pipeline, None
    if learner.trees.depths.mean() > DEEPEST_TO_PART:
        return pipeline, None
    reads = trees_reading(learner.trees, np.isin(np.arange(len(pipeline.stage.outputs)), features))
    if reads.all():
        return pipeline, None
    moving, fixed = (take_trees(learner.trees, np.flatnonzero(chosen)) for chosen in (reads, ~reads))
    fixed = fixed._replace(base=np.zeros_like(fixed.base))
    return replace(pipeline, learner=TreePredictor(learner.link, moving)), replace(
        pipeline, learner=TreePredictor(learner.link, fixed)
    )


def _scorer(pipeline: Pipeline, grids: Sequence[Grid]) -> Scorer:
    learner, stage, sizes = pipeline.learner, pipeline.stage, [len(grid.values) for grid in grids]
    if isinstance(learner, Posterior):
        part = learner.part_reading(features_reading(stage, (grid.position for grid in grids)))
        return lambda x, varied: (
            (learner.scores(x) - part.scores(x))[:, None] + _by_overwriting(part.scores, sizes, x, varied)
        )
    if sums_paths(learner):
        _, example = _on_grids(pipeline, grids, np.full((stage.column_count, 2), np.nan))
        return tree_scorer(learner.trees, sizes, len(stage.outputs), example)
    if isinstance(learner, Tabulated):
        return _table_scorer(learner, sizes)
    return partial(_by_overwriting, learner.scores, sizes)


def _curves_of_scores(pipeline: Pipeline, grids: Sequence[Grid]) -> Curves:
    scorer = _scorer(pipeline, grids)

    def curves(rows: Dataset, fixed: Floats | None) -> tuple[Floats, None]:
        scores = scorer(*_on_grids(pipeline, grids, rows.x))
        scores = scores if fixed is None else scores + fixed[:, None]
        scores = scores if rows.offset is None else scores + rows.offset[:, None, None]
        return apply_link(pipeline.link, scores.reshape(-1, scores.shape[2])).reshape(*scores.shape[:2], -1), None

    return curves


def _curves_of_draws(pipeline: Pipeline, learner: Posterior, grids: Sequence[Grid]) -> Curves:
    part = learner.part_reading(features_reading(pipeline.stage, (grid.position for grid in grids)))
    link, sizes = pipeline.link, [len(grid.values) for grid in grids]

    def curves(rows: Dataset, _: Floats | None) -> tuple[Floats, Floats]:
        x, varied = _on_grids(pipeline, grids, rows.x)
        rest, means, sums = learner.score_draws(x) - part.score_draws(x), [], []
        for at_point in _overwritten(sizes, x, varied, 1):
            draws = apply_link(link, (rest + part.score_draws(at_point)).reshape(-1, 1))[:, -1].reshape(rest.shape)
            means.append(draws.mean(axis=1))
            sums.append(np.einsum("r,rd->d", rows.weight, rows.schema.target.untransform(draws)))
        mean = np.column_stack(means)
        return np.stack([1 - mean, mean] if link != "identity" else [mean], axis=2), np.array(sums)

    return curves


def make_curves(pipeline: Pipeline, grids: Sequence[Grid]) -> Curves:
    """A function that gives what `pipeline.predict` would, with the grids' columns overwritten.

    Draws are visited for a curve's credible band, and wherever the prediction is their mean after a link.
    """
    if isinstance(pipeline.learner, Posterior) and (len(grids) == 1 or pipeline.link != "identity"):
        return _curves_of_draws(pipeline, pipeline.learner, grids)
    return _curves_of_scores(pipeline, grids)
