"""Random forests: bagging in which each split tries only some of the columns."""

import math

from treecli.config.families.forest import Forest
from treecli.data.schema import Schema
from treecli.models.bagging import BaggedPredictor, fit_bagged
from treecli.models.base import Fit, Training
from treecli.runtime.progress import warn

PREDICTOR = BaggedPredictor


def _mtry(parameters: Forest, schema: Schema) -> int:
    columns = len(schema.columns)
    if parameters.mtry_share is not None:
        return max(round(parameters.mtry_share * columns), 1)
    if parameters.mtry is None:
        return math.isqrt(columns) if schema.class_count else max(columns // 3, 1)
    if parameters.mtry > columns:  # no error, as selecting variables refits on fewer columns
        warn(f"mtry is {parameters.mtry:,}, but there are only {columns:,} features; every split tries them all.")
    return min(parameters.mtry, columns)


def fit(training: Training, parameters: Forest) -> Fit:
    return fit_bagged(training, parameters, _mtry(parameters, training.data.schema))
