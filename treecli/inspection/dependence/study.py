"""From what a user asks for to an effect: the grids, every model's curves, and their clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.names import LevelIndex
from treecli.data.schema import Column, Schema
from treecli.features.calendar import CalendarPart
from treecli.inspection.dependence.derived import following_sources
from treecli.inspection.dependence.effect import BAND_LEVEL, Effect
from treecli.inspection.dependence.estimate import Population
from treecli.inspection.dependence.grid import POINTS, TAIL, DatePart, Grid, given_grid, make_grid, on_scale, part_grid
from treecli.inspection.dependence.partial import Dependence, cluster_curves, partial_dependence, sampled_dependence
from treecli.inspection.importance import direct_measure
from treecli.inspection.staged import as_pipeline, features_reading
from treecli.model.abilities import Posterior, Predictor, TreePredictor
from treecli.model.pipeline import Pipeline, learner_of
from treecli.runtime.errors import UserError, counted
from treecli.runtime.naming import option
from treecli.runtime.progress import task, warn
from treecli.trees.ensemble import leaf_mask

MOST_POINTS = 10_000
MOST_CLUSTERS = 9
MOST_STEPS = 500
LEVELS = 100
PAIR_POINTS = (8, 25)  # the least and most to a side of a heat map
ROWS_PER_CELL = 3
LEAST_PART_SHARE = 0.03


class Subject(NamedTuple):
    """A model, and the rows as it encodes them."""

    name: str
    predictor: Predictor
    rows: Dataset
    population: Population | None = None  # the same rows, if a sample of them may do

    def dependence(self, grids: Sequence[Grid], ice: bool = False) -> Dependence:
        if ice or self.population is None:
            return partial_dependence(self.predictor, self.rows, grids, ice)
        return sampled_dependence(self.population, grids)


@dataclass(frozen=True)
class EffectOptions:
    """The options of `pdp`."""

    grid: int | None = None
    values: Sequence[Sequence[Any]] = ()  # for each column in turn
    blanks: bool = False
    ice: bool = False
    center: bool = False
    clusters: int | None = None
    points: bool = False
    interval: float | None = None

    def check(self, columns: int, models: int) -> None:
        if self.grid is not None and not 2 <= self.grid <= MOST_POINTS:
            raise UserError(f"{option('grid')} is a number of points, from 2 to {MOST_POINTS:,}, not {self.grid}.")
        if self.clusters is not None and not 2 <= self.clusters <= MOST_CLUSTERS:
            raise UserError(f"{option('clusters')} must be from 2 to {MOST_CLUSTERS}, not {self.clusters}.")
        if self.interval is not None and not 0 < self.interval < 1:
            raise UserError(f"{option('interval')} is a share between 0 and 1, such as 0.9, not {self.interval}.")
        if len(self.values) > columns:
            raise UserError(
                f"Give {option('values')} at most once for each column of {option('feature')}, in the same order."
            )
        if (self.ice or self.clusters) and (columns > 1 or models > 1):
            raise UserError(
                f"{option('ice')} and {option('clusters')} draw one column of one model. "
                f"Drop {option('versus')}, or the second column."
            )
        if self.points and self.center:
            raise UserError(
                f"{option('points')} lays the data under the curve, "
                f"and {option('center')} moves the curve off it. Use one."
            )


def leading_columns(predictor: Predictor, rows: Dataset, count: int) -> list[int]:
    """The columns that rank highest by the model's own measure, short of those that it does not use."""
    measure = predictor.importances().get(direct_measure(predictor) or "", np.ones(len(rows.x)))
    ranked = [int(at) for at in np.argsort(-measure, kind="stable") if np.isfinite(on_scale(rows.x[at])).any()]
    return ([at for at in ranked if measure[at] > 0] or ranked or [0])[:count]


def leading_parts(predictor: Predictor, position: int) -> list[DatePart]:
    """The parts of a date that its own curve holds still, where the model makes much use of them."""
    if not isinstance(predictor, Pipeline) or (measure := direct_measure(predictor.learner)) is None:
        return []
    stage, amounts = predictor.stage, predictor.learner.importances()[measure]
    parts = [
        DatePart(position, maker.part)
        for value, amount in zip(stage.outputs, amounts, strict=True)
        if isinstance(maker := stage.makers[value], CalendarPart) and maker.inputs == (position,)
        if maker.part in ("hour", "weekday") and amount > LEAST_PART_SHARE * amounts.sum()
    ]
    return list(dict.fromkeys(parts))


def _has_cycles(predictor: Predictor, position: int) -> bool:
    transformers = predictor.stage.transformers if isinstance(predictor, Pipeline) else ()
    return any(isinstance(each, CalendarPart) and each.inputs == (position,) for each in transformers)


def _of_one_date(first: Grid, second: Grid) -> list[Grid]:
    """Two grids may change one date only if neither undoes the other."""
    if "hour" not in (first.part, second.part) or None in (first.part, second.part):
        raise UserError(
            f"{first.column.name!r} and {second.column.name!r} cannot be set apart from each other. "
            "Of one date, the hour goes with the weekday or the month."
        )
    return [first, second]


def _grids(subjects: Sequence[Subject], positions: Sequence[int | DatePart], request: EffectOptions) -> list[Grid]:
    rows = subjects[0].rows
    side = int(np.clip(np.sqrt(len(rows) / ROWS_PER_CELL), *PAIR_POINTS))
    grids = []
    for axis, position in enumerate(positions):
        given = request.values[axis] if axis < len(request.values) else None
        if isinstance(position, DatePart):
            grid = part_grid(rows, position, given)
        elif (column := rows.schema.columns[position]).kind == "text":
            raise UserError(
                f"{column.name!r} is free text, which has no values to draw a curve along. "
                "`importance` tells how much it matters, and `explain` what it adds to each row."
            )
        elif given is not None:
            grid = given_grid(position, column, given)
        else:
            sizes = (LEVELS, PAIR_POINTS[1] + 5) if column.levels else (POINTS, side)
            has_cycles = any(
                _has_cycles(each.predictor, names.index(column.name))
                for each in subjects
                if column.name in (names := each.rows.schema.names)
            )
            size, tail = request.grid or sizes[len(positions) - 1], 0 if request.points else TAIL
            grid = make_grid(rows, position, size, tail, has_cycles)
        if request.blanks and not np.isnan(grid.values).any():
            grid = grid._replace(values=np.append(grid.values, np.nan))
        grids.append(grid)
    if len(grids) == 2 and grids[0].position == grids[1].position:
        return _of_one_date(*grids)
    return grids


def _grid_for(other: Subject, grid: Grid, own: Column) -> Grid:
    """The same values as another model encodes them. To it, a level that it never saw is a blank."""
    schema, name = other.rows.schema, own.name
    if name not in schema.names:
        raise UserError(f"The model {other.name} does not use {name!r}. Choose a column that all the models use.")
    column = schema.columns[position := schema.names.index(name)]
    if column.kind != own.kind:
        raise UserError(f"{name!r} is a {column.kind} to the model {other.name}, and a {own.kind} to the first.")
    if not column.levels:
        return grid._replace(position=position, column=grid.column if grid.part else column)
    levels = LevelIndex(column.levels)
    codes = [None if np.isnan(value) else levels.get(grid.column.spell(value)) for value in grid.values]
    return Grid(position, column, np.array(codes, dtype=np.float64))


def _other_dependence(other: Subject, first: Dependence, schema: Schema) -> Dependence:
    mine, theirs = first.target, other.rows.schema.target
    if mine.name != theirs.name or set(mine.classes) != set(theirs.classes):
        raise UserError(
            f"{option('versus')} needs models of the same target and classes; the model {other.name} differs."
        )
    grids = [_grid_for(other, grid, schema.columns[grid.position]) for grid in first.grids]
    found = other.dependence(grids)
    if mine.classes == theirs.classes:
        return found
    order = [theirs.classes.index(name) for name in mine.classes]
    return replace(
        found, target=mine, mean=found.mean[:, order], draws=None if found.draws is None else 1 - found.draws
    )


def _at_cuts(splits: list[np.ndarray], grid: Grid, features: list[int]) -> Grid:
    cuts = np.unique(np.concatenate([each["threshold"][np.isin(each["feature"], features)] for each in splits]))
    low, high = grid.values.min(), grid.values.max()
    return grid._replace(values=np.r_[low, cuts[(cuts > low) & (cuts <= high)], high])


def _steps(subject: Subject, grids: list[Grid]) -> Dependence | None:
    """A lone tree's effect is constant between its cuts, so measuring it at each gives all of it. That does not hold
    for a column of which it reads other features."""
    predictor, rows, learner = subject.predictor, subject.rows, learner_of(subject.predictor)
    if not isinstance(learner, TreePredictor) or isinstance(learner, Posterior) or len(learner.trees.depths) != 1:
        return None
    if any(grid.part or grid.column.levels or len(grid.values) < 2 or np.isnan(grid.values).any() for grid in grids):
        return None
    if following_sources(predictor, rows, [grid.position for grid in grids])[0] is not predictor:
        return None
    pipeline, trees, at_cuts = as_pipeline(predictor, len(rows.x), rows.texts), learner.trees, []
    splits = [trees.nodes[~leaf_mask(trees.nodes)]]
    if len(trees.surrogates) and np.isnan(pipeline.features(rows.x)).any():
        splits.append(trees.surrogates)
    for grid in grids:
        features = features_reading(pipeline.stage, [grid.position])
        made = [feature for feature in features if pipeline.stage.outputs[feature] != grid.position]
        if any(np.isin(each["feature"], made).any() for each in splits):
            return None
        at_cuts.append(_at_cuts(splits, grid, features))
    is_few = prod(len(grid.values) for grid in at_cuts) <= MOST_STEPS
    return partial_dependence(predictor, rows, at_cuts) if is_few else None


def _clusters(found: Dependence, rows: Dataset, count: int | None, seed: int) -> np.ndarray | None:
    if count is None or found.curves is None:
        return None
    clusters = cluster_curves(found.curves, rows.weight, count, seed)
    if (shapes := clusters.max() + 1) < count:
        warn(f"The curves of {found.grids[0].column.name!r} have only {counted(shapes, 'shape')}.")
    return clusters


def study(
    subjects: Sequence[Subject], positions: Sequence[int | DatePart], request: EffectOptions, seed: int = 0
) -> Effect:
    """The effect of one or two of the first subject's columns."""
    request.check(len(positions), len(subjects))
    has_draws = any(isinstance(learner_of(each.predictor), Posterior) for each in subjects)
    if request.interval and (len(positions) > 1 or not has_draws):
        raise UserError(
            f"{option('interval')} sets the credible band of one column's curve, which needs posterior draws: bart."
        )
    subject, *others = subjects
    grids = _grids(subjects, positions, request)
    first = subject.dependence(grids, request.ice or bool(request.clusters))
    by_model = {subject.name: first} | {
        other.name: _other_dependence(other, first, subject.rows.schema) for other in others
    }
    steps = _steps(subject, grids)
    if request.center:
        by_model = {name: each.centred() for name, each in by_model.items()}
        steps = steps and replace(steps, mean=steps.mean - first.mean[:1])
    clusters = _clusters(first, subject.rows, request.clusters, seed)
    return Effect(
        by_model, subject.rows, request.center, request.points, request.interval or BAND_LEVEL, clusters, steps
    )


def study_each(
    subjects: Sequence[Subject], column_sets: Sequence[Sequence[int | DatePart]], request: EffectOptions, seed: int
) -> list[Effect]:
    effects = []
    with task("Effects", len(column_sets) if len(column_sets) > 1 else None) as advance:
        for positions in column_sets:
            effects.append(study(subjects, positions, request, seed))
            advance(1)
    return effects
