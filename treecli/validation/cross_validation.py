"""Cross-validation of one or more configs on the same folds."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from treecli.config.families import parameters_of
from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.splits import Split, make_folds
from treecli.metrics import find_metric, score_all
from treecli.models.model import prediction_columns
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.jobs import run_jobs
from treecli.runtime.progress import warn
from treecli.runtime.random import derive_seed
from treecli.validation.fitting import refit


class Fold(NamedTuple):
    repeat: int
    number: int
    split: Split


class FoldResult(NamedTuple):
    predicted: Floats  # of the fold's test rows
    metrics: dict[str, float]
    curves: dict[str, Floats]
    seconds: float


def plan_folds(data: Dataset, config: Config) -> list[Fold]:
    if config.cv.repeats > 1 and (data.fold is not None or data.time is not None):
        raise UserError("--repeats would give the same folds again, as --time or --fold-column fixes them.")
    if data.fold is not None and data.fold.min() == data.fold.max():
        raise UserError(f"The fold column {config.cv.fold_column!r} has only one value; it needs two or more.")
    folds = [
        Fold(repeat, number, split)
        for repeat in range(1, config.cv.repeats + 1)
        for number, split in enumerate(make_folds(data, config.cv.folds, derive_seed(config.seed, repeat)), 1)
    ]
    _warn_of_rare_classes(data, len(folds) // config.cv.repeats)
    return folds


def _warn_of_rare_classes(data: Dataset, folds: int) -> None:
    for code, name in enumerate(data.schema.target.classes):
        if (count := np.count_nonzero(data.y == code)) < folds:
            warn(f"The class {name!r} is rare: {count} row(s) for {folds} folds, so some folds go without it.")


def _run_fold(data: Dataset, job: tuple[Config, Split]) -> FoldResult:
    config, split = job
    started = time.perf_counter()
    test = data.take(split.test)
    fit = refit(config, data.take(split.train), test)
    predicted = fit.predictor.predict(test.x, test.offset)
    metrics = score_all(data.schema.target, test.y, predicted, test.weight)
    return FoldResult(predicted, metrics, fit.log, time.perf_counter() - started)


def run_folds(data: Dataset, config: Config, folds: list[Fold]) -> list[FoldResult]:
    return run_jobs(_run_fold, data, [(config, fold.split) for fold in folds], f"{config.model.family} folds")


def _mean_curves(results: list[FoldResult]) -> pd.DataFrame:
    """The folds' curves, round by round. A fold that stopped early keeps its last value."""
    names = [name for name in results[0].curves if all(len(result.curves.get(name, ())) for result in results)]
    rounds = max((len(result.curves[name]) for result in results for name in names), default=0)
    columns: dict[str, np.ndarray] = {"round": np.arange(1, rounds + 1)}
    for name in names:
        curves = [result.curves[name] for result in results]
        padded = np.array([np.pad(curve, (0, rounds - len(curve)), mode="edge") for curve in curves])
        label = name.replace("valid_", "test_")
        columns[f"{label}_mean"], columns[f"{label}_std"] = padded.mean(axis=0), padded.std(axis=0, ddof=1)
    return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """What `cv` returns. Spreads are standard deviations over folds."""

    data: Dataset
    configs: list[Config]
    plan: list[Fold]
    results: dict[str, list[FoldResult]]  # by family

    def __repr__(self) -> str:
        return repr(self.summary)

    @property
    def folds(self) -> pd.DataFrame:
        """A row for each model and fold, with every metric."""
        return pd.DataFrame(
            {"model": family, "repeat": fold.repeat, "fold": fold.number, "rows": len(fold.split.test)} | result.metrics
            for family, results in self.results.items()
            for fold, result in zip(self.plan, results, strict=True)
        )

    @property
    def summary(self) -> pd.DataFrame:
        """`model, metric, mean, std`."""
        rows = []
        for family, results in self.results.items():
            scores = pd.DataFrame(result.metrics for result in results)
            rows += [(family, name, scores[name].mean(), scores[name].std()) for name in scores]
        return pd.DataFrame(rows, columns=["model", "metric", "mean", "std"])

    @property
    def log(self) -> pd.DataFrame:
        """Each round's training and test error."""
        return self._stacked({family: _mean_curves(results) for family, results in self.results.items()})

    @property
    def best_rounds(self) -> dict[str, int]:
        """The round with the least mean test error, for each model that has rounds."""
        best = {}
        for family, results in self.results.items():
            curves = _mean_curves(results).filter(regex="^test_.*_mean$")
            if len(curves) > 1 and len(curves.columns) and not parameters_of(family).logs_draws:
                best[family] = int(curves.iloc[:, 0].argmin()) + 1
        return best

    @property
    def predictions(self) -> pd.DataFrame:
        """Each row's prediction by the model that did not see it. `row` counts the table's rows from 1."""
        return self._stacked({family: self._out_of_fold(results) for family, results in self.results.items()})

    def _out_of_fold(self, results: list[FoldResult]) -> pd.DataFrame:
        data, target = self.data, self.data.schema.target
        rows = np.concatenate([fold.split.test for fold in self.plan])
        sizes = [len(fold.split.test) for fold in self.plan]
        y = data.y[rows]
        frame = pd.DataFrame(
            {
                "row": data.row[rows] + 1,
                "repeat": np.repeat([fold.repeat for fold in self.plan], sizes),
                "fold": np.repeat([fold.number for fold in self.plan], sizes),
                "actual": target.labels[y.astype(int)] if target.classes else target.untransform(y),
                **prediction_columns(data.schema, np.concatenate([result.predicted for result in results])),
            }
        )
        return frame.sort_values(["repeat", "row"], ignore_index=True)

    def _stacked(self, frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
        if len(frames) == 1:
            return next(iter(frames.values()))
        return pd.concat(frames, names=["model"]).reset_index(level="model").reset_index(drop=True)


def cross_validate(data: Dataset, configs: list[Config]) -> CrossValidation:
    find_metric(data.schema.target, configs[0].cv.metric)  # refuse a wrong name before the work
    plan = plan_folds(data, configs[0])
    results = {config.model.family: run_folds(data, config, plan) for config in configs}
    return CrossValidation(data, configs, plan, results)
