"""Fitting one model, and measuring it on whatever rows it has not seen."""

from dataclasses import replace

import numpy as np

from treecli.config.resolve import as_document, with_data
from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.sketch import stored_sketch
from treecli.data.splits import make_holdout
from treecli.models.base import Fit, Training, family_module
from treecli.models.model import Assessment, Model, assess
from treecli.runtime.progress import muted
from treecli.runtime.random import derive_seed


def fit_family(config: Config, training: Training) -> Fit:
    """The fold column belongs to the outer split, so a family sees it only by asking, and never within one."""
    if training.data.fold is not None and (training.is_inner or not config.model.takes_fold_column):
        training = training._replace(data=replace(training.data, fold=None))
    return family_module(config.model.family).fit(training, config.model)


def refit(config: Config, data: Dataset, watched: Dataset | None = None) -> Fit:
    """A quiet fit for folds, trials and the like. `watched` rows are scored in the log and steer nothing."""
    with muted():
        return fit_family(config, Training(data, config.seed, watched, is_inner=True))


def split_holdout(data: Dataset, config: Config) -> tuple[Dataset, Dataset | None]:
    """The rows to train on, and those that the config sets aside."""
    if config.data.holdout is None:
        return data, None
    split = make_holdout(data, config.data.holdout, derive_seed(config.seed, "holdout"))
    return data.take(split.train), data.take(split.test)


def _assessments(fit: Fit, training: Training) -> tuple[Assessment, ...]:
    data, valid = training.data, training.valid
    found = {}
    if valid is not None:
        found["valid"] = assess("valid", valid, fit.predictor.predict(valid.x, valid.offset))
    if (held := fit.held_out) and held.name not in found and not np.isnan(held.predicted).all():
        found[held.name] = assess(held.name, data, held.predicted)
    if fit.fitted is not None:
        found["train"] = assess("train", data, fit.fitted)
    return tuple(found.values())


def fit_model(data: Dataset, config: Config, valid: Dataset | None = None) -> Model:
    train, held_back = split_holdout(data, config)
    training = Training(train, config.seed, held_back if valid is None else valid, may_stop_on_valid=True)
    fit = fit_family(config, training)
    settings = as_document(with_data(config, path=None, valid=None))
    assessments = _assessments(fit, training)
    return Model(data.schema, fit.predictor, settings, data.fingerprint(), assessments, fit.log, stored_sketch(train))
