"""Sharing a time limit out between the trials and the fits that must follow them."""

import math
import time
from dataclasses import dataclass

import numpy as np

from treecli.config.parameters import Parameters
from treecli.config.schema import Config
from treecli.tuning.records import Trial, ranked

MARGIN = 1.2  # on every guess at a fit's time
SAVING_SHARE, MOST_SAVING_SECONDS = 0.1, 2.0  # for starting up and writing files
CHEAP_SHARE = 0.08  # of the limit; a fit this quick is worth doing more often
QUICK_FIT_IN_FOLDS = 3.0
WANTED_TRIALS = 20
SPARE_SHARE, SPARE_FITS = 0.35, 7.0  # the most of the limit, and the most fits' time, to keep for a heavier model


@dataclass
class Clock:
    """Without a limit every deadline is infinite, so that time has no say in the result."""

    limit: float
    end: float
    full_fit: float = 0.0  # seconds that the first trial's values took at full strength
    one_fold: float = 0.0  # and as a trial on one fold
    calibrating_fits: int = 0
    spare: float = 0.0  # seconds kept for a heavier form of the winner

    @classmethod
    def start(cls, config: Config, started: float) -> "Clock":
        limit, cv = config.tune.time_limit or math.inf, config.cv
        end = started + limit - min(SAVING_SHARE * limit, MOST_SAVING_SECONDS)
        return cls(limit, end, calibrating_fits=cv.calibrate * (cv.folds - 1) * cv.repeats)

    @property
    def is_limited(self) -> bool:
        return self.limit < math.inf

    @property
    def quick_fit(self) -> float:
        return min(QUICK_FIT_IN_FOLDS * self.one_fold, self.full_fit or math.inf)

    def keep_spare_time(self, model: Parameters, rows: int) -> None:
        """If this family could use it."""
        seconds = min(SPARE_SHARE * self.limit, SPARE_FITS * self.full_fit)
        self.spare = seconds if model.for_spare_time(seconds / self.full_fit, rows) != model else 0.0

    def fit_seconds(self, trial: Trial | None, trials: list[Trial]) -> float:
        """A guess at a trial's time at full strength."""
        return MARGIN * self.full_fit * (float(np.clip(trial.pace / trials[0].pace, 0.8, 4)) if trial else 1)

    def finals_deadline(self, fit_seconds: float) -> float:
        """Leaves time to calibrate and to measure the winner, at full strength if that is cheap."""
        measuring = fit_seconds if fit_seconds < CHEAP_SHARE * self.limit else self.quick_fit
        return self.end - self.spare - measuring - self.calibrating_fits * fit_seconds

    def search_deadline(self, trials: list[Trial]) -> float:
        seconds = self.fit_seconds(next(iter(ranked(trials)), None), trials)
        return self.finals_deadline(seconds) - seconds * (2.5 if seconds < CHEAP_SHARE * self.limit else 1)

    def affordable_folds(self, most: int) -> int:
        """Fewer folds where all would leave too few trials. Half the folds are saved by stopping trials early."""
        heats = (self.search_deadline([]) - time.time()) / self.one_fold
        return int(np.clip(2 * heats / WANTED_TRIALS - 1, 1, most))
