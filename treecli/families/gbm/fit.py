"""Gradient boosting on histograms."""

import dataclasses
from itertools import permutations
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from treecli.config.families.gbm import SMALL_TABLE, Gbm
from treecli.data.dataset import Dataset
from treecli.data.splits import Split, make_folds, make_holdout, most_folds
from treecli.families.class_shift import warn_of_shift
from treecli.families.gbm.bagging import Bag, EvalSet, Patience, boost_bags
from treecli.families.gbm.booster import BoostedRounds
from treecli.families.gbm.defaults import complete_parameters
from treecli.families.gbm.linear import fit_linear
from treecli.families.gbm.losses import LOSS, ScoredRows
from treecli.families.gbm.model import BoostedTrees, assemble
from treecli.families.gbm.objective import Objective, make_objective
from treecli.families.linear.model import LinearPredictor
from treecli.model.abilities import Fit, HeldOut, Training
from treecli.model.links import apply_link
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.progress import warn
from treecli.runtime.random import derive_seed
from treecli.trees.predict import predict

PARTS = 12  # weights are whole parts: finer ones would fit noise
BLOCK = 2048


def blend_weights(held_out: list[ScoredRows], steps: list[Floats], objective: Objective) -> Floats:
    """`steps[parameters][output, row]` add to the held-out rows' scores. From equal weights, move one part at a
    time from one parameters to another while that lowers the loss."""
    rows = ScoredRows(*(np.hstack(arrays) for arrays in zip(*held_out, strict=True)))

    def loss(parts: np.ndarray) -> float:
        scores = rows.scores + sum(part / PARTS * step for part, step in zip(parts, steps, strict=True))
        return float(objective.refresh(rows._replace(scores=np.ascontiguousarray(scores)), BLOCK)[:, LOSS].sum())

    parts, moves = np.full(len(steps), PARTS // len(steps)), np.eye(len(steps), dtype=int)
    least = loss(parts)
    while True:
        nearby = [parts - away + to for away, to in permutations(moves, 2) if (parts >= away).all()]
        losses = list(map(loss, nearby))
        if not min(losses) < least:
            return parts / parts.sum()
        parts, least = nearby[np.argmin(losses)], min(losses)


ROUNDS_WITHOUT_EVIDENCE = 100  # where no row can be held out
MOST_STEPS_FOR_TRAINING_ERROR = 200_000_000  # rows × trees


class BaggedBoosters(NamedTuple):
    """A parameters's boosters, one for each bag."""

    parameters: Gbm
    members: list[BoostedRounds]

    @property
    def rounds(self) -> int:
        return len(self.members[0].measures)


def _inner_splits(data: Dataset, bags: int, seed: int) -> list[Split]:
    """Each bag holds out a fifth of the rows, or a tenth where that is still plenty."""
    folds = max(bags, 5 if len(data) < SMALL_TABLE else 10)
    if data.time is not None:
        return [make_holdout(data, 1 / folds, seed)]
    return make_folds(data, min(folds, most_folds(data)), seed)[:bags]


def _scaled(grown: BoostedRounds, weight: float) -> BoostedRounds:
    return grown._replace(trees=grown.trees._replace(tree_weights=np.full(len(grown.trees.depths), weight)))


def _boost(data: Dataset, bags: list[Bag], objective: Objective, parameters: Gbm, is_strict: bool) -> BaggedBoosters:
    patience = Patience(parameters.early_stopping, is_strict) if parameters.early_stopping else None
    return BaggedBoosters(parameters, boost_bags(data, bags, objective, parameters, patience))


def _held_out_curve(
    boosted: list[BaggedBoosters], weights: Floats, bags: list[Bag], objective: Objective
) -> tuple[Floats, Floats]:
    """The blend's measures by round, and its last scores, on the rows that each bag held out."""
    eval_sets = [EvalSet(bag.held_out, objective) for bag in bags if bag.held_out]
    sums = [
        eval_set.follow(
            [_scaled(each.members[index], weight).trees for each, weight in zip(boosted, weights, strict=True)]
        )
        for index, eval_set in enumerate(eval_sets)
    ]
    scores = np.hstack([eval_set.rows.scores for eval_set in eval_sets])
    return np.sum(sums, axis=0) / sum(eval_set.weight for eval_set in eval_sets), scores


def _weigh(boosted: list[BaggedBoosters], bags: list[Bag], objective: Objective) -> Floats:
    if len(boosted) == 1:
        return np.ones(1)
    held_out = [(index, bag.held_out) for index, bag in enumerate(bags) if bag.held_out]
    steps = [np.vstack([predict(each.members[index].trees, rows.x) for index, rows in held_out]).T for each in boosted]
    return blend_weights([objective.rows(rows) for _, rows in held_out], steps, objective)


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


def _describe(bagged: BaggedBoosters, weight: float) -> str:
    parameters, bags = bagged.parameters, len(bagged.members)
    size = f"{parameters.max_leaves} leaves" if parameters.max_leaves else f"depth {parameters.max_depth}"
    words = f"{bagged.rounds:,} {parameters.growth} rounds of {size} at rate {parameters.learning_rate:.2g}"
    return words + f" in {bags} bags" * (bags > 1) + f", weight {weight:.2f}" * (weight < 1)


def fit_trees(training: Training, objective: Objective, kinds: list[Gbm], stops_on_valid: bool) -> Fit:
    data, seed, first = training.data, training.seed, kinds[0]
    assert first.bags
    whole = [Bag(None, training.valid if stops_on_valid else None, seed)]
    splits: list[Split] = []
    if first.bags > 1 or (first.early_stopping and not stops_on_valid):
        if most_folds(data) > 1:
            splits = _inner_splits(data, first.bags, derive_seed(seed, "bags"))
        elif not stops_on_valid:
            kinds = [replace(first, trees=min(first.trees or 1, ROUNDS_WITHOUT_EVIDENCE), early_stopping=0)]
    bags = [
        Bag(split.train, whole[0].held_out or data.take(split.test), derive_seed(seed, index))
        for index, split in enumerate(splits)
    ] or whole

    boosted = [_boost(data, bags, objective, parameters, stops_on_valid) for parameters in kinds]
    weights = _weigh(boosted, bags, objective)
    boosted, weights = [each for each, weight in zip(boosted, weights, strict=True) if weight], weights[weights > 0]

    log, held_out = {}, None
    if splits and not stops_on_valid:
        curve, scores = _held_out_curve(boosted, weights, bags, objective)
        rows = np.concatenate([split.test for split in splits])
        offset = None if data.offset is None else data.offset[rows]
        predicted = np.full((len(data), max(data.schema.class_count, 1)), np.nan)
        predicted[rows] = apply_link(objective.loss.link, objective.model_scores(scores, offset))
        log, held_out = objective.curves("valid", curve), HeldOut("valid", predicted)
    if len(splits) == 1:  # the held-out rows have told how far to go; now learn from them too
        again = [replace(each.parameters, trees=each.rounds, early_stopping=0) for each in boosted]
        boosted = [_boost(data, whole, objective, parameters, False) for parameters in again]

    blend = list(zip(boosted, weights.tolist(), strict=True))
    members = [_scaled(grown, weight / len(each.members)) for each, weight in blend for grown in each.members]
    if training.valid:
        eval_set = EvalSet(training.valid, objective)
        log = objective.curves("valid", eval_set.follow([grown.trees for grown in members]) / eval_set.weight)
    predictor = assemble(members, objective, data.schema, [_describe(*part) for part in blend])
    remark = "\n  ".join(["Held-out rows chose:", *predictor.members]) if first.early_stopping else ""
    log = objective.curves("train", _training_curve(members)) | log
    fitted = None if training.is_inner else _fitted(predictor, members, data, objective)
    return Fit(predictor, log, fitted, held_out, remark)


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
    return data if weight is data.weight else dataclasses.replace(data, weight=weight)


def fit(training: Training, parameters: Gbm) -> Fit:
    data = _reweighted(training.data, parameters)
    objective = make_objective(data, parameters)
    stops_on_valid = bool(parameters.early_stopping and training.valid and training.may_stop_on_valid)
    if stops_on_valid:
        warn("Early stopping chooses the round on the validation rows, so their error is a little optimistic.")
    if parameters.booster == "linear":
        result = fit_linear(training._replace(data=data), objective, parameters)
    else:
        result = fit_trees(
            training._replace(data=data), objective, complete_parameters(data, parameters), stops_on_valid
        )
    if parameters.class_weight:
        fitted = result.predictor.predict(data.x, data.offset) if result.fitted is None else result.fitted
        warn_of_shift("Weighting the classes", training.data, fitted)
    return result
