"""From parameters to a gbm: which rows each booster sees, when it stops, and how boosters are blended."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from treecli.config.families.gbm import SMALL_TABLE, Gbm
from treecli.config.families.xval import QUICK_FOLDS
from treecli.config.parameters import Effort
from treecli.data.dataset import Dataset
from treecli.data.splits import ENOUGH_ROWS, Split, each_block, inner_splits, measuring_splits, units
from treecli.families.base import quick_refits, warn_of_cap, warn_of_shift
from treecli.families.gbm.auto_features import AutoFeatures
from treecli.families.gbm.bagging import Bag, EvalSet
from treecli.families.gbm.blending import Blending
from treecli.families.gbm.booster import BoostedRounds
from treecli.families.gbm.defaults import Kind, complete_parameters
from treecli.families.gbm.linear import fit_linear
from treecli.families.gbm.members import (
    Member,
    fit_member,
    fit_members,
    on_all_rows,
    values_read,
    weighted_boosters,
    with_weight,
)
from treecli.families.gbm.model import BoostedTrees, assemble
from treecli.families.gbm.objective import Objective, make_objective
from treecli.families.training import Fit, Training
from treecli.model.abilities import Predictor
from treecli.model.curves import Curves
from treecli.model.links import apply_link
from treecli.model.pipeline import after_stage, learner_of, with_learner
from treecli.model.predictions import Predictions
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.parallel import run_parallel
from treecli.runtime.progress import warn
from treecli.runtime.random import derive_seed

ROUNDS_WITHOUT_HELD_OUT = 100  # where no row can be held out
MOST_STEPS_FOR_TRAINING_ERROR = 200_000_000  # rows × trees
# Bags learn from each other's held-out rows, so luck among a few rows or groups sways all their choices alike.
FEWEST_UNITS = 50  # held out; with fewer, refits measure the model
ENOUGH_FOLDS = 5
TOTAL_TOLERANCE = 0.05
LEAST_SHARE_SEEN = 0.7  # by a bag; with less, bags only say how far to boost all the rows


def _blending(blend: list[Member], bags: list[Bag], objective: Objective) -> Blending:
    return Blending([part for bag in bags for part in bag.held_out], blend, objective)


def _weighed(blend: list[Member], blending: Blending) -> list[Member]:
    """With the weights that predict the held-out rows best, and without the members that get none."""
    weighed = zip(blend, blending.weights().tolist(), strict=True)
    return [dataclasses.replace(member, weight=weight) for member, weight in weighed if weight]


def _held_out_curves(blend: list[Member], bags: list[Bag], objective: Objective) -> Curves:
    def follow(number: int) -> list[Floats]:
        weighted = [with_weight(member.boosters[number].trees, member.weight) for member in blend]
        return [
            EvalSet(part, objective).follow(weighted, [member.bags[number].held_out[place].x for member in blend])
            for place, part in enumerate(bags[number].held_out)
        ]

    sums = [each for own in run_parallel(follow, range(len(bags))) for each in own]
    rounds, weight = max(map(len, sums)), sum(part.weight.sum() for bag in bags for part in bag.held_out)
    return objective.curves("valid", np.sum([_padded(each, rounds) for each in sums], axis=0) / weight)


def _held_out(blending: Blending, rows: Ints, data: Dataset) -> Predictions | None:
    """No row has had a say in the rounds or the weights that predict it."""
    objective, offset = blending.objective, None if data.offset is None else data.offset[rows]
    predicted = np.full((len(data), task_of(data).outputs), np.nan)
    scores = objective.model_scores(np.hstack(blending.honest_scores()), offset)
    predicted[rows] = apply_link(objective.loss.link, scores)
    return Predictions.where_known("inner", data, predicted)


def _padded(measures: Floats, rounds: int) -> Floats:
    return np.pad(measures, ((0, rounds - len(measures)), (0, 0)), mode="edge")


def _training_curve(boosters: list[BoostedRounds]) -> Floats:
    rounds = max(len(grown.measures) for grown in boosters)
    padded = [_padded(grown.measures, rounds) for grown in boosters]
    return np.average(padded, axis=0, weights=[grown.trees.tree_weights[0] for grown in boosters])


def _fitted(predictor: Predictor, boosters: list[BoostedRounds], data: Dataset, objective: Objective) -> Floats | None:
    scores = boosters[0].scores
    if len(boosters) == 1 and scores is not None:
        return apply_link(predictor.link, objective.model_scores(scores, data.offset))
    steps = len(data) * sum(len(grown.trees.depths) for grown in boosters)
    return predictor.predict_rows(data) if len(boosters) == 1 or steps <= MOST_STEPS_FOR_TRAINING_ERROR else None


def _finish(blend: list[Member], training: Training, objective: Objective, features: AutoFeatures | None = None) -> Fit:
    """One ensemble of all the boosters' trees."""
    data, valid = training.data, training.valid
    read = values_read(blend, len(data.x))
    stage = features.finished_stage(read) if features and len(read) > len(data.x) else None
    boosters = [grown for each in blend for grown in weighted_boosters(each, each.weight / len(each.boosters), read)]
    curves = objective.curves("train", _training_curve(boosters))
    if valid:
        eval_set = EvalSet(stage.apply(valid) if stage else valid, objective)
        curves += objective.curves("valid", eval_set.follow([grown.trees for grown in boosters]) / eval_set.weight)
    learner = assemble(boosters, objective, len(read), [member.describe() for member in blend])
    predictor = after_stage(stage, learner) if stage else learner
    return Fit(predictor, curves, _fitted(predictor, boosters, data, objective) if training.measures_itself else None)


def _bag_splits(data: Dataset, bags: int, seed: int) -> list[Split]:
    """Each bag holds out a fold. A few bags hold out a fifth of the rows each, or a tenth where that is plenty."""
    folds = bags if bags >= ENOUGH_FOLDS else ENOUGH_FOLDS if len(data) < SMALL_TABLE else 10
    if data.time is not None and bags > 1:  # two stretches at least, so that each can choose for the other
        return measuring_splits(data, folds, derive_seed(seed, "bags"), max(ENOUGH_ROWS, len(data) // 7))
    return inner_splits(data, folds, derive_seed(seed, "bags"), latest_only=True)[:bags]


def _miss_rows(splits: list[Split], data: Dataset, effort: Effort) -> bool:
    """Whether the bags have seen too little to be the model: not the latest rows, say. Low effort has too few."""
    is_thin = min(len(split.train) for split in splits) < LEAST_SHARE_SEEN * len(data)
    return len(splits) == 1 or effort == "low" or data.time is not None or is_thin


def _held_out_parts(splits: list[Split], data: Dataset) -> list[list[Ints]]:
    """Each bag's held-out rows. A lone bag has no others to choose for it, so its rows are cut into blocks."""
    if len(splits) > 1:
        return [[split.test] for split in splits]
    rows = splits[0].test
    return [[rows[own] for own, _ in each_block(data.keep_columns([]).take(rows))]]


def _fit_with_bags(
    training: Training, objective: Objective, kinds: list[Kind], splits: list[Split], effort: Effort
) -> Fit:
    """Each bag holds out rows of its own, which say when to stop and how to blend."""
    data, parts = training.data, _held_out_parts(splits, training.data)
    bags = [
        Bag(split.train, tuple(map(data.take, own)), derive_seed(training.seed, index))
        for index, (split, own) in enumerate(zip(splits, parts, strict=True))
    ]
    if _miss_rows(splits, data, effort):  # only an average of bags gains by going on
        kinds = [kind._replace(overrun=1) for kind in kinds]
    blend, features = fit_members(data, bags, [split.test for split in splits], objective, kinds)
    blending = _blending(blend, bags, objective)
    blend, curves, held_out, refits = _weighed(blend, blending), Curves(), None, None
    if training.measures_itself:
        rows = np.concatenate([rows for own in parts for rows in own])
        if kinds[0].parameters.early_stopping and len(np.unique(units(data)[rows])) < FEWEST_UNITS:
            refits = quick_refits(training, QUICK_FOLDS)
        else:
            held_out = _held_out(blending, rows, data)
        curves = curves if training.valid else _held_out_curves(blend, bags, objective)
    if _miss_rows(splits, data, effort):
        blend = [on_all_rows(member, data, objective, training.seed) for member in blend]
    fit = _finish(blend, training, objective, features)
    return dataclasses.replace(fit, curves=fit.curves + curves, held_out=held_out, refits=refits)


def _fit_against_valid(training: Training, objective: Objective, kinds: list[Kind], effort: Effort) -> Fit:
    """The validation rows say when to stop and how to blend."""
    data, seed, count = training.data, training.seed, kinds[0].parameters.bags or 1
    splits = _bag_splits(data, count, seed) if count > 1 else []
    assert training.valid
    bags = [Bag(split.train, (training.valid,), derive_seed(seed, index)) for index, split in enumerate(splits)]
    bags = bags or [Bag(None, (training.valid,), seed)]
    blend = [
        fit_member(data, bags, objective, kind._replace(overrun=1), is_strict=True)
        for kind in kinds
        if not kind.features
    ]
    blend = _weighed(blend, _blending(blend, bags, objective))
    if splits and _miss_rows(splits, data, effort):
        blend = [on_all_rows(member, data, objective, training.seed) for member in blend]
    return _finish(blend, training, objective)


def _fit_plain(training: Training, objective: Objective, parameters: Gbm) -> Fit:
    """A set number of rounds on all the rows."""
    member = fit_member(training.data, [Bag(None, (), training.seed)], objective, Kind(parameters))
    return _finish([member], training, objective)


def _fit_trees(training: Training, objective: Objective, parameters: Gbm) -> Fit:
    kinds = complete_parameters(training.data, parameters)
    first = kinds[0].parameters
    assert first.bags and first.trees
    if parameters.early_stopping and training.valid and training.may_stop_on_valid:
        warn("Early stopping chooses the round on the validation rows, so their error is a little optimistic.")
        fit = _fit_against_valid(training, objective, kinds, parameters.effort)
    elif first.bags == 1 and not first.early_stopping:
        fit = _fit_plain(training, objective, first)
    elif splits := _bag_splits(training.data, first.bags, training.seed):
        fit = _fit_with_bags(training, objective, kinds, splits, parameters.effort)
    else:
        few = replace(first, trees=min(first.trees, ROUNDS_WITHOUT_HELD_OUT), early_stopping=0)
        return _fit_plain(training, objective, few)
    if not first.early_stopping:
        return fit
    if fit.curves.rounds > max(first.trees - first.early_stopping, first.trees // 2):
        warn_of_cap(first.trees, "Raise learning_rate, or set more `trees` with early_stopping.")
    learner = learner_of(fit.predictor)
    assert isinstance(learner, BoostedTrees)
    return dataclasses.replace(fit, remark="\n  ".join(["Held-out rows chose:", *learner.members]))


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
    predictor, learner, held_out = fit.predictor, learner_of(fit.predictor), fit.held_out
    assert isinstance(learner, BoostedTrees)
    fitted = predictor.predict(data.x, data.offset) if fit.fitted is None else fit.fitted
    factor = _shortfall(Predictions("train", data, fitted))
    trees = learner.trees._replace(base=learner.trees.base + np.log(factor))
    if held_out:
        factors = np.empty((len(held_out), 1))
        for own, voters in each_block(held_out.data):
            factors[own] = _shortfall(held_out.take(np.flatnonzero(voters)))
        held_out = dataclasses.replace(held_out, values=held_out.values * factors)
    return dataclasses.replace(
        fit,
        predictor=with_learner(predictor, dataclasses.replace(learner, trees=trees)),
        fitted=fitted * factor,
        held_out=held_out,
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
