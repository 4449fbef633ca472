"""The schedule of one bag: which terms are visited in each round, how far they go, and when it stops."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treecli.families.early_stopping import EarlyStopping
from treecli.families.ebm.boost_terms import boost_terms, measure
from treecli.families.ebm.state import HELD_OUT, TRAIN, WORK_ARRAYS, BagRows, StepRules, Terms, TermScratch
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.parallel import checkpoint

MOST_STEPS = 256  # trees in one visit
THRESHOLD_SHARE = 0.85  # of the largest gain left by the last round
WEAK_SHARE = 0.3  # a term whose gain is below this share of the threshold…
WEAK_INTERVAL = 4  # …is looked at once in this many rounds
JOINING_SHARE = 0.8  # a term joins the smoothing once its gain is this share of the largest…
CLEAR_GAIN = 4.0  # …or this many times log(terms + 1) × noise, which chance hardly gives
ROUGH_ROUNDS = 20
TOLERANCE = 1e-4  # a smaller relative fall in the held-out loss does not renew the patience
WORK_PER_CALL = 3e7  # rows and cells; keeps a kernel call short
EXPECTED_ROUNDS = 30  # after the smoothing, for the progress bar
LOSS, ERROR_RATE, NOISE = range(3)


class Schedule(NamedTuple):
    rate: float
    smoothing: int  # rounds at the start that take mean trees
    rounds: int  # the most, smoothing included
    patience: int | None  # None takes every round
    greedy: bool  # a term takes trees while it gains nearly the most; else one a round
    min_leaf: int
    l2: float


class History(NamedTuple):
    """The rounds that a bag keeps."""

    curves: Floats  # [round, part, measure]: before the first round, and after each
    smoothed: int  # how many of the rounds were smoothing


class TermBooster:
    """Boosts `terms` on `rows`, changing both."""

    def __init__(self, rows: BagRows, terms: Terms, schedule: Schedule, seed: int) -> None:
        self.rows, self.terms, self.schedule = rows, terms, schedule
        self.random = np.random.default_rng(seed)
        largest, outputs = int(np.diff(terms.starts).max()), len(terms.scores)
        padded = max(rows.shares.shape[1], 1)
        self.scratch = TermScratch(
            np.empty((largest, 2 * padded)),
            np.empty((outputs, largest)),
            np.zeros((largest, padded), dtype=np.float32),
            np.empty((WORK_ARRAYS, largest)),
        )
        self.batch = max(1, int(WORK_PER_CALL / ((rows.cells.shape[1] + MOST_STEPS * largest) * outputs)))
        self.curves = [self._measure()]
        self.joined = np.zeros(len(terms.gains), dtype=bool)
        self.best_round, self.best_scores = 0, terms.scores.copy()
        self.reported = 0.0

    @property
    def taken(self) -> int:
        """The rounds so far."""
        return len(self.curves) - 1

    def _measure(self) -> Floats:
        results = np.empty((3, 3))
        measure(self.rows, results)
        return results

    def _visit(self, order: Ints, rules: StepRules) -> None:
        for start in range(0, len(order), self.batch):
            checkpoint()
            boost_terms(self.rows, self.terms, order[start : start + self.batch], rules, self.scratch)

    def _plain_rules(self) -> StepRules:
        schedule, noise = self.schedule, float(self.curves[-1][TRAIN, NOISE])
        return StepRules(schedule.rate, False, -1.0, 1, float(schedule.min_leaf), schedule.l2, noise)

    def survey(self) -> Floats:
        """Measure the gain of each term's best tree without taking it. Returns them in units of the noise."""
        rules = self._plain_rules()
        self._visit(np.arange(len(self.terms.gains)), rules._replace(most_steps=0))
        return self.terms.gains / max(rules.noise, 1e-300)

    def fit_roughly(self) -> None:
        """A few whole smoothing steps for every term."""
        order = np.tile(np.arange(len(self.terms.gains)), ROUGH_ROUNDS)
        self._visit(order, self._plain_rules()._replace(rate=1.0, smooth=True))

    def _smoothing_round(self) -> None:
        """Slow at first, so that correlated columns share their common signal. Terms wait until they have
        something to show, or those of noise would soak up the signal in a wide table."""
        gains, rules = self.terms.gains, self._plain_rules()
        if self.taken % WEAK_INTERVAL == 0:
            self._visit(np.flatnonzero(~self.joined), rules._replace(most_steps=0))
        self.joined |= gains >= min(JOINING_SHARE * gains.max(), CLEAR_GAIN * math.log(len(gains) + 1) * rules.noise)
        rate = min(1.0, rules.rate * (self.taken + 1))
        self._visit(self.random.permutation(np.flatnonzero(self.joined)), rules._replace(rate=rate, smooth=True))

    def _greedy_round(self) -> None:
        gains, order = self.terms.gains, self.random.permutation(len(self.terms.gains))
        threshold = THRESHOLD_SHARE * float(gains.max())
        is_due = (gains[order] >= WEAK_SHARE * threshold) | ((order + self.taken) % WEAK_INTERVAL == 0)
        self._visit(order[is_due], self._plain_rules()._replace(threshold=threshold, most_steps=MOST_STEPS))

    def _plain_round(self) -> None:
        self._visit(np.arange(len(self.terms.gains)), self._plain_rules())

    def _held_out_loss(self, round: int) -> float:
        return self.curves[round][HELD_OUT, LOSS]

    def _take_rounds(self, take_round: Callable[[], None], last: int, advance: Callable[[float], None]) -> None:
        """Up to round `last`, or until the held-out loss has stopped falling."""
        stopping = None
        if self.schedule.patience:
            floor = self._held_out_loss(0) * TOLERANCE**2  # ends a fit that is all but perfect
            stopping = EarlyStopping(self.schedule.patience, lambda loss: loss * (1 - TOLERANCE) - floor)
            stopping.observe(self._held_out_loss(self.taken))
        while self.taken < last and (stopping is None or stopping.rounds_left > 0):
            take_round()
            self.curves.append(self._measure())
            self._report(advance)
            if stopping is None:
                self.best_round, self.best_scores = self.taken, self.terms.scores
            elif stopping.observe(self._held_out_loss(self.taken)):
                self.best_round = self.taken
                np.copyto(self.best_scores, self.terms.scores)

    def _report(self, advance: Callable[[float], None]) -> None:
        last = self.schedule.rounds
        if self.schedule.patience:
            last = min(last, max(self.schedule.smoothing + EXPECTED_ROUNDS, self.taken * 3 // 2))
        step = (1 - self.reported) / (last - self.taken + 1)
        self.reported += step
        advance(step)

    def run(self, rewind: Callable[[Floats], BagRows], advance: Callable[[float], None]) -> tuple[Floats, History]:
        """The scores[output, cell] to keep. `rewind(scores)` gives the rows as they stood with those scores;
        `advance` takes shares of the work."""
        schedule = self.schedule
        self._take_rounds(self._smoothing_round, min(schedule.smoothing, schedule.rounds), advance)
        smoothed = self.best_round
        if smoothed < self.taken:
            del self.curves[smoothed + 1 :]
            np.copyto(self.terms.scores, self.best_scores)
            self.rows = rewind(self.best_scores)
        self.survey()
        self._take_rounds(self._greedy_round if schedule.greedy else self._plain_round, schedule.rounds, advance)
        return self.best_scores, History(np.array(self.curves[: self.best_round + 1]), smoothed)
