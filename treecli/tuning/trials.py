"""Scoring trials fold by fold, and pruning those that fall behind."""

import math
import time
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import NamedTuple

import msgspec
import numpy as np

from treecli.config.schema import Config
from treecli.config.space import Dimension, Values, objection, with_values
from treecli.data.dataset import Dataset
from treecli.model.metrics import Metric
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import UserError
from treecli.runtime.jobs import run_jobs
from treecli.runtime.naming import option
from treecli.runtime.parallel import OutOfTime, until
from treecli.tuning.records import Trial, ranked
from treecli.validation.comparison import paired_difference
from treecli.validation.cross_predict import FoldJob, FoldResult, at_low_effort, fit_fold
from treecli.validation.resampling import Resampling, cv_folds

# After this share of the folds, only this share of all trials, the best so far, go on.
PRUNING_STEPS = ((0.2, 0.35), (0.4, 0.2))
FEWEST_GOING_ON = 2
STANDARD_ERRORS = 1.5  # behind the best trial, that count as hopeless
LEADERS = 6  # the trials whose differences give that standard error


def with_trial_values(config: Config, values: Values) -> Config:
    return msgspec.structs.replace(config, model=with_values(config.model, values))


class Scoring(NamedTuple):
    """What all trials share."""

    config: Config
    resampling: Resampling
    tree_counts: Ints | None  # rising: those to read off each fit's curve

    @property
    def metric(self) -> Metric:
        return task_of(self.resampling.data).metric(self.config.cv.metric)

    @property
    def is_out_of_bag(self) -> bool:
        return not len(self.resampling.folds[0].split.test)

    def trial_config(self, values: Values) -> Config:
        """These values at low effort. No trial is a blend, which would beat the others for that alone."""
        config = with_trial_values(self.config, values)
        light = at_low_effort(config, len(self.resampling.data))
        if light == config:
            return config
        unblended = {name: value for name, value in light.model.blends.items() if getattr(light.model, name) is None}
        if not objection(light.model, unblended):
            light = with_trial_values(light, unblended)
        return with_trial_values(light, {name: value for name, value in values.items() if name != "effort"})


def _trial_folds(data: Dataset, config: Config, metric: Metric) -> Resampling:
    """Out-of-bag rows stand in for folds, unless time order or the user's own folds must be kept."""
    if config.model.has_out_of_bag and data.time is None and data.fold is None and config.cv.repeats == 1:
        return Resampling.out_of_bag(data).keeping_parts()

    def is_measurable(rows: Ints) -> bool:  # AUC needs both classes, say
        guess = np.full((len(rows), task_of(data).outputs), 0.5)
        return len(rows) > 0 and not np.isnan(metric.compute(data.y[rows], guess, data.weight[rows]))

    resampling = cv_folds(data, config)
    if not (folds := [fold for fold in resampling.folds if is_measurable(fold.split.test)]):
        way_out = f"Use fewer {option('folds')}, or another {option('metric')}."
        raise UserError(f"{metric.name} cannot be measured on folds this small. {way_out}")
    # In time order the latest fold tells most, so it goes first.
    return replace(resampling, folds=folds if data.time is None else folds[::-1]).keeping_parts()


def plan_scoring(data: Dataset, config: Config, space: list[Dimension]) -> tuple[Scoring, list[Dimension]]:
    """The scoring, and what is left of the space: `trees` needs no trials if one fit's curve scores every count."""
    metric = task_of(data).metric(config.cv.metric)
    resampling, trees = _trial_folds(data, config, metric), next((each for each in space if each.name == "trees"), None)
    if not (trees and config.model.nests_trees and metric.curve) or None in trees.choices:
        return Scoring(config, resampling, None), space
    counts = np.arange(int(trees.bounds.low), int(trees.bounds.high) + 1) if trees.bounds else np.sort(trees.choices)
    scoring = Scoring(with_trial_values(config, {"trees": int(counts[-1])}), resampling, counts)
    return scoring, [each for each in space if each is not trees]


class TrialFold(NamedTuple):
    values: Values
    fold: int
    deadline: float


class FoldScore(NamedTuple):
    losses: Floats  # one for each of the tree counts, or just one
    seconds: float


def _losses(scoring: Scoring, result: FoldResult) -> Floats:
    metric = scoring.metric
    if scoring.tree_counts is None:
        return np.array([metric.loss(*result.predictions(scoring.resampling).arrays)])
    curve = result.curves.get("oob" if scoring.is_out_of_bag else "valid", metric.curve)
    assert curve
    losses = curve.values - 1 if metric.higher_is_better else curve.values  # minus the accuracy, from the error rate
    return np.nan_to_num(losses[np.minimum(scoring.tree_counts, len(losses)) - 1], nan=np.inf)


def score_fold(scoring: Scoring, job: TrialFold) -> FoldScore | UserError | None:
    """None if time runs out. A trial may stop early on the fold that scores it: its loss only ranks it."""
    started = time.perf_counter()
    try:
        with until(job.deadline):
            result = fit_fold(
                scoring.resampling, FoldJob(scoring.trial_config(job.values), job.fold, may_stop_early=True)
            )
    except UserError as error:
        return error
    except OutOfTime:
        return None
    losses = _losses(scoring, result)
    if not np.isfinite(losses.min()):
        return UserError(f"The trial's {scoring.metric.name} is not a finite number. Try another {option('metric')}.")
    return FoldScore(losses, time.perf_counter() - started)


@dataclass
class RunningTrial:
    values: Values
    metric: Metric
    scores: list[FoldScore] = field(default_factory=list)
    failure: UserError | None = None
    is_late: bool = False

    @property
    def table(self) -> Floats:
        """[tree count, fold]"""
        return np.column_stack([score.losses for score in self.scores])

    @property
    def best_count(self) -> int:
        return int(np.argmin([self.metric.pooled(losses) for losses in self.table.tolist()]))

    @property
    def losses(self) -> list[float]:
        return self.table[self.best_count].tolist()


def _score(scoring: Scoring, running: list[RunningTrial], folds: range, deadline: float) -> list[RunningTrial]:
    """Those that come through."""
    entries = [(trial, TrialFold(trial.values, fold, deadline)) for trial in running for fold in folds]
    outcomes = run_jobs(score_fold, scoring, [job for _, job in entries], "Folds") if entries else []
    for (trial, _), outcome in zip(entries, outcomes, strict=True):
        if isinstance(outcome, FoldScore):
            trial.scores.append(outcome)
        elif outcome is None:
            trial.is_late = True
        else:
            trial.failure = trial.failure or outcome
    return [trial for trial in running if not (trial.failure or trial.is_late)]


def _standard_error(leaders: list[Trial], done: int) -> float:
    """Of taking two trials' gap on their first `done` folds for their gap on all."""
    if len(leaders) < 3:
        return math.inf
    losses = np.array([trial.losses for trial in leaders])
    squares = [paired_difference(*pair).standard_error ** 2 for pair in combinations(losses, 2)]
    return math.sqrt(np.mean(squares) * (losses.shape[1] / done - 1))


def _unpruned(running: list[RunningTrial], earlier: list[Trial], done: int, share: float) -> list[RunningTrial]:
    """Those ahead of where the best trial stood after `done` folds, or near that and among the leaders."""
    if not running:
        return running
    rivals = [trial.losses[:done] for trial in earlier if len(trial.losses) >= done]
    means = np.sort(np.mean(rivals + [trial.losses for trial in running], axis=1))
    places = min(max(int(share * (len(earlier) + len(running))), FEWEST_GOING_ON), len(means))
    leaders = ranked(earlier)[:LEADERS]
    best = np.mean(leaders[0].losses[:done])
    bar = np.clip(means[places - 1], best, best + STANDARD_ERRORS * _standard_error(leaders, done))
    return [trial for trial in running if np.mean(trial.losses) <= bar]


def _heading_for(losses: list[float], earlier: list[Trial], metric: Metric) -> float:
    """A pruned trial's likely loss: its own, corrected by how much harder the best trial found the other folds."""
    best = ranked(earlier)[0].losses
    return metric.pooled(losses) - metric.pooled(best[: len(losses)]) + metric.pooled(best)


def _record(trial: RunningTrial, number: int, scoring: Scoring, earlier: list[Trial]) -> Trial:
    if trial.failure:
        return Trial(number, trial.values, "failed", problem=str(trial.failure))
    losses, counts, tune = trial.losses, scoring.tree_counts, scoring.config.tune
    is_complete = len(losses) == len(scoring.resampling)
    is_listed = tune.method == "grid" and not isinstance(tune.space.get("trees"), dict)
    return Trial(
        number,
        trial.values,
        "complete" if is_complete else "stopped",
        losses,
        trial.metric.pooled(losses) if is_complete else _heading_for(losses, earlier, trial.metric),
        sum(score.seconds for score in trial.scores),
        None if counts is None else int(counts[trial.best_count]),
        dict(zip(counts.tolist(), trial.table.tolist(), strict=True)) if counts is not None and is_listed else {},
    )


def run_batch(scoring: Scoring, batch: list[Values], earlier: list[Trial], deadline: float) -> list[Trial]:
    """The batch's trials, without any that the deadline cut short. The very first trial's failure is an error."""
    started = going = [RunningTrial(values, scoring.metric) for values in batch]
    folds, done = len(scoring.resampling), 0
    if earlier and not scoring.config.tune.all_folds:
        for part, share in PRUNING_STEPS:
            if done < (stop := math.ceil(part * folds)) < folds:
                going = _unpruned(_score(scoring, going, range(done, stop), deadline), earlier, stop, share)
                done = stop
    _score(scoring, going, range(done, folds), deadline)
    if not earlier and (failure := started[0].failure):
        raise failure
    in_time = [trial for trial in started if not trial.is_late]
    return [_record(trial, number, scoring, earlier) for number, trial in enumerate(in_time, len(earlier) + 1)]
