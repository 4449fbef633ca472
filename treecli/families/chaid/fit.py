"""CHAID (Kass, 1980): one tree whose multiway splits are chosen by significance tests."""

import numpy as np

from treecli.config.families.chaid import Chaid
from treecli.data.dataset import Dataset
from treecli.data.splits import Split
from treecli.families.chaid.grow import grow, tidy
from treecli.families.chaid.model import ChaidTree, as_ensemble
from treecli.families.single_tree import single_fit, xval_folds
from treecli.model.abilities import Fit, Training
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.jobs import run_jobs
from treecli.runtime.progress import warn

PREDICTOR = ChaidTree


def _fit_tree(data: Dataset, parameters: Chaid) -> ChaidTree:
    tree = grow(data, parameters)
    tidy(tree, data)
    return ChaidTree("identity", as_ensemble(tree), tree, len(data.x))


def _predict_fold(shared: tuple[Dataset, Chaid], split: Split) -> Floats:
    data, parameters = shared
    return _fit_tree(data.take(split.train), parameters).predict(data.x.take(split.test, axis=1))


def fit(training: Training, parameters: Chaid) -> Fit:
    data = training.data
    if parameters.frequency_weights and data.schema.weight is None:
        raise UserError("frequency_weights needs a column of counts. Name it with --weight.")
    predictor = _fit_tree(data, parameters)
    if len(predictor.tree.nodes) == 1:
        sizes = f"min_split={parameters.min_split} and min_leaf={parameters.min_leaf}"
        warn(f"The tree has no split: none is significant at alpha_split={parameters.alpha_split:g} with {sizes}.")
    if not (splits := xval_folds(training, 0 if training.is_inner else parameters.xval)):
        return single_fit(training, predictor, None)
    predicted = np.full((len(data), max(data.schema.class_count, 1)), np.nan)
    for split, found in zip(splits, run_jobs(_predict_fold, (data, parameters), splits, "Growing trees"), strict=True):
        predicted[split.test] = found
    return single_fit(training, predictor, predicted)
