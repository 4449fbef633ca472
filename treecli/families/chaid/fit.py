"""CHAID (Kass, 1980): one tree whose multiway splits are chosen by significance tests."""

from dataclasses import replace

from treecli.config.families.chaid import Chaid
from treecli.data.dataset import Dataset
from treecli.families.chaid.grow import grow, tidy
from treecli.families.chaid.model import ChaidTree, as_ensemble
from treecli.families.single_tree import single_fit, xval_folds
from treecli.families.training import Fit, Refits, Training
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option
from treecli.runtime.progress import warn


def _fit_tree(data: Dataset, parameters: Chaid) -> ChaidTree:
    tree = grow(data, parameters)
    tidy(tree, data)
    return ChaidTree("identity", as_ensemble(tree), tree, len(data.x))


def fit(training: Training, parameters: Chaid) -> Fit:
    data = training.data
    if parameters.frequency_weights and data.schema.weight is None:
        raise UserError(f"frequency_weights needs a column of counts. Name it with {option('weight')}.")
    predictor = _fit_tree(data, parameters)
    if len(predictor.tree.nodes) == 1:
        sizes = f"min_split={parameters.min_split} and min_leaf={parameters.min_leaf}"
        warn(f"The tree has no split: none is significant at alpha_split={parameters.alpha_split:g} with {sizes}.")
    splits = xval_folds(training, parameters.xval if training.measures_itself else 0)
    return replace(single_fit(training, predictor), refits=Refits(splits))
