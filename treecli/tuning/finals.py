"""From trials to a model: fitting the best at full strength, and measuring the winner on rows kept from them."""

import math
import time
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from treecli.config.schema import Config
from treecli.config.space import Values, with_values
from treecli.data.dataset import Dataset
from treecli.data.splits import Split, make_holdout, units
from treecli.model.abilities import Fit, Training
from treecli.runtime.arrays import Bools, Floats, Ints
from treecli.runtime.parallel import OutOfTime, until
from treecli.runtime.random import derive_seed
from treecli.tuning.records import Trial, ranked
from treecli.tuning.scoring import Course
from treecli.validation.fitting import fit_family, refit

SEALED_SHARE = 0.2
MOST_SEALED_ROWS = 20_000
BLOCKS = 20
CHALLENGERS = 2
STANDARD_ERRORS = 2.0


def seal_rows(training: Training) -> Split:
    """The rows for the trials, and those that they never see; none if there are validation rows to play that part."""
    data = training.data
    if training.valid is not None:
        return Split(np.arange(len(data)), np.arange(0))
    if data.fold is not None and len(np.unique(data.fold)) > 2:  # the user's folds may keep related rows together
        is_last = data.fold == data.fold.max()
        return Split(np.flatnonzero(~is_last), np.flatnonzero(is_last))
    return make_holdout(data, min(SEALED_SHARE, MOST_SEALED_ROWS / len(data)), derive_seed(training.seed, "sealed"))


def full_config(config: Config, values: Values) -> Config:
    return replace(config, model=with_values(config.model, values))


def challengers(config: Config, trials: list[Trial]) -> list[Trial]:
    """The best trials that beat the first, each without the choices that the family would rather blend; and the very
    best as it was tried, too."""
    best = list(takewhile(lambda trial: trial.number > 1, ranked(trials)))[:CHALLENGERS]
    blended = [
        replace(trial, values={name: value for name, value in trial.values.items() if name not in config.model.blends})
        for trial in best
    ]
    return blended if blended[:1] == best[:1] else [blended[0], best[0], *blended[1:]]


class Finalist(NamedTuple):
    trial: int
    config: Config
    fit: Fit  # to all the training rows
    seconds: float


def fit_finalist(training: Training, trial: int, config: Config, deadline: float = math.inf) -> Finalist | None:
    """None if time runs out."""
    started = time.perf_counter()
    with suppress(OutOfTime), until(deadline):
        return Finalist(trial, config, fit_family(config, training), time.perf_counter() - started)
    return None


class Judge:
    """Compares finalists on rows that the trials were allowed: by their own held-out predictions where they have
    enough of those, and otherwise by fitting them again on one of the trials' folds."""

    def __init__(self, data: Dataset, open_rows: Ints, champion: Finalist, course: Course) -> None:
        held, self.metric = champion.fit.held_out, course.metric
        self.places = open_rows[:0] if held is None else open_rows[np.isfinite(held.predicted[open_rows, 0])]
        self.must_refit = len(self.places) < 2 * BLOCKS
        self.train, test = course.folds[0]
        self.rows = test if self.must_refit and test else data.take(self.places)

    def predictions(self, finalist: Finalist) -> Floats:
        if self.must_refit:
            return refit(finalist.config, self.train).predictor.predict(self.rows.x, self.rows.offset)
        assert finalist.fit.held_out
        return finalist.fit.held_out.predicted[self.places]

    def loss(self, predicted: Floats, among: Bools | slice = slice(None)) -> float:
        return self.metric.loss(self.rows.y[among], predicted[among], self.rows.weight[among])

    def is_clearly_better(self, challenger: Floats, champion: Floats) -> bool:
        """By a margin, since these same rows picked the challenger out of many. The standard error is the
        jackknife's, over blocks of whole groups."""
        block = units(self.rows) % BLOCKS
        parts = [block != left_out for left_out in np.unique(block)] if block.any() else [block == 0]
        gains = np.array([self.loss(champion, part) - self.loss(challenger, part) for part in parts])
        return self.loss(champion) - self.loss(challenger) > STANDARD_ERRORS * gains.std() * math.sqrt(len(gains) - 1)
