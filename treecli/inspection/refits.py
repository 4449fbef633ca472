"""Refits on some of the columns, and how much each column matters to them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.inspection.permutation import draw_shuffles, increases
from treecli.model.abilities import Predictor
from treecli.model.metrics import Metric
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.jobs import run_jobs
from treecli.runtime.naming import option
from treecli.runtime.random import derive_seed
from treecli.validation.cross_predict import FoldJob, FoldResult, fit_fold, pool
from treecli.validation.resampling import Resampling


class ColumnSetScores(NamedTuple):
    """Of one set of columns, on the folds where the metric has a value."""

    results: list[FoldResult]
    losses: Floats  # [fold]
    loss: float  # of all the folds' predictions, pooled

    @property
    def increases(self) -> Floats:
        """[fold × repeat, column]: the permutation importances."""
        return np.vstack([result.inspected for result in self.results])


def metric_of(config: Config, data: Dataset) -> Metric:
    return task_of(data).metric(config.cv.metric)


def _shuffle_columns(config: Config, repeats: int, predictor: Predictor, test: Dataset, fold: int) -> Floats:
    shuffles = draw_shuffles(test, repeats, derive_seed(config.seed, "fold", fold))
    return increases(predictor, shuffles, metric_of(config, test))


def shuffling_job(config: Config, fold: int, repeats: int, columns: list[int] | None = None) -> FoldJob:
    """A refit whose `inspected` result is the permutation importances [repeat, column] on its test rows."""
    return FoldJob(config, fold, columns, inspect=partial(_shuffle_columns, config, repeats) if repeats else None)


def require_values(are_there: bool, metric: Metric) -> None:
    if not are_there:
        raise UserError(
            f"{metric.name} has no value on these rows: their targets are all alike. Use another {option('metric')}."
        )


def score_column_sets(
    config: Config, resampling: Resampling, column_sets: list[list[int]], repeats: int = 0
) -> list[ColumnSetScores]:
    folds, metric = len(resampling), metric_of(config, resampling.data)
    jobs = [shuffling_job(config, fold, repeats, columns) for columns in column_sets for fold in range(folds)]
    results = run_jobs(fit_fold, resampling, jobs, "Refitting")
    losses = np.reshape([metric.loss(*result.predictions(resampling).arrays) for result in results], (-1, folds))
    usable = np.flatnonzero(~np.isnan(losses[0]))
    require_values(len(usable) > 0, metric)
    by_set = [results[start : start + folds] for start in range(0, len(results), folds)]
    return [
        ColumnSetScores([own[fold] for fold in usable], losses[at, usable], metric.loss(*pool(resampling, own).arrays))
        for at, own in enumerate(by_set)
    ]


def every_column(data: Dataset) -> list[int]:
    return list(range(len(data.x)))
