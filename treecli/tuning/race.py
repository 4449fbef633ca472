"""Running a batch of trials fold by fold, and stopping those that fall behind."""

import math
from dataclasses import dataclass, field

import numpy as np

from treecli.config.space import Values
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.jobs import run_jobs
from treecli.tuning.records import Trial, ranked
from treecli.tuning.scoring import Course, Heat, Score, run_heat

# After this share of the folds, only this share of all trials, the best so far, go on.
CUTS = ((0.2, 0.35), (0.4, 0.2))
FEWEST_GOING_ON = 2
STANDARD_ERRORS = 1.5  # behind the best trial, that count as hopeless
YARDSTICK_TRIALS = 6


@dataclass
class Runner:
    values: Values
    scores: list[Score] = field(default_factory=list)
    failure: UserError | None = None
    is_late: bool = False

    @property
    def table(self) -> Floats:
        """[tree count, fold]"""
        return np.column_stack([score.losses for score in self.scores])

    @property
    def best_count(self) -> int:
        return int(self.table.mean(axis=1).argmin())

    @property
    def losses(self) -> list[float]:
        return self.table[self.best_count].tolist()


def _run(course: Course, runners: list[Runner], folds: range, deadline: float) -> list[Runner]:
    """Those that come through."""
    entries = [(runner, Heat(runner.values, fold, deadline)) for runner in runners for fold in folds]
    outcomes = run_jobs(run_heat, course, [heat for _, heat in entries], "Folds") if entries else []
    for (runner, _), outcome in zip(entries, outcomes, strict=True):
        if isinstance(outcome, Score):
            runner.scores.append(outcome)
        else:
            runner.failure, runner.is_late = runner.failure or outcome, runner.is_late or outcome is None
    return [runner for runner in runners if not (runner.failure or runner.is_late)]


def _luck(leaders: list[Trial], done: int) -> float:
    """The standard error of taking two trials' gap on their first `done` folds for their gap on all."""
    if len(leaders) < 3:
        return math.inf
    losses = np.array([trial.losses for trial in leaders])
    chance = losses - losses.mean(axis=0) - losses.mean(axis=1, keepdims=True) + losses.mean()
    trials, folds = losses.shape
    return math.sqrt(2 * (chance**2).sum() / ((trials - 1) * (folds - 1)) * (1 / done - 1 / folds))


def _hopeful(runners: list[Runner], earlier: list[Trial], done: int, share: float) -> list[Runner]:
    """Those ahead of where the best trial stood after `done` folds, or near that and among the leaders."""
    if not (runners and earlier):
        return runners
    rivals = [trial.losses[:done] for trial in earlier if len(trial.losses) >= done]
    standings = np.sort(np.mean(rivals + [runner.losses for runner in runners], axis=1))
    places = min(max(int(share * (len(earlier) + len(runners))), FEWEST_GOING_ON), len(standings))
    leaders = ranked(earlier)[:YARDSTICK_TRIALS]
    best = np.mean(leaders[0].losses[:done])
    bar = np.clip(standings[places - 1], best, best + STANDARD_ERRORS * _luck(leaders, done))
    return [runner for runner in runners if np.mean(runner.losses) <= bar]


def _heading_for(losses: list[float], earlier: list[Trial]) -> float:
    """A stopped trial's likely mean: its own, corrected by how much harder the best trial found the other folds."""
    best = ranked(earlier)[0].losses
    return float(np.mean(losses) - np.mean(best[: len(losses)]) + np.mean(best))


def _record(runner: Runner, number: int, course: Course, earlier: list[Trial]) -> Trial:
    if runner.failure:
        return Trial(number, runner.values, "failed", problem=str(runner.failure))
    losses, counts = runner.losses, course.tree_counts
    is_complete = len(losses) == len(course.folds)
    is_listed = course.config.tune.method == "grid" and not isinstance(course.config.tune.space.get("trees"), dict)
    return Trial(
        number,
        runner.values,
        "complete" if is_complete else "stopped",
        losses,
        float(np.mean(losses)) if is_complete else _heading_for(losses, earlier),
        sum(score.seconds for score in runner.scores),
        None if counts is None else int(counts[runner.best_count]),
        dict(zip(counts.tolist(), runner.table.tolist(), strict=True)) if counts is not None and is_listed else {},
    )


def race(course: Course, batch: list[Values], earlier: list[Trial], deadline: float) -> list[Trial]:
    """The batch's trials, without any that the deadline cut short. The very first trial's failure is an error."""
    runners = going = [Runner(values) for values in batch]
    folds, done = len(course.folds), 0
    for part, share in CUTS if earlier and not course.config.tune.all_folds else ():
        if done < (stop := math.ceil(part * folds)) < folds:
            going, done = _hopeful(_run(course, going, range(done, stop), deadline), earlier, stop, share), stop
    _run(course, going, range(done, folds), deadline)
    if not earlier and (failure := runners[0].failure):
        raise failure
    in_time = [runner for runner in runners if not runner.is_late]
    return [_record(runner, number, course, earlier) for number, runner in enumerate(in_time, len(earlier) + 1)]
