"""CART as R's rpart grows it: one binary tree, its subtrees, and their cross-validated errors."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from treecli.config.families.cart import Cart
from treecli.data.splits import Split
from treecli.families.cart import pruning
from treecli.families.cart.grower import GrownTree, Job, SortedRows, grow, root_risk, sort_rows
from treecli.families.cart.model import finish, make_predictor, node_values
from treecli.families.cart.state import BLANK_SPLIT
from treecli.families.single_tree import single_fit, xval_folds
from treecli.families.training import Fit, Training
from treecli.model.outline import row_by_rule
from treecli.model.predictions import HeldOutBySubtree
from treecli.runtime.arrays import Bools, Floats
from treecli.runtime.jobs import run_jobs
from treecli.runtime.progress import note, warn


def _usable_rows(training_set: SortedRows) -> Bools:
    """As in rpart, those with a value in some feature; but all, if their tree would split on being blank."""
    has_value = np.asarray(~np.isnan(training_set.table.x).all(axis=0))
    every = np.ones_like(has_value)
    if has_value.all() or not has_value.any():
        return every
    if BLANK_SPLIT in _grow_all(training_set, every, [])[0].tree.splits["threshold"]:
        return every
    warn(f"{np.count_nonzero(~has_value):,} row(s) have no value in any feature, so the tree is grown without them.")
    return has_value


def _folds(training: Training, count: int, is_usable: Bools) -> list[Split]:
    splits = [Split(train[is_usable[train]], test[is_usable[test]]) for train, test in xval_folds(training, count)]
    return [split for split in splits if len(split.train) and len(split.test)]


def _grow_all(training_set: SortedRows, is_usable: Bools, splits: list[Split]) -> list[GrownTree]:
    """The tree, then its folds' trees, whose alphas shrink with their weight."""
    rows = np.flatnonzero(is_usable)
    alpha, weight = training_set.parameters.cp * root_risk(training_set, rows), training_set.weight[rows].sum()
    jobs = [Job(split, float(alpha * (training_set.weight[split.train].sum() / weight)), True) for split in splits]
    return run_jobs(grow, training_set, [Job(Split(rows, rows[:0]), alpha, False), *jobs], "Growing trees")


def _open_subtrees(subtrees: pruning.CpRows, parameters: Cart) -> int:
    """How many of them `max_leaves` allows."""
    return pruning.row_by_leaves(subtrees, parameters.max_leaves) + 1 if parameters.max_leaves else len(subtrees)


def _chosen_row(subtrees: pruning.CpRows, parameters: Cart) -> int:
    subtrees = subtrees[: _open_subtrees(subtrees, parameters)]
    if parameters.rule:
        return row_by_rule(subtrees["xerror"], subtrees["xstd"], parameters.rule)
    return len(subtrees) - 1


def _by_subtree(
    training_set: SortedRows, folds: list[GrownTree], alphas: Floats, by_others: Floats
) -> HeldOutBySubtree:
    """`alphas` fall, one for each subtree, and are per unit of weight."""
    parts, rows_before = [], 0
    for number, (tree, held) in enumerate(folds):
        nodes = tree.nodes
        # A node has children in the subtrees whose alpha is below its complexity, and is there once its parent has.
        stops = np.searchsorted(-alphas * nodes["weight"][0], -nodes["complexity"], side="right")
        stops[nodes["left"] == 0] = len(alphas)
        firsts = np.append(0, stops[nodes["parent"][1:]])
        sizes = nodes["held_stop"] - nodes["held_start"]
        used = (firsts < stops) & (sizes > 0)
        by_node = (
            nodes["held_start"] + rows_before,
            sizes,
            firsts,
            stops,
            node_values(tree, training_set),
            np.full(len(nodes), number),
        )
        parts.append((held.astype(np.int64), *(values[used] for values in by_node)))
        rows_before += len(held)
    rows, starts, sizes, firsts, stops, values, fold = map(np.concatenate, zip(*parts, strict=True))
    return HeldOutBySubtree(rows, starts, sizes, firsts, stops, values, fold, by_others)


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


def fit(training: Training, parameters: Cart) -> Fit:
    data = training.data
    if not training.measures_itself:
        parameters = replace(parameters, competitors=0, xval=parameters.xval if parameters.rule else 0)
    training_set = sort_rows(data, parameters)
    is_usable = _usable_rows(training_set)
    (grown, _), *folds = _grow_all(training_set, is_usable, _folds(training, parameters.xval, is_usable))
    root, subtrees = grown.nodes[0], pruning.make_cp_rows(grown.nodes, parameters.cp)
    if folds:
        sums = pruning.held_out_sums(subtrees, root, folds, training_set)
        subtrees["xerror"], subtrees["xstd"] = pruning.held_out_errors(sums.sum(axis=0), root, training_set)
    chosen = _chosen_row(subtrees, parameters)
    whole = make_predictor(finish(grown, training_set, data.schema), subtrees, len(data.x), parameters.risk == "brier")
    predictor = whole.pruned(subtrees["nsplit"][chosen] + 1)
    if chosen == 0:
        warn(f"The tree has no split: {_why_no_split(root, training_set)}")
    elif parameters.rule or parameters.max_leaves:
        note(f"Pruned from {len(whole.trees.values):,} leaves to {len(predictor.trees.values):,}.")
    result = single_fit(training, predictor)
    if not folds:
        return result
    by_others = pruning.held_out_errors(sums.sum(axis=0) - sums * (len(folds) > 1), root, training_set)
    by_subtree = _by_subtree(training_set, folds, pruning.typical_alphas(subtrees, root), by_others)
    held_out = by_subtree.at(_open_subtrees(subtrees, parameters) - 1, data, parameters.rule)
    return dataclasses.replace(result, held_out=held_out, by_subtree=by_subtree)
