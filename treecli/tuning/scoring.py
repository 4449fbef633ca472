"""Scoring one trial on one fold. The folds' tables live on between trials, and with them the families' bins."""

import time
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from treecli.config.schema import Config
from treecli.config.space import Dimension, Values, with_values
from treecli.data.dataset import Dataset
from treecli.model.abilities import Fit, Training
from treecli.model.metrics import Metric, find_metric
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import UserError
from treecli.runtime.limits import require_memory
from treecli.runtime.parallel import OutOfTime, until
from treecli.runtime.progress import muted
from treecli.validation.calibration import Predicted
from treecli.validation.fitting import fit_family, has_out_of_bag
from treecli.validation.folds import plan_folds


class Course(NamedTuple):
    """What all trials share."""

    config: Config
    folds: list[tuple[Dataset, Dataset | None]]  # rows to fit and to score; None scores out of bag
    tree_counts: Ints | None  # rising: those to read off each fit's curve

    @property
    def metric(self) -> Metric:
        return find_metric(self.folds[0][0].schema.target, self.config.cv.metric)


class Heat(NamedTuple):
    """A trial on one fold."""

    values: Values
    fold: int
    deadline: float


class Score(NamedTuple):
    losses: Floats  # one for each of the tree counts, or just one
    seconds: float


def _is_bagged(data: Dataset, config: Config) -> bool:
    """Out-of-bag rows stand in for folds, unless time order or the user's own folds must be kept."""
    return has_out_of_bag(config, data) and data.fold is None and config.cv.repeats == 1


def _is_measurable(rows: Dataset, metric: Metric) -> bool:
    """AUC needs both classes, say."""
    guess = np.full((len(rows), max(rows.schema.class_count, 1)), 0.5)
    return len(rows) > 0 and not np.isnan(metric.compute(rows.y, guess, rows.weight))


def _folds(data: Dataset, config: Config, metric: Metric) -> list[tuple[Dataset, Dataset | None]]:
    if _is_bagged(data, config):
        return [(data, None)]
    plan = plan_folds(data, config)
    require_memory(2 * data.x.nbytes * len(plan), f"Keeping {len(plan):,} folds", "Use fewer --folds or --repeats.")
    plan = plan if data.time is None else plan[::-1]  # the latest fold tells most, so it goes first
    folds = [(data.take(fold.split.train), data.take(fold.split.test)) for fold in plan]
    if not (measurable := [fold for fold in folds if _is_measurable(fold[1], metric)]):
        raise UserError(
            f"{metric.name} cannot be measured on folds this small. Use fewer --folds, or another --metric."
        )
    return list(measurable)


def _curve_name(data: Dataset, metric: Metric) -> str | None:
    """The entry of a learning curve that gives the metric; `error` is 1 - accuracy."""
    transform = data.schema.target.transform
    names = {"logloss": "logloss", "accuracy": "error", f"{transform}_rmse" if transform else "rmse": "rmse"}
    return names.get(metric.name)


def lay_course(data: Dataset, config: Config, space: list[Dimension]) -> tuple[Course, list[Dimension]]:
    """The course, and what is left of the space: `trees` needs no trials if one fit's curve scores every count."""
    metric = find_metric(data.schema.target, config.cv.metric)
    folds, trees = _folds(data, config, metric), next((each for each in space if each.name == "trees"), None)
    if not (trees and config.model.nests_trees and _curve_name(data, metric)) or None in trees.choices:
        return Course(config, folds, None), space
    counts = np.arange(int(trees.bounds.low), int(trees.bounds.high) + 1) if trees.bounds else np.sort(trees.choices)
    config = replace(config, model=with_values(config.model, {"trees": int(counts[-1])}))
    return Course(config, folds, counts), [each for each in space if each is not trees]


def trial_config(config: Config, values: Values) -> Config:
    """The family's quick stand-in for these values."""
    return replace(config, model=with_values(with_values(config.model, values).for_trial(), values))


def is_lightened(config: Config, values: Values) -> bool:
    return trial_config(config, values).model != with_values(config.model, values)


def _losses(course: Course, fit: Fit, train: Dataset, test: Dataset | None) -> Floats:
    if test is None and fit.held_out is None:
        raise UserError("These settings leave no row out of bag to score trials on. Lower subsample.")
    if course.tree_counts is not None:
        name = _curve_name(train, course.metric)
        curve = fit.log[f"{'oob' if test is None else 'valid'}_{name}"] - (name == "error")
        return np.nan_to_num(curve[np.minimum(course.tree_counts, len(curve)) - 1], nan=np.inf)
    if test is not None:
        return np.array([course.metric.loss(test.y, fit.predictor.predict(test.x, test.offset), test.weight)])
    assert fit.held_out
    return np.array([course.metric.loss(*Predicted(train, fit.held_out.predicted).known())])


def run_heat(course: Course, heat: Heat) -> Score | UserError | None:
    """None if time runs out. A trial may stop early on the fold that scores it: its loss only ranks it."""
    started, (train, test) = time.perf_counter(), course.folds[heat.fold]
    try:
        with muted(), until(heat.deadline):
            training = Training(train, course.config.seed, test, may_stop_on_valid=True, is_inner=True)
            losses = _losses(course, fit_family(trial_config(course.config, heat.values), training), train, test)
    except UserError as error:
        return error
    except OutOfTime:
        return None
    if not np.isfinite(losses.min()):
        return UserError(f"The trial's {course.metric.name} is not a finite number. Try another --metric.")
    return Score(losses, time.perf_counter() - started)
