"""Fitting one model, and measuring it on whatever rows it has not seen."""

from typing import NamedTuple

import numpy as np

from treecli.config.resolve import as_document, with_data
from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.sketch import stored_sketch
from treecli.families.base import fit_family
from treecli.families.training import Fit, Training
from treecli.model.assessment import Assessment, assess, error_costs
from treecli.model.model import Model
from treecli.model.predictions import HeldOut, Predictions
from treecli.model.tasks import task_of
from treecli.runtime.errors import counted
from treecli.runtime.naming import option
from treecli.runtime.progress import note
from treecli.validation.calibration import calibrate_intervals, choose_cutoff, with_own_cutoffs
from treecli.validation.cross_predict import calibration_folds, complete
from treecli.validation.resampling import require_spare_fold, split_holdout


class SearchTest(NamedTuple):
    """How the winner of a search did on the rows that were kept from it."""

    predictions: Predictions
    assessment: Assessment


def check_scoring(data: Dataset, config: Config) -> None:
    """Refuse a wrong metric or wrong costs before the work."""
    task_of(data).metric(config.cv.metric)
    error_costs(data.schema.target, config.cv.costs)


def plan_training(table: Dataset, config: Config, valid: Dataset | None) -> Training:
    if config.data.holdout:
        require_spare_fold(table, option("holdout"))
    train, holdout = split_holdout(table, config)
    return Training(train, config.seed, holdout if valid is None else valid, may_stop_on_valid=True)


def fit_whole(training: Training, config: Config) -> Fit:
    """A fit that may become the model, with its held-out predictions."""
    return complete(fit_family(training, config.model), training.data, config)


def _one_a_part(parts: list[Predictions]) -> list[Predictions]:
    """Validation rows and inner folds share a label, which goes to the first."""
    return [each for at, each in enumerate(parts) if each.part not in [other.part for other in parts[:at]]]


def _say_what_measures(parts: list[Predictions], training: Training) -> None:
    """Unless it is all the training rows, or the user's own validation rows."""
    data = training.data
    is_forward = data.time is not None and data.fold is None
    if not parts:
        note(
            "No rows were held out, so the training error is all there is, and it is optimistic. For an honest one, "
            f"add {option('holdout', 0.2)} or {option('calibrate', True)}."
        )
    for part in parts:
        rows = int(np.count_nonzero(np.bincount(part.positions)))
        if part.basis == "holdout":
            note(f"The valid error is that of {'the latest ' * is_forward}{counted(rows, 'held-out row')}.")
        elif part.basis != "valid" and is_forward:
            note(f"The {part.part} error is that of the latest {counted(rows, 'row')}, predicted from earlier ones.")
        elif part.basis != "valid" and rows < len(data):
            note(f"The {part.part} error is that of {rows:,} of the rows, predicted from others.")


def finish_model(fit: Fit, training: Training, config: Config, table: Dataset, test: SearchTest | None = None) -> Model:
    """Measure and calibrate a fit to `table` less any holdout. The cutoff never sees the validation rows, so that
    their error stays honest."""
    data, valid, costs = training.data, training.valid, error_costs(table.schema.target, config.cv.costs)
    if fit.remark:
        note(fit.remark)
    held_out = [fit.held_out] if fit.held_out else []  # the most honest first
    if config.cv.calibrate or (costs and not held_out):
        held_out.insert(0, calibration_folds(data, config))
    cutoff = choose_cutoff(held_out[0], costs) if costs else None
    if valid is not None:
        predicted = fit.predictor.predict_rows(valid)
        held_out.insert(0, Predictions("holdout" if config.data.holdout else "valid", valid, predicted))
    fitted = [] if fit.fitted is None else [Predictions("train", data, fit.fitted)]
    judged = [with_own_cutoffs(part, costs) for part in _one_a_part(held_out)]
    _say_what_measures(judged, training)
    assessments = [assess(part, cutoff, costs) for part in judged + fitted]
    tested = [test.predictions] if test else []
    residuals = calibrate_intervals(held_out or tested) if task_of(data).has_residuals else None
    if test:  # the search has seen the rows behind the other errors
        assessments.insert(0, test.assessment)
    settings = as_document(with_data(config, path=None, valid=None))
    of_table = [part for part in tested + held_out if part.basis != "valid"]
    return Model(
        data.schema,
        fit.predictor,
        settings,
        table.fingerprint(),
        tuple(assessments),
        fit.curves,
        stored_sketch(data),
        residuals,
        cutoff,
        HeldOut.of(table, settings, of_table, fit.by_subtree),
    )


def fit_model(table: Dataset, config: Config, valid: Dataset | None = None) -> Model:
    check_scoring(table, config)
    training = plan_training(table, config, valid)
    return finish_model(fit_whole(training, config), training, config, table)
