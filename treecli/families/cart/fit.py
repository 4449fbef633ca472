"""CART as R's rpart grows it: one binary tree, its subtrees, and their cross-validated errors."""

import numpy as np
from msgspec.structs import replace

from treecli.config.families.cart import Cart
from treecli.data.dataset import Dataset
from treecli.data.splits import Split
from treecli.data.splits import make_folds as make_folds
from treecli.data.splits import most_folds as most_folds
from treecli.families.cart import pruning
from treecli.families.cart.grower import GrownTree, Job, SortedRows, grow, root_risk, sort_rows
from treecli.families.cart.model import CartTree, finish, make_predictor, node_values
from treecli.families.single_tree import single_fit, xval_folds
from treecli.model.abilities import Fit, Training
from treecli.model.outline import row_by_rule
from treecli.runtime.arrays import Bools, Floats, stretches
from treecli.runtime.errors import UserError
from treecli.runtime.jobs import run_jobs
from treecli.runtime.progress import note, warn

PREDICTOR = CartTree


def _rows_with_a_value(data: Dataset) -> Bools:
    is_usable = np.asarray(~np.isnan(data.x).all(axis=0))
    if not is_usable.any():
        return ~is_usable
    if count := np.count_nonzero(~is_usable):
        warn(f"{count:,} row(s) have no value in any feature, so the tree is grown without them.")
    return is_usable


def _folds(training: Training, count: int, is_usable: Bools) -> list[Split]:
    splits = [Split(train[is_usable[train]], test[is_usable[test]]) for train, test in xval_folds(training, count)]
    return [split for split in splits if len(split.train) and len(split.test)]


def _grow_all(training_set: SortedRows, is_usable: Bools, splits: list[Split]) -> list[GrownTree]:
    """The tree, then its folds' trees, whose alphas shrink with their weight."""
    rows = np.flatnonzero(is_usable)
    alpha, weight = training_set.parameters.cp * root_risk(training_set, rows), training_set.weight[rows].sum()
    jobs = [Job(split, float(alpha * (training_set.weight[split.train].sum() / weight)), True) for split in splits]
    return run_jobs(grow, training_set, [Job(Split(rows, rows[:0]), alpha, False), *jobs], "Growing trees")


def _chosen_row(subtrees: pruning.CpRows, parameters: Cart) -> int:
    if parameters.max_leaves:
        subtrees = subtrees[: pruning.row_by_leaves(subtrees, parameters.max_leaves) + 1]
    if parameters.rule:
        return row_by_rule(subtrees["xerror"], subtrees["xstd"], parameters.rule)
    return len(subtrees) - 1


def _held_out(training_set: SortedRows, folds: list[GrownTree], alpha: float) -> Floats:
    """Each row's prediction by its fold's tree, pruned at `alpha` per unit of weight."""
    predicted = np.full((len(training_set.weight), max(training_set.classes, 1)), np.nan)
    for tree, held in folds:
        is_kept, is_inner = pruning.surviving(tree.nodes, alpha * tree.nodes["weight"][0])
        leaves = tree.nodes[is_kept & ~is_inner]
        sizes = leaves["held_stop"] - leaves["held_start"]
        values = node_values(tree, training_set)[is_kept & ~is_inner]
        predicted[held[stretches(leaves["held_start"], sizes)]] = values.repeat(sizes, axis=0)
    return predicted


def _why_no_split(root: np.void, training_set: SortedRows) -> str:
    parameters, rows = training_set.parameters, root["stop"]
    if root["left"]:
        return f"pruning by {'max_leaves' if not parameters.rule else 'rule=' + parameters.rule} left only the root."
    if root["risk"] == 0:
        return "the target has one value."
    if rows < max(parameters.least_split, 2 * parameters.least_leaf):
        sizes = f"min_split={parameters.least_split} and min_leaf={parameters.least_leaf}"
        return f"{rows:,} rows are too few for {sizes}. Lower them."
    if root["stage"] == 1 and parameters.cp < 1:
        return f"no column parts the rows usefully with min_leaf={parameters.least_leaf} on each side."
    if training_set.classes and parameters.risk != "brier":
        return (
            f"no branch lowers the misclassification by cp={parameters.cp:g}, as is common when one class is rare. "
            "Set risk=brier to prune on probabilities, or lower cp."
        )
    return f"no branch lowers the error by cp={parameters.cp:g}. Lower cp."


def _check_task(parameters: Cart, data: Dataset) -> None:
    if parameters.implied_task() not in (None, data.schema.target.task):
        name = "criterion" if parameters.criterion else "risk"
        raise UserError(f"{name}={getattr(parameters, name)} does not suit {data.schema.target.task}. Leave it out.")


def fit(training: Training, parameters: Cart) -> Fit:
    data = training.data
    _check_task(parameters, data)
    if training.is_inner:
        parameters = replace(parameters, competitors=0, xval=parameters.xval if parameters.rule else 0)
    training_set, is_usable = sort_rows(data, parameters), _rows_with_a_value(data)
    (grown, _), *folds = _grow_all(training_set, is_usable, _folds(training, parameters.xval, is_usable))
    root, subtrees = grown.nodes[0], pruning.make_cp_rows(grown.nodes, parameters.cp)
    if folds:
        pruning.add_held_out_errors(subtrees, root, folds, training_set)
    chosen = _chosen_row(subtrees, parameters)
    whole = make_predictor(finish(grown, training_set, data.schema), subtrees, len(data.x), parameters.risk == "brier")
    predictor = whole.pruned(subtrees["nsplit"][chosen] + 1)
    if chosen == 0:
        warn(f"The tree has no split: {_why_no_split(root, training_set)}")
    elif parameters.rule or parameters.max_leaves:
        note(f"Pruned from {len(whole.trees.values):,} leaves to {len(predictor.trees.values):,}.")
    held_out = _held_out(training_set, folds, pruning.typical_alphas(subtrees, root)[chosen]) if folds else None
    return single_fit(training, predictor, held_out)
