"""What `tune` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from treecli.config.schema import Config
from treecli.config.space import Dimension
from treecli.model.metrics import Metric
from treecli.model.model import Model
from treecli.tuning.records import Progress, Trial

STATES = ("complete", "stopped", "failed")


def _column(values: list[Any]) -> Any:
    """Whole numbers stay whole beside blanks; lists and mappings become JSON."""
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {int, float}:
        return pd.array(values, dtype="float64" if float in kinds else "Int64")
    return [each if isinstance(each, str | None) else msgspec.json.encode(each).decode() for each in values]


def _by_tree_count(trial: Trial, metric: Metric) -> Iterator[Trial]:
    """A grid lists every count that the trial's one fit scored."""
    for count, losses in trial.by_trees.items():
        loss = (trial.loss or 0.0) + metric.pooled(losses) - metric.pooled(trial.losses)
        yield msgspec.structs.replace(trial, trees=count, losses=losses, loss=loss)
    if not trial.by_trees:
        yield trial


def trial_table(
    progress: Progress, space: list[Dimension], metric: Metric, final_losses: dict[int, float]
) -> pd.DataFrame:
    trials = [row for trial in progress.trials for row in _by_tree_count(trial, metric)]
    name, sign = metric.name, -1 if metric.higher_is_better else 1
    columns = {
        "trial": [trial.number for trial in trials],
        name: sign * np.array([trial.loss for trial in trials], dtype=float),
        "std": [np.std(trial.losses, ddof=1) if len(trial.losses) > 1 else np.nan for trial in trials],
        **{each.name: _column([trial.chosen.get(each.name) for trial in trials]) for each in space},
        "state": [trial.state for trial in trials],
        "folds": [len(trial.losses) for trial in trials],
        "seconds": [round(trial.seconds, 3) for trial in trials],
    }
    if final_losses:
        columns[f"final_{name}"] = [sign * final_losses.get(trial.number, np.nan) for trial in trials]
    return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    model: Model  # the winner, fitted to all the training rows
    config: Config  # fits that model again
    winner: int  # its trial's number
    space: list[Dimension]
    progress: Progress  # give this as `resume` to search on
    final_losses: dict[int, float]  # by trial: of the two models that were compared at full effort

    def __repr__(self) -> str:
        return repr(self.leaders.head(10))

    @property
    def metric(self) -> Metric:
        return self.model.task.metric(self.config.cv.metric)

    @property
    def parameters(self) -> dict[str, Any]:
        """The winner's values of the parameters searched; None where the family chooses."""
        return {dimension.name: getattr(self.config.model, dimension.name) for dimension in self.space}

    @property
    def trials(self) -> pd.DataFrame:
        """A row a trial, in the order run. A blank parameter is as in `fit`."""
        return trial_table(self.progress, self.space, self.metric, self.final_losses)

    @property
    def leaders(self) -> pd.DataFrame:
        """The trials again: the winner, then the other complete ones from the best down, then the rest."""
        trials = self.trials
        loss = trials[self.metric.name] * (-1 if self.metric.higher_is_better else 1)
        is_winner = (trials["trial"] == self.winner) & (loss == loss.groupby(trials["trial"]).transform("min"))
        return trials.iloc[np.lexsort((loss, trials["state"].map(STATES.index), ~is_winner))].reset_index(drop=True)
