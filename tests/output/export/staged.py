"""Models with a feature stage that is given by hand."""

from dataclasses import replace

import numpy as np

import treecli
from tests.support import encoded
from treecli.config.resolve import resolve_config
from treecli.families.base import fit_family
from treecli.families.training import Training
from treecli.features.arithmetic import Arithmetic, Rotation
from treecli.features.crosses import Cross, combination_keys
from treecli.features.stage import FeatureStage
from treecli.model.pipeline import after_stage


def _shares(inputs):
    return (1 / len(inputs),) * len(inputs)


def arithmetic(first, operator, second):
    return Arithmetic((first, second), (0.5, 0.5), operator)


def rotation(values, inputs, seed=0):
    lows, centres, highs = np.nanquantile([values[at] for at in inputs], [0.05, 0.5, 0.95], axis=1)
    return Rotation(inputs, _shares(inputs), np.random.default_rng(seed).normal(size=len(inputs)), centres, lows, highs)


def cross(values, inputs, skip=0):
    """It does not know each input's first `skip` values."""
    columns = [values[at] for at in inputs]
    known = tuple(np.unique(each[~np.isnan(each)])[skip:] for each in columns)
    return Cross(inputs, _shares(inputs), known, np.unique(combination_keys(columns, known)))


def staged(table, makers, model, hidden=(), derive=(), **settings):
    """Each of the `makers` gives a transformer from the values so far."""
    data, transformers = encoded(table, "y", derive=derive), []
    for make in makers:
        transformers.append(make(FeatureStage.adding(transformers, len(data.x)).values(data.x, None)))
    stage = FeatureStage.adding(transformers, len(data.x), hidden)
    parameters = resolve_config(None, {"model": model, **settings}).model
    fit = fit_family(Training(stage.apply(data), 1, measures_itself=False), parameters)
    plain = treecli.fit(table, "y", model="cart", xval=0, max_depth=1, derive=derive)
    return replace(plain, predictor=after_stage(stage, fit.predictor))
