"""Which values to try next. That depends only on the trials so far, so neither threads nor a pause change it."""

import itertools
import logging
import math
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from treecli.config.schema import Config
from treecli.config.space import Dimension, Values, as_plain, objection
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option
from treecli.runtime.random import derive_seed
from treecli.tuning.records import Trial, ranked

BATCH = 4  # trials that run side by side
DEFAULT_TRIALS = 30
MOST_TIMED_TRIALS = 1000
MOST_GRID = 10_000
RANDOM_TRIALS = 8
MOST_DRAWS = 100  # for one batch, before a small space counts as used up
STAGE_POINTS = 5


def _grid_points(space: list[Dimension]) -> list[list[Any]]:
    return [dimension.points({1: 9, 2: 5}.get(len(space), 3)) for dimension in space]


def _grid(space: list[Dimension]) -> Iterator[Values]:
    for values in itertools.product(*_grid_points(space)):
        yield {dimension.name: value for dimension, value in zip(space, values, strict=True)}


def _distribution(dimension: Dimension) -> Any:
    """Choices are given to Optuna by position; a sorted list of numbers keeps its order."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if bounds := dimension.bounds:
        if dimension.is_whole:
            return IntDistribution(int(bounds.low), int(bounds.high), log=bounds.log)
        return FloatDistribution(bounds.low, bounds.high, log=bounds.log)
    choices = list(dimension.choices)
    if all(type(choice) in (int, float) for choice in choices) and sorted(choices) in (choices, choices[::-1]):
        return IntDistribution(0, len(choices) - 1)
    return CategoricalDistribution(range(len(choices)))


def _tpe(space: list[Dimension], trials: list[Trial], seed: int) -> Iterator[Values]:
    import optuna

    logging.getLogger("optuna.storages._in_memory").setLevel(logging.WARNING)  # it announces every study
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # these options are marked experimental in Optuna 4
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS, multivariate=True, constant_liar=True, seed=seed % 2**32
        )
    study = optuna.create_study(sampler=sampler)
    shapes = {dimension.name: _distribution(dimension) for dimension in space}
    for trial in trials:
        if trial.values and trial.loss is not None:
            told = {
                each.name: trial.values[each.name] if each.bounds else each.choices.index(trial.values[each.name])
                for each in space
            }
            study.add_trial(optuna.trial.create_trial(params=told, distributions=shapes, value=trial.loss))
    for draw in range(MOST_DRAWS):
        if draw == 3 * BATCH:  # it keeps proposing what has been tried
            study.sampler = optuna.samplers.RandomSampler(seed % 2**32)
        drawn = study.ask(shapes).params
        yield {
            each.name: each.tidied(drawn[each.name]) if each.bounds else each.choices[drawn[each.name]]
            for each in space
        }


class Proposer:
    def __init__(self, config: Config, space: list[Dimension]) -> None:
        self.config, self.space = config, space
        self.most = config.tune.trials or self._usual_most()

    def _usual_most(self) -> float:
        tune = self.config.tune
        if tune.method == "tpe":
            return MOST_TIMED_TRIALS if tune.time_limit else DEFAULT_TRIALS
        if tune.method == "staged":
            return math.inf
        size = math.prod(map(len, _grid_points(self.space))) + (not tune.space)
        if size > MOST_GRID and not tune.time_limit:
            raise UserError(f"The grid has {size:,} points. List fewer values, or use {option('method', 'tpe')}.")
        return size

    def batch(self, trials: list[Trial]) -> list[Values]:
        """Nothing once the search is over. The first trial comes alone: unless the user has given a space, it
        leaves every parameter as `fit` would."""
        tune, room = self.config.tune, int(min(self.most - len(trials), MOST_GRID))
        if room <= 0:
            return []
        if not self.space or not (trials or tune.space):
            return [] if trials else [{}]
        if tune.method == "staged":
            return self._stage(trials)[:room] if trials else self._fresh(self._starts(), trials, 1)
        seed = derive_seed(self.config.seed, "tpe", len(trials))
        source = _grid(self.space) if tune.method == "grid" else _tpe(self.space, trials, seed)
        return self._fresh(source, trials, min(BATCH if trials else 1, room))

    def _fresh(self, candidates: Iterable[Values], trials: list[Trial], most: int) -> list[Values]:
        """The first candidates that are new, and that the family accepts."""
        seen, found, refusal = {repr(sorted(trial.values.items())) for trial in trials}, [], None
        for values in candidates:
            key = repr(sorted(values.items()))
            if key not in seen and not (refusal := objection(self.config.model, values)):
                seen.add(key)
                found.append(values)
            if len(found) == most:
                break
        if refusal and not (found or trials):
            raise UserError(f"No values in the tuning space go together: {refusal}")
        return found

    def _starts(self) -> Iterator[Values]:
        """The model's own values where the space has them, else the middle ones; failing that, any."""
        start = {}
        for dimension in self.space:
            points, own = dimension.points(STAGE_POINTS), as_plain(getattr(self.config.model, dimension.name))
            start[dimension.name] = own if own in points else points[len(points) // 2]
        return itertools.chain([start], _grid(self.space))

    def _stage(self, trials: list[Trial]) -> list[Values]:
        """The best trial with one parameter varied: the next in turn that still has something new to try."""
        order = sorted(self.space, key=lambda dimension: dimension.name != "trees")
        best, last = ranked(trials)[0].values, self._varied(order, trials) if len(trials) > 1 else -1
        for step in range(1, len(order) + 1):
            dimension = order[(last + step) % len(order)]
            nearby = [best | {dimension.name: value} for value in dimension.points(STAGE_POINTS)]
            if found := self._fresh(nearby, trials, len(nearby)):
                return found
        return []

    @staticmethod
    def _varied(order: list[Dimension], trials: list[Trial]) -> int:
        """The position of the parameter in which the latest trial differs from the best one before it."""
        before, latest = ranked(trials[:-1])[0].values, trials[-1].values
        differing = (at for at, each in enumerate(order) if before.get(each.name, ...) != latest.get(each.name, ...))
        return next(differing, -1)
