"""Gradient boosting on histograms."""

from dataclasses import replace

import numpy as np

from treecli.config.families.gbm import Gbm
from treecli.data.dataset import Dataset
from treecli.models.base import Fit, Training
from treecli.models.class_shift import warn_of_shift
from treecli.models.gbm.fitting import fit_trees
from treecli.models.gbm.linear_booster import fit_linear
from treecli.models.gbm.predictor import BoostedTrees
from treecli.models.gbm.problem import pose_problem
from treecli.models.gbm.recipes import choose_recipes
from treecli.models.linear.predictor import LinearPredictor
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.progress import warn

PREDICTOR = BoostedTrees | LinearPredictor


def _class_weights(data: Dataset, asked: str | dict[str, float]) -> Floats:
    classes = data.schema.target.classes
    if not classes:
        raise UserError("class_weight has no effect in regression. Use --weight.")
    if isinstance(asked, str):
        totals = np.bincount(data.y.astype(np.int64), data.weight, len(classes))
        return totals.sum() / len(classes) / np.where(totals > 0, totals, np.inf)
    weights = np.ones(len(classes))
    for name, weight in asked.items():
        weights[data.schema.target.find_class(name, "class_weight")] = weight
    return weights


def _reweighted(data: Dataset, parameters: Gbm) -> Dataset:
    """`l2` and `min_child_weight` are counted in rows, so weights that average under 1 (shares of a whole, say)
    would forbid every split. Those are scaled up; and defaults chosen by the number of rows scale any."""
    weight = data.weight
    if parameters.class_weight:
        weight = weight * _class_weights(data, parameters.class_weight)[data.y.astype(np.int64)]
    mean = weight.mean()
    if mean < 1 or (mean > 1 and parameters.trees is None):
        weight = weight / mean
    return data if weight is data.weight else replace(data, weight=weight)


def fit(training: Training, parameters: Gbm) -> Fit:
    data = _reweighted(training.data, parameters)
    problem = pose_problem(data, parameters)
    stops_on_valid = bool(parameters.early_stopping and training.valid and training.may_stop_on_valid)
    if stops_on_valid:
        warn("Early stopping chooses the round on the validation rows, so their error is a little optimistic.")
    if parameters.booster == "linear":
        result = fit_linear(training._replace(data=data), problem, parameters)
    else:
        result = fit_trees(training._replace(data=data), problem, choose_recipes(data, parameters), stops_on_valid)
    if parameters.class_weight:
        fitted = result.predictor.predict(data.x, data.offset) if result.fitted is None else result.fitted
        warn_of_shift("Weighting the classes", training.data, fitted)
    return result
