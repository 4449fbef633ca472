"""Fitting on some rows and predicting the others. Every refit in treecli is made here."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.names import NameIndex
from treecli.data.schema import Schema
from treecli.data.splits import given_folds
from treecli.families.base import fit_family
from treecli.families.training import Fit, Training
from treecli.model.abilities import Predictor
from treecli.model.assessment import error_costs
from treecli.model.curves import Curves, mean_curves
from treecli.model.predictions import Basis, Predictions
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import UserError
from treecli.runtime.jobs import run_jobs
from treecli.runtime.progress import muted, warn
from treecli.validation.calibration import choose_cutoff
from treecli.validation.comparison import PooledFolds
from treecli.validation.resampling import Resampling, cv_folds


class FoldJob(NamedTuple):
    config: Config
    fold: int
    columns: list[int] | None = None  # if not all
    with_curves: bool = False  # on the test rows
    may_stop_early: bool = False  # on the test rows, whose error is then good only for ranking
    with_cutoff: bool = False  # if the config has costs; it is chosen within the training rows
    inspect: Callable[[Predictor, Dataset, int], Any] | None = None  # of the refit, the test rows and the fold


class FoldResult(NamedTuple):
    """It holds no table, as it may come from another machine."""

    rows: Ints
    predicted: Floats
    curves: Curves
    cutoff: float | None
    inspected: Any

    def predictions(self, resampling: Resampling, basis: Basis = "cv") -> Predictions:
        return Predictions(basis, resampling.tested, self.predicted, self.rows)


def at_low_effort(config: Config, rows: int) -> Config:
    """For refits that only rank or are averaged."""
    return msgspec.structs.replace(config, model=config.model.at_effort("low", rows))


def with_columns(config: Config, schema: Schema, columns: list[int]) -> Config:
    """The config with no parameter that names a column other than these."""
    index, kept = NameIndex(schema.names), set(columns)

    def is_dropped(name: str) -> bool:
        return bool(found := index.matches(name)) and kept.isdisjoint(found)

    return msgspec.structs.replace(config, model=config.model.without_columns(is_dropped))


def refit(config: Config, training: Training) -> Fit:
    """A quiet fit."""
    with muted():
        return fit_family(training, config.model)


def fit_fold(resampling: Resampling, job: FoldJob) -> FoldResult:
    config, (train, test) = job.config, resampling.parts(job.fold)
    if job.columns is not None:
        config = with_columns(config, train.schema, job.columns)
        train, test = train.keep_columns(job.columns), test.keep_columns(job.columns)
    costs = error_costs(train.schema.target, config.cv.costs) if job.with_cutoff else None
    eval_set = test if len(test) and (job.with_curves or job.may_stop_early) else None
    fit = refit(config, Training(train, config.seed, eval_set, job.may_stop_early, bool(costs) or not len(test)))
    if len(test):
        rows, predicted = resampling.folds[job.fold].split.test, fit.predictor.predict_rows(test)
    elif fit.held_out:
        rows, predicted = fit.held_out.positions, fit.held_out.values
    else:
        raise UserError("These settings leave no row out of bag to score on. Lower subsample.")
    cutoff = None
    if costs:
        with muted():
            within = train if given_folds(train) else replace(train, fold=None)
            cutoff = choose_cutoff(complete(fit, train, config).held_out or calibration_folds(within, config), costs)
    inspected = job.inspect(fit.predictor, test, job.fold) if job.inspect else None
    return FoldResult(rows, predicted, fit.curves, cutoff, inspected)


def fit_folds(config: Config, resampling: Resampling, label: str = "Refitting", **how: Any) -> list[FoldResult]:
    """`how` are the further fields of a `FoldJob`."""
    return run_jobs(fit_fold, resampling, [FoldJob(config, fold, **how) for fold in range(len(resampling))], label)


def pool(resampling: Resampling, results: Sequence[FoldResult], basis: Basis = "cv") -> Predictions:
    """The folds' predictions as one, in the order of the rows."""
    rows = np.concatenate([result.rows for result in results])
    order = np.argsort(rows, kind="stable")
    predicted, cutoffs = np.vstack([result.predicted for result in results])[order], None
    if results[0].cutoff is not None:
        cutoffs = np.concatenate([np.full(len(result.rows), result.cutoff) for result in results])[order]
    return Predictions(basis, resampling.tested, predicted, rows[order], cutoffs)


def pool_folds(resampling: Resampling, results: Sequence[FoldResult]) -> PooledFolds:
    """For folds that hold no row twice."""
    fold = np.empty(len(resampling.tested), dtype=np.int64)
    for number, result in enumerate(results):
        fold[result.rows] = number
    predictions = pool(resampling, results)
    return PooledFolds(predictions, fold[predictions.positions])


def cross_predict(config: Config, resampling: Resampling, label: str = "Refitting") -> Predictions:
    """Each test row's prediction by a model that was fitted without it."""
    return pool(resampling, fit_folds(config, resampling, label))


def calibration_folds(data: Dataset, config: Config) -> Predictions:
    return cross_predict(config, cv_folds(data, config), "Calibrating")


def complete(fit: Fit, data: Dataset, config: Config) -> Fit:
    """The fit with the held-out predictions that it asks for, and with a held-out curve if it lacks one."""
    lacks_curve = fit.curves.rounds and not (fit.curves.get("valid") or fit.curves.get("oob"))
    if fit.refits and fit.refits.splits:
        splits, basis, with_curves = fit.refits
        resampling, config = Resampling.of(data, splits), config if with_curves else at_low_effort(config, len(data))
        try:
            results = fit_folds(config, resampling, "Measuring", with_curves=with_curves)
        except UserError as error:  # the model itself is sound
            warn(f"There is no held-out error, as a fit to part of the rows failed: {error}")
            return replace(fit, refits=None)
        fit = replace(fit, held_out=pool(resampling, results, basis), refits=None)
        if with_curves:
            tested = mean_curves([result.curves for result in results]).only("test")
            curves = Curves(tuple(curve._replace(part="valid", spread=None) for curve in tested))
            return replace(fit, curves=fit.curves + curves)
    if lacks_curve and fit.curves.rounds == 1 and fit.held_out:
        task = task_of(data)
        return replace(
            fit, curves=fit.curves + Curves.by_round("valid", task, [task.curve_values(*fit.held_out.arrays)])
        )
    return fit
