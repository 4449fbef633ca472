"""A whole search, from the rows to the model.

1. Set test rows aside.
2. If there is a time limit or a guard, fit the first trial's model: the baseline.
3. Run trials on the other rows, until only the time for the final fits is left.
4. Refit the best trial to all rows. A guard keeps the baseline unless this clearly beats it.
5. Measure the winner's parameters on the test rows.
"""

import hashlib
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from treecli.config.resolve import as_document, with_data
from treecli.config.schema import Config
from treecli.config.space import Values, search_space
from treecli.data.dataset import Dataset
from treecli.data.splits import Split
from treecli.families.training import Fit
from treecli.model.assessment import assess, error_costs
from treecli.model.predictions import Predictions
from treecli.runtime.errors import UserError, counted
from treecli.runtime.jit import compiling_seconds
from treecli.runtime.naming import option
from treecli.runtime.parallel import OutOfTime, until
from treecli.runtime.progress import note, task, warn
from treecli.tuning.proposals import Proposer
from treecli.tuning.records import Progress, Trial, ranked
from treecli.tuning.result import Tuning
from treecli.tuning.trials import plan_scoring, run_batch, with_trial_values
from treecli.validation.comparison import loss_difference
from treecli.validation.cross_predict import FoldJob, fit_fold
from treecli.validation.fitting import SearchTest, check_scoring, finish_model, fit_whole, plan_training
from treecli.validation.resampling import Resampling, require_spare_fold, search_split

SAVING_SHARE, MOST_SAVING_SECONDS = 0.1, 2.0  # of a time limit, for starting up and writing files
FEWEST_ROWS_TO_COMPARE = 40


class FinalFit(NamedTuple):
    """A trial's values at full effort, on all the training rows."""

    trial: int
    config: Config
    fit: Fit
    seconds: float


def _digest(data: Dataset, config: Config) -> str:
    """Of all that bears on the trials. The limits and the effort do not, and the files may move."""
    document = as_document(with_data(config, path=None, valid=None))
    document["tune"] |= {"trials": None, "time_limit": None}
    for name in "effort", "auto_features":
        document["model"].pop(name, None)
    for name in "derive", "text":  # the rows' hashes show what these have made of the columns
        del document["data"][name]
    digest = hashlib.sha256(msgspec.json.encode(document, order="sorted"))
    for array in data.bitwise_hashes(), data.weight, data.offset, data.group, data.time, data.fold:
        digest.update(b"" if array is None else array.tobytes())
    return digest.hexdigest()


class Search:
    def __init__(self, table: Dataset, config: Config, valid: Dataset | None, earlier: Progress | None) -> None:
        check_scoring(table, config)
        self.table, self.config, self.training = table, config, plan_training(table, config, valid)
        data = self.training.data
        if self.training.valid is None:
            require_spare_fold(data, "To measure its winner, tune")
        every_row = Split(np.arange(len(data)), np.arange(0))  # validation rows make test rows needless
        self.split = search_split(data, config.seed) if self.training.valid is None else every_row
        rows = data.take(self.split.train)
        self.space, self.digest = search_space(config), _digest(rows, config)
        if earlier and earlier.digest != self.digest:
            raise UserError("The data or settings differ from those of the search to resume. Start a new one.")
        self.scoring, searched = plan_scoring(rows, config, self.space)
        self.proposer = Proposer(self.scoring.config, searched)
        self.trials = list(earlier.trials) if earlier else []
        if earlier and earlier.trials:
            resampling = self.scoring.resampling
            self.scoring = self.scoring._replace(
                resampling=replace(resampling, folds=resampling.folds[: earlier.folds])
            )
        self.final_losses: dict[int, float] = {}

    def run(self, started: float, save: Callable[[Progress], None] | None = None) -> Tuning:
        """`started` is the `time.time()` from which a limit counts. `save` is called after each batch of trials."""
        limit = self.config.tune.time_limit or math.inf
        end = deadline = started + limit - min(SAVING_SHARE * limit, MOST_SAVING_SECONDS)
        first = self.trials[0].values if self.trials else self.proposer.batch([])[0]
        is_guarded, baseline = self._needs_guard(first), None
        if is_guarded or limit < math.inf:
            note("Fitting the first trial's model, to compare with and to fall back on.")
            baseline = self._final_fit(1, first)
            deadline = end - baseline.seconds * self._fits_after_trials
        self._run_trials(deadline, save)
        winner = self._refit_best(baseline, is_guarded, end)
        model = finish_model(winner.fit, self.training, winner.config, self.table, self._test(winner))
        return Tuning(model, winner.config, winner.trial, self.space, self._progress(), self.final_losses)

    def _needs_guard(self, first: Values) -> bool:
        """A trial at low effort only stands in for its model, so in the family's own space the defaults get a say."""
        is_lightened = self.scoring.trial_config(first).model != with_trial_values(self.scoring.config, first).model
        return is_lightened and not self.config.tune.space

    @property
    def _fits_after_trials(self) -> int:
        """The winner's, its test's, and those that calibrate it."""
        cv = self.config.cv
        return 1 + bool(len(self.split.test)) + (cv.folds * cv.repeats if cv.calibrate else 0)

    def _progress(self) -> Progress:
        return Progress(self.digest, len(self.scoring.resampling), list(self.trials))

    def _run_trials(self, deadline: float, save: Callable[[Progress], None] | None) -> None:
        most, trials, resampling = self.proposer.most, self.trials, self.scoring.resampling
        where = "out of bag" if self.scoring.is_out_of_bag else f"on {counted(len(resampling), 'fold')}"
        kept = f"; {len(self.split.test):,} more are kept from them" if len(self.split.test) else ""
        note(f"Trials are scored {where} of {counted(len(resampling.data), 'row')}{kept}.")
        with task("Trials", most - len(trials) if most < math.inf == deadline else None) as advance:
            while time.time() < deadline:
                if not (finished := run_batch(self.scoring, self.proposer.batch(trials), trials, deadline)):
                    break
                trials += finished
                if save:
                    save(self._progress())
                advance(len(finished))
        if failed := [trial for trial in trials if trial.state == "failed"]:
            warn(f"{counted(len(failed), 'trial')} failed. The first: {failed[0].problem}")
        if len(trials) < min(2, most) and deadline < math.inf:
            warn(f"{option('time_limit')} left no time to compare trials, so this model is not tuned.")

    def _final_fit(self, trial: int, values: Values) -> FinalFit:
        config, started = with_trial_values(self.scoring.config, values), time.perf_counter() - compiling_seconds()
        fit = fit_whole(self.training, config)
        return FinalFit(trial, config, fit, max(time.perf_counter() - compiling_seconds() - started, 0.0))

    def _winning_values(self, best: Trial, is_guarded: bool) -> Values:
        """In its own space, a family blends what a trial had to choose between."""
        blended = self.config.model.blends if is_guarded else {}
        return {name: value for name, value in best.chosen.items() if name not in blended}

    def _refit_best(self, baseline: FinalFit | None, is_guarded: bool, end: float) -> FinalFit:
        best = next(iter(ranked(self.trials)), None)
        if best is None:
            assert baseline
            return baseline
        values = self._winning_values(best, is_guarded)
        if baseline and with_trial_values(self.scoring.config, values) == baseline.config:
            return baseline._replace(trial=best.number)
        note(f"Fitting the model of trial {best.number}.")
        try:
            with until(end):
                challenger = self._final_fit(best.number, values)
                return self._guard(baseline, challenger) if baseline and is_guarded else challenger
        except OutOfTime:
            assert baseline
            warn("There was no time to fit the best trial's model, so this is that of trial 1.")
            return baseline

    def _predictions(self, final: FinalFit) -> Predictions:
        """Of rows that the trials were allowed: the fit's own held-out ones if there are enough, or else a fold."""
        if (held_out := final.fit.held_out) is not None:
            allowed = np.flatnonzero(np.isin(held_out.positions, self.split.train))
            if len(allowed) >= FEWEST_ROWS_TO_COMPARE:
                return held_out.take(allowed)
        return fit_fold(self.scoring.resampling, FoldJob(final.config, 0)).predictions(self.scoring.resampling)

    def _guard(self, baseline: FinalFit, challenger: FinalFit) -> FinalFit:
        """The challenger must win by a margin, since these same rows picked it out of many."""
        metric, to_beat, predicted = self.scoring.metric, self._predictions(baseline), self._predictions(challenger)
        self.final_losses = {1: metric.loss(*to_beat.arrays), challenger.trial: metric.loss(*predicted.arrays)}
        _, highest = loss_difference(metric, predicted, to_beat.values).limits
        return challenger if highest < 0 else baseline

    def _test(self, winner: FinalFit) -> SearchTest | None:
        """The winner's parameters on the rows that the trials never saw; not needed if there were no trials."""
        if not (len(self.split.test) and self.trials):
            return None
        resampling = Resampling.of(self.training.data, [self.split])
        result = fit_fold(resampling, FoldJob(winner.config, 0, with_cutoff=True))
        predictions, costs = (
            result.predictions(resampling, "test"),
            error_costs(self.table.schema.target, self.config.cv.costs),
        )
        return SearchTest(predictions, assess(predictions, result.cutoff, costs))
