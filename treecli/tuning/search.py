"""A whole search, from the rows to the model."""

import dataclasses
import hashlib
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from treecli.config.resolve import as_document, with_data
from treecli.config.schema import Config
from treecli.config.space import search_space
from treecli.data.dataset import Dataset
from treecli.model.assessment import Assessment, assess, error_costs
from treecli.model.model import Model
from treecli.runtime.errors import UserError, counted
from treecli.runtime.parallel import OutOfTime, until
from treecli.runtime.progress import note, task, warn
from treecli.tuning.clock import Clock
from treecli.tuning.finals import Finalist, Judge, challengers, fit_finalist, full_config, seal_rows
from treecli.tuning.opening import fit_opening
from treecli.tuning.proposals import Proposer
from treecli.tuning.race import race
from treecli.tuning.records import Progress, Trial, ranked
from treecli.tuning.result import Tuning
from treecli.tuning.scoring import is_lightened, lay_course, trial_config
from treecli.validation.calibration import Predicted, calibrate_intervals
from treecli.validation.fitting import check_scoring, finish_model, fold_cutoff, plan_training, refit


class Sitting(NamedTuple):
    """One stretch of work on a search."""

    started: float  # by time.time()
    earlier: Progress | None = None
    save: Callable[[Progress], None] | None = None  # called after each batch of trials


def _digest(data: Dataset, config: Config) -> str:
    """The limits may change between sittings, and the files may move."""
    document = as_document(with_data(config, path=None, valid=None))
    document["tune"] |= {"trials": None, "time_limit": None}
    digest = hashlib.sha256(msgspec.json.encode(document, order="sorted"))
    for array in data.row_hashes(), data.weight, data.offset, data.group, data.time, data.fold:
        digest.update(b"" if array is None else array.tobytes())
    return digest.hexdigest()


class Test(NamedTuple):
    predicted: Predicted
    assessment: Assessment


def _with_test(model: Model, test: Test | None) -> Model:
    """The search has seen the rows behind the model's own held-out error, so the test error goes before it."""
    if test is None:
        return model
    residuals = model.residuals or (None if model.schema.class_count else calibrate_intervals([test.predicted]))
    return dataclasses.replace(model, assessments=(test.assessment, *model.assessments), residuals=residuals)


class Search:
    def __init__(self, data: Dataset, config: Config, valid: Dataset | None, sitting: Sitting) -> None:
        check_scoring(data, config)
        self.config, self.sitting, self.fingerprint = config, sitting, data.fingerprint()
        self.training = plan_training(data, config, valid)
        self.split = seal_rows(self.training)
        self.open_rows = self.training.data.take(self.split.train)
        self.space, self.digest = search_space(config), _digest(self.open_rows, config)
        if sitting.earlier and sitting.earlier.digest != self.digest:
            raise UserError("The data or settings differ from those of the search to resume. Start a new one.")
        self.course, searched = lay_course(self.open_rows, config, self.space)
        self.proposer = Proposer(self.course.config, searched)
        self.trials = list(sitting.earlier.trials) if sitting.earlier else []
        self.clock = Clock.start(config, sitting.started)
        self.final_losses: dict[int, float] = {}

    def run(self) -> Tuning:
        opening = self.trials[0].values if self.trials else self.proposer.batch([])[0]
        wants_play_off, first = is_lightened(self.course.config, opening) and not self.config.tune.space, None
        if self.clock.is_limited or wants_play_off:
            first = fit_opening(self.training, self.course, opening, self.clock)
        judge = Judge(self.training.data, self.split.train, first, self.course) if first and wants_play_off else None
        if judge and judge.must_refit:
            self.clock.full_fit *= 2
        may_strengthen = judge and not judge.must_refit and self._is_ended_by_time and not self.config.cv.calibrate
        if may_strengthen:
            self.clock.keep_spare_time(self.config.model, len(self.training.data))
        self._run_trials()
        winner = self._play_off(first, judge) if first and judge else self._fit_best(first)
        test = self._test(winner)
        winner = self._strengthened(winner) if may_strengthen else winner
        model = _with_test(finish_model(winner.fit, self.training, winner.config, self.fingerprint), test)
        return Tuning(model, winner.config, winner.trial, self.space, self._progress(), self.final_losses)

    @property
    def _is_ended_by_time(self) -> bool:
        """Only such a search may let the clock decide anything else."""
        tune = self.config.tune
        return self.clock.is_limited and tune.method == "tpe" and not tune.trials

    def _progress(self) -> Progress:
        return Progress(self.digest, len(self.course.folds), list(self.trials))

    def _choose_folds(self) -> None:
        """Fewer folds buy more trials."""
        tune, folds = self.config.tune, self.course.folds
        if self.sitting.earlier and self.trials:
            folds = folds[: self.sitting.earlier.folds]
        elif self._is_ended_by_time and not tune.all_folds:
            folds = folds[: self.clock.affordable_folds(len(folds))]
        where = "out of bag" if folds[0][1] is None else f"on {counted(len(folds), 'fold')}"
        sealed = f"; {len(self.split.test):,} more are kept from them" if len(self.split.test) else ""
        if time.time() < self.clock.search_deadline(self.trials):
            note(f"Trials are scored {where} of {counted(len(self.open_rows), 'row')}{sealed}.")
        self.course = self.course._replace(folds=folds)

    def _run_trials(self) -> None:
        self._choose_folds()
        most, trials = self.proposer.most, self.trials
        with task("Trials", None if self.clock.is_limited or most == math.inf else most - len(trials)) as advance:
            while time.time() < (deadline := self.clock.search_deadline(trials)):
                if not (finished := race(self.course, self.proposer.batch(trials), trials, deadline)):
                    break
                trials += finished
                if self.sitting.save:
                    self.sitting.save(self._progress())
                advance(len(finished))
        if failed := [trial for trial in trials if trial.state == "failed"]:
            warn(f"{counted(len(failed), 'trial')} failed. The first: {failed[0].problem}")
        if len(trials) < min(2, most) and self.clock.is_limited:
            warn("--time-limit left no time to compare trials, so this model is not tuned.")

    def _fit_in_time(self, trial: Trial) -> Finalist | None:
        seconds = self.clock.fit_seconds(trial, self.trials)
        deadline = self.clock.finals_deadline(seconds)
        if time.time() + seconds / 2 > deadline:
            return None
        note(f"Fitting the model of trial {trial.number}.")
        return fit_finalist(self.training, trial.number, full_config(self.config, trial.chosen), deadline)

    def _fit_best(self, first: Finalist | None) -> Finalist:
        for place, trial in enumerate(ranked(self.trials)):
            is_fitted = first and full_config(self.config, trial.chosen) == first.config
            if found := first if is_fitted else self._fit_in_time(trial):
                if place:
                    warn(f"There was no time to fit the best trial's model, so this is that of trial {trial.number}.")
                return found
        assert first
        return first

    def _play_off(self, defaults: Finalist, judge: Judge) -> Finalist:
        """Trials only stand in for their models, so the best few meet the defaults at full strength."""
        winner = defaults
        with suppress(OutOfTime), until(self.clock.finals_deadline(defaults.seconds)):
            to_beat = judge.predictions(defaults)
            self.final_losses[1] = least = judge.loss(to_beat)
            for trial in challengers(self.config, self.trials):
                if challenger := self._fit_in_time(trial):
                    loss = judge.loss(predicted := judge.predictions(challenger))
                    self.final_losses[trial.number] = min(loss, self.final_losses.get(trial.number, loss))
                    if loss < least and judge.is_clearly_better(predicted, to_beat):
                        winner, least = challenger, loss
        return winner

    def _strengthened(self, winner: Finalist) -> Finalist:
        deadline = self.clock.end
        heavier = winner.config.model.for_spare_time((deadline - time.time()) / winner.seconds, len(self.training.data))
        if heavier == winner.config.model:
            return winner
        note("Spending the time left on a heavier fit of the winner.")
        config = msgspec.structs.replace(winner.config, model=heavier)
        return fit_finalist(self.training, winner.trial, config, deadline) or winner

    def _test(self, winner: Finalist) -> Test | None:
        """The winner's parameters on the rows that the trials never saw; not needed if nothing was compared."""
        if not len(self.split.test) or len(self.trials) < 1 + self.clock.is_limited:
            return None
        config = winner.config
        if time.time() + winner.seconds > self.clock.end - self.clock.spare and is_lightened(config, {}):
            note("For want of time, the test error is that of a lighter fit, and so a little pessimistic.")
            config = trial_config(config, {})
        fit, rows = refit(config, self.open_rows), self.training.data.take(self.split.test)
        predicted = Predicted(rows, fit.predictor.predict(rows.x, rows.offset))
        costs = error_costs(rows.schema.target, config.cv.costs)
        cutoff = fold_cutoff(fit, self.open_rows, config, costs) if costs else None
        return Test(predicted, assess("test", *predicted, cutoff, costs))
