"""Fitting one model, and measuring it on whatever rows it has not seen."""

from dataclasses import replace

import numpy as np

from treecli.config.resolve import as_document, with_data
from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.sketch import stored_sketch
from treecli.data.splits import Split, make_holdout
from treecli.model.abilities import Fit, OutOfBag, Training, family_module
from treecli.model.assessment import Costs, assess, error_costs
from treecli.model.metrics import find_metric
from treecli.model.model import Model
from treecli.runtime.arrays import Floats
from treecli.runtime.jobs import run_jobs
from treecli.runtime.progress import muted, note
from treecli.runtime.random import derive_seed
from treecli.validation.calibration import Predicted, calibrate_intervals, choose_cutoff
from treecli.validation.folds import plan_folds


def fit_family(config: Config, training: Training) -> Fit:
    """The fold column belongs to the outer split, so a family sees it only by asking, and never within one."""
    if training.data.fold is not None and (training.is_inner or not config.model.takes_fold_column):
        training = training._replace(data=replace(training.data, fold=None))
    return family_module(config.model.family).fit(training, config.model)


def refit(config: Config, data: Dataset, watched: Dataset | None = None) -> Fit:
    """A quiet fit for folds, trials and the like. `watched` rows are scored in the log and steer nothing."""
    with muted():
        return fit_family(config, Training(data, config.seed, watched, is_inner=True))


def has_out_of_bag(config: Config, data: Dataset) -> bool:
    """Whether one fit to these rows measures itself out of bag. In time order that would look back."""
    predictor = family_module(config.model.family).PREDICTOR  # it may be a union of classes
    return isinstance(predictor, type) and issubclass(predictor, OutOfBag) and data.time is None


def split_holdout(data: Dataset, config: Config) -> tuple[Dataset, Dataset | None]:
    """The rows to train on, and those that the config sets aside."""
    if config.data.holdout is None:
        return data, None
    split = make_holdout(data, config.data.holdout, derive_seed(config.seed, "holdout"))
    return data.take(split.train), data.take(split.test)


def _predict_fold(shared: tuple[Dataset, Config], split: Split) -> Floats:
    data, config = shared
    test = data.take(split.test)
    return refit(config, data.take(split.train)).predictor.predict(test.x, test.offset)


def _cross_predict(data: Dataset, config: Config) -> Predicted:
    """Each row's out-of-fold prediction; with repeats, a row comes once for each."""
    splits = [fold.split for fold in plan_folds(data, config)]
    predicted = run_jobs(_predict_fold, (data, config), splits, "Calibrating")
    return Predicted(data.take(np.concatenate([split.test for split in splits])), np.concatenate(predicted))


def _held_out(fit: Fit, data: Dataset, config: Config, cross_validate: bool) -> dict[str, Predicted]:
    """Held-out predictions of the training rows by name, the most honest first. Costs cannot do without any."""
    own = {}
    if (held := fit.held_out) and not np.isnan(held.predicted).all():
        own[held.name] = Predicted(data, held.predicted)
    if cross_validate or (config.cv.costs and not own):
        return {"cv": _cross_predict(data, config)} | own
    return own


def fold_cutoff(fit: Fit, train: Dataset, config: Config, costs: Costs) -> float:
    """The cutoff of a fold's model, chosen within the fold's training rows."""
    with muted():
        sources = _held_out(fit, replace(train, fold=None), config, cross_validate=False)
    return choose_cutoff(next(iter(sources.values())), costs)


def finish_model(fit: Fit, training: Training, config: Config, fingerprint: int) -> Model:
    """Measure and calibrate a fit. The cutoff never sees the validation rows, so that their error stays honest."""
    data, valid = training.data, training.valid
    if fit.remark:
        note(fit.remark)
    parts = _held_out(fit, data, config, config.cv.calibrate)
    costs = error_costs(data.schema.target, config.cv.costs)
    cutoff = choose_cutoff(next(iter(parts.values())), costs) if costs else None
    sources = list(parts.values())
    if valid is not None:
        sources.insert(0, Predicted(valid, fit.predictor.predict(valid.x, valid.offset)))
        parts = {"valid": sources[0]} | {name: part for name, part in parts.items() if name != "valid"}
    if fit.fitted is not None:
        parts["train"] = Predicted(data, fit.fitted)
    return Model(
        data.schema,
        fit.predictor,
        as_document(with_data(config, path=None, valid=None)),
        fingerprint,
        tuple(assess(name, *part, cutoff, costs) for name, part in parts.items()),
        fit.log,
        stored_sketch(data),
        residuals=None if data.schema.class_count else calibrate_intervals(sources),
        cutoff=cutoff,
    )


def check_scoring(data: Dataset, config: Config) -> None:
    """Refuse a wrong metric or wrong costs before the work."""
    find_metric(data.schema.target, config.cv.metric)
    error_costs(data.schema.target, config.cv.costs)


def plan_training(data: Dataset, config: Config, valid: Dataset | None) -> Training:
    train, held_back = split_holdout(data, config)
    return Training(train, config.seed, held_back if valid is None else valid, may_stop_on_valid=True)


def fit_model(data: Dataset, config: Config, valid: Dataset | None = None) -> Model:
    check_scoring(data, config)
    training = plan_training(data, config, valid)
    return finish_model(fit_family(config, training), training, config, data.fingerprint())
