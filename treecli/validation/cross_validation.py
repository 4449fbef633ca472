"""Cross-validation of one or more configs on the same folds."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from treecli.config.families import parameters_of
from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.splits import Split
from treecli.model.assessment import assess, error_costs
from treecli.model.metrics import find_metric
from treecli.model.model import prediction_columns
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import counted
from treecli.runtime.jobs import run_jobs
from treecli.runtime.progress import warn
from treecli.validation.comparison import correlate, rank
from treecli.validation.fitting import check_scoring, fold_cutoff, has_out_of_bag, refit, split_holdout
from treecli.validation.folds import Fold, plan_folds


class FoldResult(NamedTuple):
    predicted: Floats  # of the fold's test rows
    metrics: dict[str, float]
    curves: dict[str, Floats]
    cutoff: float | None


def _run_fold(data: Dataset, job: tuple[Config, Split]) -> FoldResult:
    config, split = job
    train, test = data.take(split.train), data.take(split.test)
    fit = refit(config, train, test)
    predicted = fit.predictor.predict(test.x, test.offset)
    costs = error_costs(data.schema.target, config.cv.costs)
    cutoff = fold_cutoff(fit, train, config, costs) if costs else None
    return FoldResult(predicted, assess("test", test, predicted, cutoff, costs).metrics, fit.log, cutoff)


def run_folds(data: Dataset, config: Config, folds: list[Fold]) -> list[FoldResult]:
    return run_jobs(_run_fold, data, [(config, fold.split) for fold in folds], f"Folds of {config.model.family}")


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
    seconds: dict[str, float]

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
        """`model, metric, mean, std`, the best model first."""
        rows = []
        for family in self.ranking["model"]:
            scores = pd.DataFrame(result.metrics for result in self.results[family])
            rows += [(family, name, scores[name].mean(), scores[name].std()) for name in scores]
        return pd.DataFrame(rows, columns=["model", "metric", "mean", "std"])

    @property
    def ranking(self) -> pd.DataFrame:
        """The best model first, by the config's metric. `difference` is how much worse each is than the best."""
        metric = find_metric(self.data.schema.target, self.configs[0].cv.metric)
        scores = {family: [each.metrics[metric.name] for each in results] for family, results in self.results.items()}
        table = rank(pd.DataFrame(scores), metric.higher_is_better, self.plan)
        table.insert(1, "metric", metric.name)
        return table.assign(seconds=table["model"].map(self.seconds))

    @property
    def correlations(self) -> pd.DataFrame:
        """Of the models' out-of-fold predictions with each other and with the target, on the fitted scale."""
        tested = self.data.keep_columns([]).take(np.concatenate([fold.split.test for fold in self.plan]))
        families = self.ranking["model"]
        return correlate(
            tested, {name: np.vstack([each.predicted for each in self.results[name]]) for name in families}
        )

    def out_of_bag(self) -> dict[str, float]:
        """The RMSE or log loss out of bag of each family that has one. It takes one more fit, to all the rows."""
        name = "oob_logloss" if self.data.schema.class_count else "oob_rmse"
        logs = {
            each.model.family: refit(each, self.data).log for each in self.configs if has_out_of_bag(each, self.data)
        }
        return {family: float(log[name][-1]) for family, log in logs.items() if name in log}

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
            if len(curves) > 1 and len(curves.columns) and parameters_of(family).has_best_round():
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
            }
        )
        parts = [pd.DataFrame(prediction_columns(data.schema, each.predicted, each.cutoff)) for each in results]
        return frame.join(pd.concat(parts, ignore_index=True)).sort_values(["repeat", "row"], ignore_index=True)

    def _stacked(self, frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
        if len(frames) == 1:
            return next(iter(frames.values()))
        return pd.concat(frames, names=["model"]).reset_index(level="model").reset_index(drop=True)


def able_configs(data: Dataset, configs: list[Config]) -> list[Config]:
    """The families that can take the task. If none can, fitting the first says why."""
    classes = data.schema.class_count
    able = [config for config in configs if classes <= 2 or config.model.takes_many_classes]
    for config in configs if able else ():
        if config not in able:
            warn(f"Skipped {config.model.family}: it cannot take {classes} classes.")
    return able or configs


def _without_reserved_rows(data: Dataset, config: Config) -> Dataset:
    if config.data.valid is not None:
        warn("cv measures on its own folds, so it does not read the config's `valid` file.")
    rest, held = split_holdout(data, config)
    if held is not None:
        warn(f"The config's `holdout` keeps {counted(len(held), 'row')} out of the folds; cv uses the other rows.")
    return rest


def cross_validate(data: Dataset, configs: list[Config]) -> CrossValidation:
    check_scoring(data, configs[0])
    data, configs = _without_reserved_rows(data, configs[0]), able_configs(data, configs)
    plan, results, seconds = plan_folds(data, configs[0]), {}, {}
    for config in configs:
        started = time.perf_counter()
        results[config.model.family] = run_folds(data, config, plan)
        seconds[config.model.family] = time.perf_counter() - started
    return CrossValidation(data, configs, plan, results, seconds)
