"""Fitting a model's recipe again, on some rows and columns, to judge it on other rows."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.names import NameIndex
from treecli.data.schema import Schema
from treecli.data.splits import Split, make_folds, most_folds
from treecli.inspection.permutation import draw_shuffles, increases
from treecli.model.metrics import Metric, find_metric, score_all
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.jobs import run_jobs
from treecli.runtime.random import derive_seed
from treecli.validation.fitting import refit


class Bench(NamedTuple):
    """A recipe, and the rows to try it on: folds of `data`, or all of `data` against `held_out`."""

    config: Config  # names the metric
    data: Dataset
    splits: list[Split]
    held_out: Dataset | None = None

    @property
    def metric(self) -> Metric:
        return find_metric(self.data.schema.target, self.config.cv.metric)

    @property
    def size(self) -> int:
        return len(self.splits) or 1

    def parts(self, fold: int) -> tuple[Dataset, Dataset]:
        if self.held_out is not None:
            return self.data, self.held_out
        return self.data.take(self.splits[fold].train), self.data.take(self.splits[fold].test)


class Outcome(NamedTuple):
    """How one refit did on the rows that it did not see."""

    metrics: dict[str, float]
    loss: float
    increases: Floats  # [repeat, column]: its permutation importances
    predicted: Floats  # [row, output]


def on_folds(config: Config, data: Dataset, folds: int | None = None, draw: int = 1) -> Bench:
    """By default, the folds that `cv` uses; fewer if the rows allow no more."""
    for role, column in (("group", config.data.group), ("time", config.data.time)):
        if column is not None and getattr(data, role) is None:
            raise UserError(f"This refits the model on folds of DATA, which needs its {role} column {column!r}.")
    count = min(folds or config.cv.folds, max(most_folds(data), 2))
    splits = make_folds(data, count, derive_seed(config.seed, draw))
    return Bench(config, data, [split for split in splits if len(split.test)])


def for_columns(config: Config, schema: Schema, columns: list[int]) -> Config:
    """The config with no parameter that names a column other than these."""
    index, kept = NameIndex(schema.names), set(columns)

    def is_dropped(name: str) -> bool:
        return bool(found := index.matches(name)) and kept.isdisjoint(found)

    return replace(config, model=config.model.without_columns(is_dropped))


def quicker(config: Config) -> Config:
    return replace(config, model=config.model.for_screening())


def judge(bench: Bench, job: tuple[int, list[int], int]) -> Outcome:
    """Refit on one fold and some columns, and shuffle each of them some number of times."""
    fold, columns, repeats = job
    train, test = (part.keep_columns(columns) for part in bench.parts(fold))
    config = for_columns(bench.config, bench.data.schema, columns)
    predictor = refit(config, train).predictor
    predicted = predictor.predict(test.x, test.offset)
    found = np.empty((0, len(columns)))
    if repeats:
        found = increases(predictor, draw_shuffles(test, repeats, derive_seed(config.seed, "fold", fold)), bench.metric)
    metrics = score_all(test.schema.target, test.y, predicted, test.weight)
    return Outcome(metrics, bench.metric.loss(test.y, predicted, test.weight), found, predicted)


def judge_all(bench: Bench, column_sets: list[list[int]], repeats: int = 0) -> list[list[Outcome]]:
    """[set of columns][fold], without the folds on which the metric has no value."""
    jobs = [(fold, columns, repeats) for columns in column_sets for fold in range(bench.size)]
    outcomes = run_jobs(judge, bench, jobs, "Refitting")
    usable = [fold for fold in range(bench.size) if not np.isnan(outcomes[fold].loss)]
    require_values(bool(usable), bench.metric)
    return [[outcomes[first + fold] for fold in usable] for first in range(0, len(jobs), bench.size)]


def require_values(are_there: bool, metric: Metric) -> None:
    if not are_there:
        raise UserError(f"{metric.name} has no value on these rows: their targets are all alike. Use another --metric.")


def every_column(data: Dataset) -> list[int]:
    return list(range(len(data.x)))
