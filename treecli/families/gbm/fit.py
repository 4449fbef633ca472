"""From parameters to a gbm: which rows each booster sees, when it stops, and how boosters are blended."""

import dataclasses
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from treecli.config.families.gbm import SMALL_TABLE, Gbm
from treecli.config.families.xval import QUICK_FOLDS
from treecli.data.dataset import Dataset
from treecli.data.splits import Split, each_block, inner_splits, measuring_splits, units
from treecli.families.base import Fit, Training, quick_refits, warn_of_cap, warn_of_shift
from treecli.families.gbm.bagging import Bag, EvalSet, boost_bags, make_stopping
from treecli.families.gbm.blending import Blending
from treecli.families.gbm.booster import BoostedRounds
from treecli.families.gbm.defaults import complete_parameters
from treecli.families.gbm.linear import fit_linear
from treecli.families.gbm.model import BoostedTrees, assemble
from treecli.families.gbm.objective import Objective, make_objective
from treecli.model.curves import Curves
from treecli.model.links import apply_link
from treecli.model.predictions import Predictions
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.progress import warn
from treecli.runtime.random import derive_seed
from treecli.trees.ensemble import Ensemble

ROUNDS_WITHOUT_HELD_OUT = 100  # where no row can be held out
MOST_STEPS_FOR_TRAINING_ERROR = 200_000_000  # rows × trees
# Bags learn from each other's held-out rows, so luck among a few rows or groups sways all their choices alike.
FEWEST_UNITS = 50  # held out; with fewer, refits measure the model
TOTAL_TOLERANCE = 0.05
LEAST_SHARE_SEEN = 0.7  # by a bag; with less, bags only say how far to boost all the rows


class BaggedBoosters(NamedTuple):
    """The boosters of one kind of tree, one for each bag."""

    parameters: Gbm
    members: list[BoostedRounds]
    judged: list[Ensemble]  # as in `Boosted`
    weight: float = 1.0  # in the blend

    @property
    def rounds(self) -> int:
        return len(self.members[0].measures)

    def describe(self) -> str:
        parameters = self.parameters
        size = f"{parameters.max_leaves} leaves" if parameters.max_leaves else f"depth {parameters.max_depth}"
        words = f"{self.rounds:,} {parameters.growth} rounds of {size} at rate {parameters.learning_rate:.2g}"
        if len(self.members) > 1:
            words += f" in {len(self.members)} bags"
        return f"{words}, weight {self.weight:.2f}" if self.weight < 1 else words


Blend = list[BaggedBoosters]


def _scaled(grown: BoostedRounds, weight: float) -> BoostedRounds:
    return grown._replace(trees=grown.trees._replace(tree_weights=np.full(len(grown.trees.depths), weight)))


def _boost(data: Dataset, bags: list[Bag], objective: Objective, kind: Gbm, is_strict: bool = False) -> BaggedBoosters:
    stopping = make_stopping(kind.early_stopping, is_strict) if kind.early_stopping else None
    return BaggedBoosters(kind, *boost_bags(data, bags, objective, kind, stopping))


def _blending(blend: Blend, bags: list[Bag], objective: Objective) -> Blending:
    return Blending([part for bag in bags for part in bag.held_out], [kind.judged for kind in blend], objective)


def _weighed(blend: Blend, blending: Blending) -> Blend:
    """With the weights that predict the held-out rows best, and without the kinds that get none."""
    weights = blending.weights().tolist()
    return [kind._replace(weight=weight) for kind, weight in zip(blend, weights, strict=True) if weight]


def _held_out_curves(blend: Blend, bags: list[Bag], objective: Objective) -> Curves:
    sums, weight = [], 0.0
    for index, bag in enumerate(bags):
        trees = [_scaled(kind.members[index], kind.weight).trees for kind in blend]
        for part in bag.held_out:
            sums.append(EvalSet(part, objective).follow(trees))
            weight += part.weight.sum()
    return objective.curves("valid", np.sum(sums, axis=0) / weight)


def _held_out(blending: Blending, rows: Ints, data: Dataset) -> Predictions | None:
    """No row has had a say in the rounds or the weights that predict it."""
    objective, offset = blending.objective, None if data.offset is None else data.offset[rows]
    predicted = np.full((len(data), task_of(data).outputs), np.nan)
    scores = objective.model_scores(np.hstack(blending.honest_scores()), offset)
    predicted[rows] = apply_link(objective.loss.link, scores)
    return Predictions.where_known("inner", data, predicted)


def _training_curve(members: list[BoostedRounds]) -> Floats:
    rounds = max(len(grown.measures) for grown in members)
    padded = [np.pad(grown.measures, ((0, rounds - len(grown.measures)), (0, 0)), mode="edge") for grown in members]
    return np.average(padded, axis=0, weights=[grown.trees.tree_weights[0] for grown in members])


def _fitted(
    predictor: BoostedTrees, members: list[BoostedRounds], data: Dataset, objective: Objective
) -> Floats | None:
    scores = members[0].scores
    if len(members) == 1 and scores is not None:
        return apply_link(predictor.link, objective.model_scores(scores, data.offset))
    is_quick = len(members) == 1 or len(data) * len(predictor.trees.depths) <= MOST_STEPS_FOR_TRAINING_ERROR
    return predictor.predict(data.x, data.offset) if is_quick else None


def _finish(blend: Blend, training: Training, objective: Objective) -> Fit:
    """One ensemble of all the boosters' trees."""
    data = training.data
    members = [_scaled(grown, kind.weight / len(kind.members)) for kind in blend for grown in kind.members]
    curves = objective.curves("train", _training_curve(members))
    if training.valid:
        eval_set = EvalSet(training.valid, objective)
        curves += objective.curves("valid", eval_set.follow([grown.trees for grown in members]) / eval_set.weight)
    predictor = assemble(members, objective, data.schema, [kind.describe() for kind in blend])
    return Fit(predictor, curves, _fitted(predictor, members, data, objective) if training.measures_itself else None)


def _bag_splits(data: Dataset, bags: int, seed: int) -> list[Split]:
    """Each bag holds out a fifth of the rows, or a tenth where that is still plenty."""
    folds = max(bags, 5 if len(data) < SMALL_TABLE else 10)
    if data.time is not None and bags > 1:
        return measuring_splits(data, folds, derive_seed(seed, "bags"))
    return inner_splits(data, folds, derive_seed(seed, "bags"), latest_only=True)[:bags]


def _miss_rows(splits: list[Split], data: Dataset) -> bool:
    """Whether the bags have seen too little to be the model: not the latest rows, say."""
    is_thin = min(len(split.train) for split in splits) < LEAST_SHARE_SEEN * len(data)
    return len(splits) == 1 or data.time is not None or is_thin


def _held_out_parts(splits: list[Split], data: Dataset) -> list[list[Ints]]:
    """Each bag's held-out rows. A lone bag has no others to choose for it, so its rows are cut into blocks."""
    if len(splits) > 1:
        return [[split.test] for split in splits]
    rows = splits[0].test
    return [[rows[own] for own, _ in each_block(data.keep_columns([]).take(rows))]]


def _fit_with_bags(training: Training, objective: Objective, kinds: list[Gbm], splits: list[Split]) -> Fit:
    """Each bag holds out rows of its own, which say when to stop and how to blend."""
    data, parts = training.data, _held_out_parts(splits, training.data)
    bags = [
        Bag(split.train, tuple(map(data.take, own)), derive_seed(training.seed, index))
        for index, (split, own) in enumerate(zip(splits, parts, strict=True))
    ]
    blend = [_boost(data, bags, objective, kind) for kind in kinds]
    blending = _blending(blend, bags, objective)
    blend, curves, held_out, refits = _weighed(blend, blending), Curves(), None, None
    if training.measures_itself:
        rows = np.concatenate([rows for own in parts for rows in own])
        if kinds[0].early_stopping and len(np.unique(units(data)[rows])) < FEWEST_UNITS:
            refits = quick_refits(training, QUICK_FOLDS)
        else:
            held_out = _held_out(blending, rows, data)
        curves = curves if training.valid else _held_out_curves(blend, bags, objective)
    if _miss_rows(splits, data):
        blend = _repeat_on_all_rows(blend, training, objective)
    fit = _finish(blend, training, objective)
    return dataclasses.replace(fit, curves=fit.curves + curves, held_out=held_out, refits=refits)


def _repeat_on_all_rows(blend: Blend, training: Training, objective: Objective) -> Blend:
    """The held-out rows have told how far to go; now learn from them too."""
    whole, repeated = [Bag(None, (), training.seed)], []
    for kind in blend:
        settled = replace(kind.parameters, trees=kind.rounds, early_stopping=0)
        repeated.append(_boost(training.data, whole, objective, settled)._replace(weight=kind.weight))
    return repeated


def _fit_against_valid(training: Training, objective: Objective, kinds: list[Gbm]) -> Fit:
    """The validation rows say when to stop and how to blend."""
    data, seed, count = training.data, training.seed, kinds[0].bags or 1
    splits = _bag_splits(data, count, seed) if count > 1 else []
    assert training.valid
    bags = [Bag(split.train, (training.valid,), derive_seed(seed, index)) for index, split in enumerate(splits)]
    bags = bags or [Bag(None, (training.valid,), seed)]
    blend = [_boost(data, bags, objective, kind, is_strict=True) for kind in kinds]
    blend = _weighed(blend, _blending(blend, bags, objective))
    if splits and _miss_rows(splits, data):
        blend = _repeat_on_all_rows(blend, training, objective)
    return _finish(blend, training, objective)


def _fit_plain(training: Training, objective: Objective, parameters: Gbm) -> Fit:
    """A set number of rounds on all the rows."""
    return _finish([_boost(training.data, [Bag(None, (), training.seed)], objective, parameters)], training, objective)


def _fit_trees(training: Training, objective: Objective, parameters: Gbm) -> Fit:
    kinds = complete_parameters(training.data, parameters)
    first = kinds[0]
    assert first.bags and first.trees
    if parameters.early_stopping and training.valid and training.may_stop_on_valid:
        warn("Early stopping chooses the round on the validation rows, so their error is a little optimistic.")
        fit = _fit_against_valid(training, objective, kinds)
    elif first.bags == 1 and not first.early_stopping:
        fit = _fit_plain(training, objective, first)
    elif splits := _bag_splits(training.data, first.bags, training.seed):
        fit = _fit_with_bags(training, objective, kinds, splits)
    else:
        few = replace(first, trees=min(first.trees, ROUNDS_WITHOUT_HELD_OUT), early_stopping=0)
        return _fit_plain(training, objective, few)
    if not first.early_stopping:
        return fit
    if fit.curves.rounds > max(first.trees - first.early_stopping, first.trees // 2):
        warn_of_cap(first.trees, "Raise learning_rate, or set more `trees` with early_stopping.")
    assert isinstance(fit.predictor, BoostedTrees)
    return dataclasses.replace(fit, remark="\n  ".join(["Held-out rows chose:", *fit.predictor.members]))


def _class_weights(data: Dataset, asked: str | dict[str, float]) -> Floats:
    classes = data.schema.target.classes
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
    if weight.min() == weight.max() != 1:
        weight = np.ones(len(weight))
    elif mean < 1 or (mean > 1 and parameters.trees is None):
        weight = weight / mean
    return data if weight is data.weight else dataclasses.replace(data, weight=weight)


def _shortfall(predictions: Predictions) -> float:
    """The actual total over the predicted one."""
    y, predicted, weight = predictions.arrays
    ratio = float(weight @ y / (weight @ predicted[:, 0] or np.inf))
    return ratio if 0 < ratio < np.inf else 1.0


def _warn_of_total(fitted: Predictions) -> None:
    if abs((share := 1 / _shortfall(fitted)) - 1) > TOTAL_TOLERANCE:
        warn(f"The plain algorithm predicts {share:.0%} of the training rows' total. Without `trees`, totals balance.")


def _balanced(fit: Fit, data: Dataset) -> Fit:
    """Scaled to predict the training rows' total. Under a log link, trees lower the many small targets sooner than
    they raise the few large ones, and early stopping leaves the total short."""
    predictor, held_out = fit.predictor, fit.held_out
    assert isinstance(predictor, BoostedTrees)
    fitted = predictor.predict(data.x, data.offset) if fit.fitted is None else fit.fitted
    factor = _shortfall(Predictions("train", data, fitted))
    trees = predictor.trees._replace(base=predictor.trees.base + np.log(factor))
    if held_out:
        factors = np.empty((len(held_out), 1))
        for own, voters in each_block(held_out.data):
            factors[own] = _shortfall(held_out.take(np.flatnonzero(voters)))
        held_out = dataclasses.replace(held_out, values=held_out.values * factors)
    return dataclasses.replace(
        fit, predictor=dataclasses.replace(predictor, trees=trees), fitted=fitted * factor, held_out=held_out
    )


def fit(training: Training, parameters: Gbm) -> Fit:
    data = _reweighted(training.data, parameters)
    fit_booster = fit_linear if parameters.booster == "linear" else _fit_trees
    objective = make_objective(data, parameters)
    result = fit_booster(training._replace(data=data), objective, parameters)
    if objective.loss.link == "log" and parameters.booster != "linear":
        if parameters.trees is None:
            result = _balanced(result, training.data)
        elif result.fitted is not None:
            _warn_of_total(Predictions("train", training.data, result.fitted))
    if result.held_out:  # errors are measured by the user's own weights
        result = dataclasses.replace(result, held_out=dataclasses.replace(result.held_out, table=training.data))
    if parameters.class_weight and training.measures_itself:
        fitted = result.predictor.predict(data.x, data.offset) if result.fitted is None else result.fitted
        warn_of_shift("Weighting the classes", Predictions("train", training.data, fitted))
    return result
