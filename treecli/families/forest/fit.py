"""Bagging: the mean of trees grown on samples of the rows. In a random forest each split tries only some columns."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treecli.config.families.bagging import Bagging
from treecli.config.families.forest import Forest
from treecli.config.parameters import LARGEST_COUNT
from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.data.splits import measuring_splits, suits_bags
from treecli.families.base import warn_of_shift
from treecli.families.forest.bags import Bags, Sampling, Thinning, plan_thinning, tree_seeds
from treecli.families.forest.grower import Grower, Prepared, Trees, prepare
from treecli.families.forest.model import BaggedPredictor, ordered_digest
from treecli.families.forest.staged import pack_rows, staged_mean
from treecli.families.forest.state import TreeLimits
from treecli.families.training import Fit, Refits, Training
from treecli.model.curves import Curves
from treecli.model.predictions import Predictions
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Bytes, Floats
from treecli.runtime.jobs import run_jobs
from treecli.runtime.limits import require_memory
from treecli.runtime.progress import warn
from treecli.runtime.random import derive_seed, generator
from treecli.trees.ensemble import concatenate

FOLDS = 5  # where rows out of bag cannot measure the model
ROWS_PER_BATCH = 1 << 18  # over all its trees
MOST_TREES_PER_BATCH = 25
SHARE_WITHOUT_REPLACEMENT = 0.632  # as many distinct rows as a bootstrap sample has
CURVE_ROWS = 2000  # for the training curve, which on all rows would cost half a fit
LEAF_SMOOTHING = 0.002  # one vote in 500: no vote for a class does not prove it impossible
TIE_BREAK = 1e-6  # of equally common classes with equal votes the first wins, whatever the rounding of their sums


class ForestInputs(NamedTuple):
    """What every batch of trees is given."""

    prepared: Prepared
    limits: TreeLimits
    bags: Bags
    thinning: Thinning
    tree_count: int


def _mtry(parameters: Bagging, schema: Schema) -> int:
    columns = len(schema.columns)
    if not isinstance(parameters, Forest):
        return columns
    if parameters.mtry_share is not None:
        return max(round(parameters.mtry_share * columns), 1)
    if parameters.mtry is None:
        return math.isqrt(columns) if schema.class_count else max(columns // 3, 1)
    if parameters.mtry > columns:  # no error, as selecting variables refits on fewer columns
        warn(f"mtry is {parameters.mtry:,}, but there are only {columns:,} features; every split tries them all.")
    return min(parameters.mtry, columns)


def _grow_batch(plan: ForestInputs, batch: range) -> tuple[Trees, Bytes]:
    counts, seed = plan.bags.counts(batch), plan.bags.seed
    kept = plan.thinning.apply(counts, seed, batch)
    grown = Grower(plan.prepared, plan.limits).grow(kept, plan.thinning.weight, tree_seeds(seed, "tree", batch))
    left_out = pack_rows(counts == 0)  # not the rows thinned out, whose groups may be in the bag
    size = sum(part.nbytes for part in (*grown.ensemble, left_out) if isinstance(part, np.ndarray))
    require_memory(
        size / len(batch) * plan.tree_count,
        f"{plan.tree_count:,} such trees",
        "Set fewer trees, or smaller ones with min_leaf, max_depth or subsample.",
    )
    return grown, left_out


def _smooth(leaves: Floats, data: Dataset) -> None:
    """Move the leaves a little towards the classes' shares, in which each class has one more row."""
    shares = (data.class_shares() * len(data) + 1) * (1 - TIE_BREAK * np.arange(data.schema.class_count))
    leaves *= 1 - LEAF_SMOOTHING
    leaves += LEAF_SMOOTHING * shares / shares.sum()


def _grow(data: Dataset, parameters: Bagging, mtry: int, sampling: Sampling) -> tuple[BaggedPredictor, Bytes]:
    """The model, and which rows each tree left out."""
    min_split = max(parameters.min_split or (2 if data.schema.class_count else 6), 2 * parameters.min_leaf)
    depth, count = parameters.max_depth or LARGEST_COUNT, parameters.trees
    limits = TreeLimits(
        mtry, min_split, parameters.min_leaf, depth, parameters.max_leaves or 0, parameters.criterion == "entropy"
    )
    bags = Bags(data, sampling)
    plan = ForestInputs(prepare(data, parameters.max_bins), limits, bags, plan_thinning(data.weight, bags), count)
    size = max(min(ROWS_PER_BATCH // len(data), MOST_TREES_PER_BATCH, count // 16), 1)
    batches = [range(start, min(start + size, count)) for start in range(0, count, size)]
    results = run_jobs(_grow_batch, plan, batches, "Growing trees")
    impurity = np.sum([grown.gains / count for grown, _ in results], axis=0) * plan.thinning.gain_unit
    left_out, parts = np.concatenate([bits for _, bits in results]), [grown.ensemble for grown, _ in results]
    results.clear()  # lets `concatenate` free each part
    trees = concatenate(parts)._replace(tree_weights=np.full(count, 1 / count))
    if data.schema.class_count:
        _smooth(trees.values, data)
    return BaggedPredictor("identity", trees, impurity, mtry, sampling, ordered_digest(data)), left_out


def _staged(
    part: str, predictor: BaggedPredictor, data: Dataset, is_open: Bytes | None = None
) -> tuple[Curves, Floats]:
    """The curves on these rows, and their predictions."""
    staged = staged_mean(predictor.trees, data, is_open)
    return Curves.of(part, task_of(data), staged.losses, staged.error_rates), staged.predicted


def _sampled_curves(predictor: BaggedPredictor, training: Training) -> Curves:
    data = training.data
    rows = generator(training.seed, "curve").choice(len(data), min(len(data), CURVE_ROWS), replace=False)
    return _staged("train", predictor, data.take(rows))[0]


def _measure(predictor: BaggedPredictor, left_out: Bytes, training: Training) -> Fit:
    """The most honest error that the training rows can give."""
    data, seed = training.data, training.seed
    may_use_bags = suits_bags(data)
    splits = []
    if not may_use_bags and training.valid is None:
        splits = measuring_splits(data, FOLDS, derive_seed(seed, "xval"))
    if not (splits or (may_use_bags and left_out.any())):
        return Fit(predictor, *_staged("train", predictor, data))
    train_curves = _sampled_curves(predictor, training)
    if splits:
        return Fit(predictor, train_curves, refits=Refits(splits, with_curves=True))
    curves, predicted = _staged("oob", predictor, data, left_out)
    return Fit(predictor, train_curves + curves, held_out=Predictions.where_known("oob", data, predicted))


def fit(training: Training, parameters: Bagging) -> Fit:
    data = training.data
    share = parameters.subsample or (1.0 if parameters.replace else SHARE_WITHOUT_REPLACEMENT)
    sampling = Sampling(training.seed, share, parameters.replace, parameters.balanced)
    predictor, left_out = _grow(data, parameters, _mtry(parameters, data.schema), sampling)
    result = _measure(predictor, left_out, training) if training.measures_itself else Fit(predictor)
    if training.valid is not None:
        curves = result.curves or _sampled_curves(predictor, training)
        result = replace(result, curves=curves + _staged("valid", predictor, training.valid)[0])
    if parameters.balanced and training.measures_itself:
        warn_of_shift("Balanced sampling", result.held_out or Predictions("train", data, predictor.predict(data.x)))
    return result
