"""Whether time itself should be a feature. Only later rows can tell a trend from a way to memorise days."""

from dataclasses import replace
from typing import Literal

import numpy as np

from treecli.config.families import family_module
from treecli.config.families.gbm import Gbm
from treecli.config.parameters import Parameters
from treecli.data.dataset import Dataset
from treecli.data.splits import measuring_splits
from treecli.families.training import Training
from treecli.features.stage import FeatureStage, Transformer
from treecli.features.trend import fit_trend
from treecli.model.tasks import task_of
from treecli.runtime.progress import muted
from treecli.runtime.random import generator

Form = Literal["none", "periods", "exact"]

MOST_ROWS, STRETCHES = 6000, 3
# What each form must save of the best loss before it. The exact moment's loss hangs on the luck of a few last days.
LEAST_GAINS: dict[Form, float] = {"none": 0.0, "periods": 0.01, "exact": 0.15}
LEAST_GAINS_OF_LINES: dict[Form, float] = {"none": 0.0, "exact": 0.01}


def _stand_in(parameters: Parameters) -> Parameters:
    """A quick model that carries time forward as this one would."""
    if parameters.fits_lines:
        return parameters
    loss = parameters.chosen_loss()
    shape = {loss.shape_parameter: loss.shape or None} if loss and loss.shape_parameter else {}
    return Gbm(trees=60, learning_rate=0.2, max_bins=127, loss=loss.name if loss else None, **shape)  # type: ignore[arg-type]


def _forward_loss(
    data: Dataset, column: int, others: list[Transformer], hidden: list[int], form: Form, model: Parameters
) -> float:
    metric, losses = task_of(data).metric(None), []
    for split in measuring_splits(data, STRETCHES, 0, len(data))[:STRETCHES]:
        train = data.take(split.train)
        trend = [fit_trend(column, train.x[column])] if form == "periods" else []
        stage = FeatureStage.adding([*others, *trend], len(data.x), hidden if form == "exact" else [*hidden, column])
        if not stage.outputs:
            return np.inf
        fit = family_module(model.family).fit(Training(stage.apply(train), 0, measures_itself=False), model)
        test = stage.apply(data.take(split.test))
        losses.append(metric.loss(test.y, fit.predictor.predict_rows(test), test.weight))
    return float(np.mean(losses)) if losses else np.inf


def choose_trend(data: Dataset, column: int, calendar: list[Transformer], parameters: Parameters, seed: int) -> Form:
    """By forward validation on the latest tenths of the rows, beside the other columns and their `calendar` parts."""
    rows = np.flatnonzero(np.isfinite(data.x[column]))
    if len(rows) > MOST_ROWS:
        rows = np.sort(generator(seed, "trend").choice(rows, MOST_ROWS, replace=False))
    if not len(rows):
        return "exact"
    sample = replace(data.take(rows), time=data.x[column, rows], group=None, fold=None)
    hidden = [position for position, each in enumerate(data.schema.columns) if each.kind == "text"]
    best: Form = "exact"
    least = np.inf
    for form, gain in (LEAST_GAINS_OF_LINES if parameters.fits_lines else LEAST_GAINS).items():
        with muted():
            loss = _forward_loss(sample, column, calendar, hidden, form, _stand_in(parameters))
        if loss < (1 - gain) * least:
            best, least = form, loss
    return best
