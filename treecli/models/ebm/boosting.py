"""The schedule of one bag: which terms are visited in each round, how far they go, and when it stops."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treecli.models.ebm.rows import measure
from treecli.models.ebm.state import HELD_OUT, TRAIN, WORK_ARRAYS, Pace, Rows, Scratch, Terms
from treecli.models.ebm.visits import visit_terms
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.executor import checkpoint

MOST_ROUNDS = 3000
MOST_STEPS = 64  # trees in one visit
THRESHOLD_SHARE = 0.85  # of the largest gain left by the last round
WEAK_SHARE = 0.3  # a term whose gain is below this share of the threshold…
WEAK_INTERVAL = 4  # …is visited once in this many rounds
TOLERANCE = 1e-4  # a smaller fall in the held-out loss does not renew the patience
WORK_PER_CALL = 3e7  # rows and cells; keeps a kernel call short
EXPECTED_ROUNDS = 60  # after the smoothing, for the progress bar
LOSS, ERROR_RATE, NOISE = range(3)
RAMP = 1.0
CAP = 1.0


class Schedule(NamedTuple):
    rate: float
    smoothing: int  # rounds at the start that take mean trees
    rounds: int  # the most, smoothing included
    patience: int | None  # None takes every round
    greedy: bool  # a term takes trees while it gains nearly the most; else one a round
    min_leaf: int
    l2: float


class Boosted(NamedTuple):
    scores: Floats  # [output, cell]
    curves: Floats  # [round, part, measure], from before the first round to the one that is kept
    smoothed: int  # of those rounds


class Booster:
    """Boosts `terms` on `rows`, changing both."""

    def __init__(self, rows: Rows, terms: Terms, schedule: Schedule) -> None:
        self.rows, self.terms, self.schedule = rows, terms, schedule
        largest, outputs = int(np.diff(terms.starts).max()), len(terms.scores)
        padded = max(rows.shares.shape[1], 1)
        self.scratch = Scratch(
            np.empty((largest, 2 * padded)),
            np.empty((outputs, largest)),
            np.zeros((largest, padded), dtype=np.float32),
            np.empty((WORK_ARRAYS, largest)),
        )
        self.batch = max(1, int(WORK_PER_CALL / ((rows.cells.shape[1] + MOST_STEPS * largest) * outputs)))
        self.curves = [self._measure()]  # before the first round, and after each
        self.best_round, self.best_scores = 0, terms.scores.copy()
        self.done = 0.0

    def _measure(self) -> Floats:
        results = np.empty((3, 3))
        measure(self.rows, results)
        return results

    def _visit(self, order: Ints, pace: Pace) -> None:
        for start in range(0, len(order), self.batch):
            checkpoint()
            visit_terms(self.rows, self.terms, order[start : start + self.batch], pace, self.scratch)

    def _plain_pace(self) -> Pace:
        schedule, noise = self.schedule, float(self.curves[-1][TRAIN, NOISE])
        return Pace(schedule.rate, False, -1.0, 1, float(schedule.min_leaf), schedule.l2, noise)

    def survey(self) -> Floats:
        """Measure the gain of each term's best tree without taking it. Returns them in units of the noise."""
        pace = self._plain_pace()
        self._visit(np.arange(len(self.terms.gains)), pace._replace(most_steps=0))
        return self.terms.gains / max(pace.noise, 1e-300)

    def _take_round(self, smooth: bool) -> None:
        schedule, gains, taken = self.schedule, self.terms.gains, len(self.curves) - 1
        pace = self._plain_pace()._replace(smooth=smooth)
        order = self.random.permutation(len(gains)) if schedule.greedy else np.arange(len(gains))
        if smooth:  # slowly at first, so that correlated columns share their common signal
            pace = pace._replace(rate=min(CAP, schedule.rate * (RAMP * taken + 1)))
        elif schedule.greedy:
            if np.isinf(gains[0]):
                self.survey()
            pace = pace._replace(threshold=THRESHOLD_SHARE * float(gains.max()), most_steps=MOST_STEPS)
            order = order[(gains[order] >= WEAK_SHARE * pace.threshold) | ((order + taken) % WEAK_INTERVAL == 0)]
        self._visit(order, pace)
        self.curves.append(self._measure())

    def _held_out_loss(self, round: int) -> float:
        return self.curves[round][HELD_OUT, LOSS]

    def _take_rounds(self, last: int, smooth: bool, advance: Callable[[float], None]) -> None:
        """Up to round `last`, or until the held-out loss has stopped falling."""
        patience, renewed = self.schedule.patience, len(self.curves) - 1
        self.terms.gains[:] = np.inf
        for round in range(len(self.curves), last + 1):
            self._take_round(smooth)
            self._report(round, advance)
            if patience is None:
                self.best_round, self.best_scores = round, self.terms.scores
                continue
            loss = self._held_out_loss(round)
            if loss < self._held_out_loss(self.best_round):
                self.best_round = round
                np.copyto(self.best_scores, self.terms.scores)
            # The second term ends a fit that is all but perfect.
            if loss < self._held_out_loss(renewed) * (1 - TOLERANCE) - self._held_out_loss(0) * TOLERANCE**2:
                renewed = round
            elif round - renewed >= patience:
                break

    def _report(self, round: int, advance: Callable[[float], None]) -> None:
        schedule = self.schedule
        guess = max(schedule.smoothing + EXPECTED_ROUNDS, math.ceil(round * 1.5)) if schedule.patience else math.inf
        step = (1 - self.done) / (min(guess, schedule.rounds) - round + 1)
        self.done += step
        advance(step)

    def run(
        self, random: np.random.Generator, rewind: Callable[[Floats], Rows], advance: Callable[[float], None]
    ) -> Boosted:
        """`rewind(scores)` gives the rows as they stood with those scores; `advance` takes shares of the work."""
        self.random = random
        self._take_rounds(min(self.schedule.smoothing, self.schedule.rounds), True, advance)
        smoothed = self.best_round
        if smoothed < len(self.curves) - 1:
            del self.curves[smoothed + 1 :]
            np.copyto(self.terms.scores, self.best_scores)
            self.rows = rewind(self.best_scores)
        self._take_rounds(self.schedule.rounds, False, advance)
        curves = np.array(self.curves[: self.best_round + 1])
        return Boosted(self.best_scores, curves, smoothed)
