"""Cross-validation of one or more configs on the same folds."""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.splits import suits_bags
from treecli.families.base import can_take
from treecli.families.training import Training
from treecli.model.assessment import assess, error_costs
from treecli.model.curves import Curves, mean_curves
from treecli.model.tasks import Task, task_of
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import counted
from treecli.runtime.progress import warn
from treecli.validation.comparison import PooledFolds, pooled_difference
from treecli.validation.cross_predict import FoldResult, fit_folds, pool, pool_folds, refit
from treecli.validation.fitting import check_scoring
from treecli.validation.resampling import Resampling, cv_folds, split_holdout


def correlate(data: Dataset, predicted: dict[str, Floats]) -> pd.DataFrame:
    """Weighted correlations of predictions with each other and with `target`, pooled over any classes."""
    every = predicted | {"target": task_of(data).as_outputs(data.y)}
    root = np.sqrt(data.weight)[:, None]
    centred = np.array([(root * (each - np.average(each, 0, data.weight))).ravel() for each in every.values()])
    with np.errstate(invalid="ignore"):  # a constant prediction has no correlation
        centred /= np.abs(centred).max(axis=1, keepdims=True)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    table = pd.DataFrame(np.clip(centred @ centred.T, -1, 1), index=list(every), columns=list(every))
    return table.rename_axis("model").reset_index()


def _stacked(frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
    if len(frames) == 1:
        return next(iter(frames.values()))
    return pd.concat(frames, names=["model"]).reset_index(level="model").reset_index(drop=True)


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """What `cv` returns. Means are of the pooled predictions; spreads are standard deviations over folds."""

    resampling: Resampling
    configs: list[Config]
    results: dict[str, list[FoldResult]]  # by name, in the order of `configs`
    seconds: dict[str, float]
    tables: dict[str, Dataset]  # the rows of `resampling`, with each one's own columns

    def __repr__(self) -> str:
        return repr(self.summary)

    @property
    def task(self) -> Task:
        return task_of(self.resampling.data)

    @cached_property
    def _scores(self) -> dict[str, pd.DataFrame]:
        """For each model, [fold, metric]."""
        costs = error_costs(self.task.target, self.configs[0].cv.costs)
        return {
            model: pd.DataFrame(
                assess(each.predictions(self.resampling), each.cutoff, costs).metrics for each in results
            )
            for model, results in self.results.items()
        }

    @cached_property
    def _repeats(self) -> dict[str, list[PooledFolds]]:
        """For each model, the folds of each repeat as one."""
        numbers = [fold.repeat for fold in self.resampling.folds]
        return {
            model: [
                pool_folds(self.resampling, [each for each, own in zip(results, numbers, strict=True) if own == repeat])
                for repeat in sorted(set(numbers))
            ]
            for model, results in self.results.items()
        }

    @cached_property
    def _means(self) -> dict[str, pd.Series]:
        """For each model, [metric]: of the pooled predictions, since the mean of small folds' RMSEs is no RMSE."""
        costs = error_costs(self.task.target, self.configs[0].cv.costs)
        means = {}
        for model, repeats in self._repeats.items():
            cutoff = self._scores[model]["cutoff"].mean() if costs else None
            means[model] = pd.DataFrame(assess(each.predictions, cutoff, costs).metrics for each in repeats).mean()
        return means

    @property
    def folds(self) -> pd.DataFrame:
        """A row for each model and fold, with every metric."""
        places = [(fold.repeat, fold.number, len(fold.split.test)) for fold in self.resampling.folds]
        plan = pd.DataFrame(places, columns=["repeat", "fold", "rows"])
        tables = {model: plan.join(scores) for model, scores in self._scores.items()}
        return pd.concat(tables, names=["model"]).reset_index(level="model").reset_index(drop=True)

    @property
    def summary(self) -> pd.DataFrame:
        """`model, metric, mean, std`, the best model first."""
        rows = [
            (model, name, self._means[model][name], scores.std())
            for model in self.ranking["model"]
            for name, scores in self._scores[model].items()
        ]
        return pd.DataFrame(rows, columns=["model", "metric", "mean", "std"])

    @property
    def ranking(self) -> pd.DataFrame:
        """The best model first, by the config's metric. `difference` is how much worse each is than the best."""
        metric = self.task.metric(self.configs[0].cv.metric)
        means = pd.Series({model: each[metric.name] for model, each in self._means.items()})
        order, rows = means.sort_values(ascending=not metric.higher_is_better, kind="stable").index, []
        for model in order:
            gap = pooled_difference(metric, self._repeats[model], self._repeats[order[0]], self.resampling.overlap)
            own = means[model], self._scores[model][metric.name].std()
            rows.append((model, metric.name, *own, gap.mean, gap.standard_error, self.seconds[model]))
        return pd.DataFrame(rows, columns=["model", "metric", "mean", "std", "difference", "difference_se", "seconds"])

    @property
    def correlations(self) -> pd.DataFrame:
        """Of the models' out-of-fold predictions with each other and with the target, on the fitted scale."""
        pooled = {model: pool(self.resampling, self.results[model]) for model in self.ranking["model"]}
        tested = self.resampling.data.keep_columns([]).take(next(iter(pooled.values())).positions)
        return correlate(tested, {model: each.values for model, each in pooled.items()})

    def out_of_bag(self) -> dict[str, float]:
        """The RMSE or log loss out of bag of each family that has one. It takes one more fit, to all the rows."""
        found = {}
        for (name, data), config in zip(self.tables.items(), self.configs, strict=True):
            is_bagged = config.model.has_out_of_bag and suits_bags(data)
            if is_bagged and (held_out := refit(config, Training(data, config.seed)).held_out):
                found[name] = self.task.curve_metric.compute(*held_out.arrays)
        return found

    @cached_property
    def curves(self) -> dict[str, Curves]:
        return {model: mean_curves([each.curves for each in results]) for model, results in self.results.items()}

    @property
    def log(self) -> pd.DataFrame:
        """Each round's training and test error."""
        return _stacked({model: curves.table for model, curves in self.curves.items()})

    @property
    def best_rounds(self) -> dict[str, int]:
        """The round with the least mean test error, for each model that has rounds."""
        return {
            model: int(np.nanargmin(tested.values)) + 1
            for (model, curves), config in zip(self.curves.items(), self.configs, strict=True)
            if curves.rounds > 1 and (tested := curves.get("test")) and config.model.has_best_round()
        }

    @property
    def predictions(self) -> pd.DataFrame:
        """Each row's prediction by the model that did not see it. `row` counts the table's rows from 1."""
        return _stacked({model: self._out_of_fold(results) for model, results in self.results.items()})

    def _out_of_fold(self, results: list[FoldResult]) -> pd.DataFrame:
        data, frames = self.resampling.data, []
        for fold, result in zip(self.resampling.folds, results, strict=True):
            place = {"row": data.row[result.rows] + 1, "repeat": fold.repeat, "fold": fold.number}
            actual = {"actual": self.task.actual_values(data.y[result.rows])}
            frames.append(pd.DataFrame(place | actual | self.task.result_columns(result.predicted, result.cutoff)))
        return pd.concat(frames).sort_values(["repeat", "row"], ignore_index=True)


def able_configs(data: Dataset, configs: list[Config]) -> list[Config]:
    """The families that can take the task. If none can, fitting the first says why."""
    able = [config for config in configs if can_take(config.model, data)]
    if not able:
        return configs
    for config in configs:
        if config not in able:
            warn(f"Skipped {config.model.family}: it cannot take {data.schema.class_count} classes.")
    return able


def _without_reserved_rows(data: Dataset, config: Config) -> Dataset:
    if config.data.valid is not None:
        warn("cv measures on its own folds, so it does not read the config's `valid` file.")
    rest, held = split_holdout(data, config)
    if held is not None:
        warn(f"The config's `holdout` keeps {counted(len(held), 'row')} out of the folds; cv uses the other rows.")
    return rest


def _with_columns_of(table: Dataset, rows: Dataset) -> Dataset:
    """`rows` with the features of another reading of their source."""
    return replace(rows, schema=table.schema, x=table.x.take(pd.Index(table.row).get_indexer(rows.row), axis=1))


def cross_validate(tables: dict[str, Dataset], configs: dict[str, Config]) -> CrossValidation:
    """Each config has a table of the same rows. The first deals the folds."""
    whole, first = next(iter(tables.values())), next(iter(configs.values()))
    check_scoring(whole, first)
    data = _without_reserved_rows(whole, first)
    able = able_configs(data, list(configs.values()))
    resampling, results, seconds, used = cv_folds(data, first), {}, {}, {}
    for name, config in configs.items():
        if config in able:
            used[name] = data if tables[name] is whole else _with_columns_of(tables[name], data)
            folds, started = replace(resampling, data=used[name]), time.perf_counter()
            results[name] = fit_folds(config, folds, f"Folds of {name}", with_curves=True, with_cutoff=True)
            seconds[name] = time.perf_counter() - started
    return CrossValidation(resampling, able, results, seconds, used)
