"""The first trial's model. It is there to fall back on, and tells how long a fit takes."""

import math
import time
from contextlib import suppress

import numpy as np

from treecli.config.schema import Config
from treecli.config.space import Values
from treecli.model.abilities import Training
from treecli.runtime.errors import UserError
from treecli.runtime.progress import muted, note, warn
from treecli.tuning.clock import QUICK_FIT_IN_FOLDS, Clock
from treecli.tuning.finals import Finalist, fit_finalist, full_config
from treecli.tuning.scoring import Course, Heat, Score, is_lightened, run_heat, trial_config
from treecli.validation.fitting import refit

WARM_UP_ROWS = 100
FEW_TREES = (20, 60, 180, 540)


def _warm_up(course: Course, values: Values) -> None:
    """Compiling must not pass for a fit's time."""
    rows = course.folds[0][0]
    with suppress(UserError):
        refit(trial_config(course.config, values), rows.take(np.arange(0, len(rows), len(rows) // WARM_UP_ROWS + 1)))


def _time_one_fold(course: Course, values: Values, clock: Clock) -> float:
    """Infinite if the light form would not fit in the time left."""
    now = time.time()
    score = run_heat(course, Heat(values, 0, now + (clock.end - now) / (1 + QUICK_FIT_IN_FOLDS)))
    if isinstance(score, UserError):
        raise score
    return score.seconds if isinstance(score, Score) else math.inf


def _lighter_forms(config: Config) -> list[Config]:
    """Ever heavier: with a few trees if the family can end at any count, and last the form that trials use."""
    light = trial_config(config, {})
    most = (getattr(light.model, "trees", None) or math.inf) if light.model.nests_trees else 0
    return [trial_config(light, {"trees": count}) for count in FEW_TREES if count < most] + [light]


def _make_do(training: Training, forms: list[Config], clock: Clock) -> Finalist:
    """The last of the forms that ends in time; the first is fitted come what may."""
    with muted():
        best = fit_finalist(training, 1, forms[0])
        for form in forms[1:]:
            best = fit_finalist(training, 1, form, clock.end) or best
    assert best
    warn(f"--time-limit is too short for one whole {best.config.model.family} fit, so this model is a weaker one.")
    return best


def _could_fit(training: Training, config: Config, few: Config, clock: Clock) -> bool:
    """Judged from a few trees, and hopefully, as part of their time goes on binning."""
    with muted():
        probe = fit_finalist(training, 1, few)
    assert probe
    return time.time() + probe.seconds * getattr(config.model, "trees", 0) / FEW_TREES[0] / 2 < clock.end


def fit_opening(training: Training, course: Course, values: Values, clock: Clock) -> Finalist:
    """Sets the clock by what it finds."""
    config = full_config(course.config, values)
    forms, deadline = _lighter_forms(config), math.inf
    if clock.is_limited:
        _warm_up(course, values)
        if is_lightened(config, {}):
            clock.one_fold = _time_one_fold(course, values, clock)
            forms, deadline = forms if clock.one_fold == math.inf else forms[-1:], clock.end - clock.quick_fit
        elif len(forms) > 1:
            deadline = clock.end if _could_fit(training, config, forms[0], clock) else 0.0
    note("Fitting the first trial's model, to compare with and to fall back on.")
    if not (first := fit_finalist(training, 1, config, deadline)):
        first, clock.end = _make_do(training, forms, clock), 0.0
    clock.full_fit, clock.one_fold = first.seconds, clock.one_fold or first.seconds
    return first
