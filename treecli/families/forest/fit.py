"""Random forests: bagging in which each split tries only some of the columns."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from treecli.config.families.bagging import TASK_OF_CRITERION, Bagging
from treecli.config.families.forest import Forest
from treecli.config.parameters import LARGEST_COUNT
from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.data.splits import make_holdout, most_folds, units
from treecli.families.class_shift import warn_of_shift
from treecli.families.forest.bags import Bags, Sampling, tree_seeds
from treecli.families.forest.grower import Grower, Prepared, Trees, prepare
from treecli.families.forest.staged import Staged, pack_rows, staged_mean
from treecli.families.forest.state import TreeLimits
from treecli.model.abilities import Fit, HeldOut, Training, TreePredictor
from treecli.model.metrics import LEAST_PROBABILITY
from treecli.runtime.arrays import Bytes, Floats, Ints
from treecli.runtime.errors import UserError
from treecli.runtime.jobs import run_jobs
from treecli.runtime.limits import require_memory
from treecli.runtime.progress import note, warn
from treecli.runtime.random import generator
from treecli.trees.checks import require
from treecli.trees.ensemble import concatenate

ROWS_PER_BATCH = 1 << 18  # over all its trees
MOST_TREES_PER_BATCH = 25
SHARE_WITHOUT_REPLACEMENT = 0.632  # as many distinct rows as a bootstrap sample has
CURVE_ROWS = 2000  # for the training curve, which on all rows would cost half a fit
LATEST_SHARE = 0.2  # of rows in time order, that stand in for those out of bag


@dataclass(frozen=True, eq=False)
class BaggedPredictor(TreePredictor):
    impurity: Floats  # [column]: the decrease of squared error or of rows × Gini impurity, averaged over trees
    mtry: int
    sampling: Sampling
    rows_digest: str

    def importances(self) -> dict[str, Floats]:
        return {"impurity": self.impurity}

    def summary(self, schema: Schema) -> dict[str, str | int | float]:
        count = len(self.trees.depths)
        return {
            "trees": count,
            "columns tried at each split": self.mtry,
            "mean leaves": round((len(self.trees.nodes) / count + 1) / 2, 1),
            "mean depth": round(float(self.trees.depths.mean()), 1),
        }

    def out_of_bag(self, data: Dataset) -> Callable[[int], Ints] | None:
        if data.time is not None or _digest(data) != self.rows_digest:
            return None
        bags = Bags(data, self.sampling)
        return (lambda tree: np.flatnonzero(bags.counts(range(tree, tree + 1)) == 0)) if bags.leave_rows_out else None

    def check(self, schema: Schema) -> None:
        super().check(schema)
        require(self.link == "identity" and len(self.trees.depths), "the trees")
        require(self.impurity.shape == (len(schema.columns),) and (self.impurity >= 0).all(), "the importances")
        require(0 < self.sampling.share <= 1 and (schema.class_count or not self.sampling.balanced), "the bags")


PREDICTOR = BaggedPredictor


class ForestInputs(NamedTuple):
    """What every batch of trees is given."""

    prepared: Prepared
    limits: TreeLimits
    weight: Floats
    bags: Bags
    tree_count: int


def _digest(data: Dataset) -> str:
    """Differs unless the rows, their order and their groups are the same."""
    return data.derived(
        "ordered digest", lambda: hashlib.sha256(data.row_hashes() + units(data).view("u8")).hexdigest()
    )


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
    counts = plan.bags.counts(batch)
    grown = Grower(plan.prepared, plan.limits).grow(counts, plan.weight, tree_seeds(plan.bags.seed, "tree", batch))
    left_out = pack_rows(counts == 0)
    size = sum(part.nbytes for part in (*grown.ensemble, left_out) if isinstance(part, np.ndarray))
    require_memory(
        size / len(batch) * plan.tree_count,
        f"{plan.tree_count:,} such trees",
        "Set fewer trees, or smaller ones with min_leaf, max_depth or subsample.",
    )
    return grown, left_out


def _grow(data: Dataset, parameters: Bagging, mtry: int, sampling: Sampling) -> tuple[BaggedPredictor, Bytes]:
    """The model, and which rows each tree left out."""
    min_split = max(parameters.min_split or (2 if data.schema.class_count else 6), 2 * parameters.min_leaf)
    depth, count = parameters.max_depth or LARGEST_COUNT, parameters.trees
    limits = TreeLimits(
        mtry, min_split, parameters.min_leaf, depth, parameters.max_leaves or 0, parameters.criterion == "entropy"
    )
    plan = ForestInputs(prepare(data, parameters.max_bins), limits, data.weight, Bags(data, sampling), count)
    size = max(min(ROWS_PER_BATCH // len(data), MOST_TREES_PER_BATCH, count // 16), 1)
    batches = [range(start, min(start + size, count)) for start in range(0, count, size)]
    results = run_jobs(_grow_batch, plan, batches, "Growing trees")
    impurity = np.sum([grown.gains / count for grown, _ in results], axis=0)
    left_out, parts = np.concatenate([bits for _, bits in results]), [grown.ensemble for grown, _ in results]
    results.clear()  # lets `concatenate` free each part
    trees = concatenate(parts)._replace(tree_weights=np.full(count, 1 / count))
    return BaggedPredictor("identity", trees, impurity, mtry, sampling, _digest(data)), left_out


def _curves(part: str, staged: Staged) -> dict[str, Floats]:
    if staged.predicted.shape[1] == 1:
        return {f"{part}_rmse": staged.losses}
    return {f"{part}_logloss": staged.losses, f"{part}_error": staged.error_rates}


def _staged(predictor: BaggedPredictor, data: Dataset, is_open: Bytes | None = None) -> Staged:
    return staged_mean(predictor.trees, data, is_open, LEAST_PROBABILITY)


def _measure_on_latest(predictor: BaggedPredictor, data: Dataset, parameters: Bagging) -> Fit | None:
    """Rows out of bag lie among and before those in it, which flatters a model meant for later rows."""
    if most_folds(data) < 1:
        return None
    split = make_holdout(data, LATEST_SHARE, predictor.sampling.seed)
    if not len(split.test):
        return None
    note(
        f"Out-of-bag error would look back in time, so the error is that on the latest {len(split.test):,} rows "
        "of trees grown on the earlier ones. The model itself uses all rows."
    )
    earlier = _grow(data.take(split.train), parameters, predictor.mtry, predictor.sampling)[0]
    staged = _staged(earlier, data.take(split.test))
    predicted = np.full((len(data), staged.predicted.shape[1]), np.nan)
    predicted[split.test] = staged.predicted
    return Fit(predictor, _curves("valid", staged), held_out=HeldOut("valid", predicted))


def _measure(predictor: BaggedPredictor, left_out: Bytes, training: Training, parameters: Bagging) -> Fit:
    """The most honest error that the training rows can give."""
    data = training.data
    if data.time is None and left_out.any():
        staged = _staged(predictor, data, left_out)
        return Fit(predictor, _curves("oob", staged), held_out=HeldOut("oob", staged.predicted))
    if data.time is not None and training.valid is None and (fit := _measure_on_latest(predictor, data, parameters)):
        return fit
    staged = _staged(predictor, data)
    return Fit(predictor, _curves("train", staged), fitted=staged.predicted)


def fit(training: Training, parameters: Bagging) -> Fit:
    data, mtry = training.data, _mtry(parameters, training.data.schema)
    if parameters.balanced and not data.schema.class_count:
        raise UserError("balanced draws equally from each class, and the target is numeric. Leave it out.")
    if parameters.criterion and TASK_OF_CRITERION[parameters.criterion] != data.schema.target.task:
        raise UserError(f"criterion={parameters.criterion} does not suit {data.schema.target.task}. Leave it out.")
    share = parameters.subsample or (1.0 if parameters.replace else SHARE_WITHOUT_REPLACEMENT)
    sampling = Sampling(training.seed, share, parameters.replace, parameters.balanced)
    predictor, left_out = _grow(data, parameters, mtry, sampling)
    is_judged_elsewhere = training.is_inner and (training.valid is not None or data.time is not None)
    fit = Fit(predictor) if is_judged_elsewhere else _measure(predictor, left_out, training, parameters)
    if training.valid is not None:
        fit.log.update(_curves("valid", _staged(predictor, training.valid)))
    if fit.log and fit.fitted is None:
        rows = generator(training.seed, "curve").choice(len(data), min(len(data), CURVE_ROWS), replace=False)
        fit = replace(fit, log=_curves("train", _staged(predictor, data.take(rows))) | fit.log)
    predicted = fit.held_out.predicted if fit.held_out else fit.fitted
    if parameters.balanced and predicted is not None:
        warn_of_shift("Balanced sampling", data, predicted)
    return fit
