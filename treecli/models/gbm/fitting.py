"""From parameters to a model: which rows each booster sees, when it stops, and how boosters are blended."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from treecli.config.families.gbm import SMALL_TABLE, Gbm
from treecli.data.dataset import Dataset
from treecli.data.splits import Split, make_folds, make_holdout, most_folds
from treecli.models.base import Fit, HeldOut, Training
from treecli.models.gbm.blending import blend_weights
from treecli.models.gbm.booster import Grown
from treecli.models.gbm.cohort import Bag, Patience, boost_cohort
from treecli.models.gbm.predictor import BoostedTrees, assemble
from treecli.models.gbm.problem import Problem
from treecli.models.gbm.watcher import Watcher
from treecli.models.links import apply_link
from treecli.runtime.arrays import Floats
from treecli.runtime.random import derive_seed
from treecli.trees.predict import predict

ROUNDS_WITHOUT_EVIDENCE = 100  # where no row can be held out
MOST_STEPS_FOR_TRAINING_ERROR = 200_000_000  # rows × trees


class Cohort(NamedTuple):
    """A recipe's boosters, one for each bag."""

    recipe: Gbm
    members: list[Grown]

    @property
    def rounds(self) -> int:
        return len(self.members[0].measures)


def _inner_splits(data: Dataset, bags: int, seed: int) -> list[Split]:
    """Each bag holds out a fifth of the rows, or a tenth where that is still plenty."""
    folds = max(bags, 5 if len(data) < SMALL_TABLE else 10)
    if data.time is not None:
        return [make_holdout(data, 1 / folds, seed)]
    return make_folds(data, min(folds, most_folds(data)), seed)[:bags]


def _scaled(grown: Grown, weight: float) -> Grown:
    return grown._replace(trees=grown.trees._replace(tree_weights=np.full(len(grown.trees.depths), weight)))


def _boost(data: Dataset, bags: list[Bag], problem: Problem, recipe: Gbm, is_strict: bool) -> Cohort:
    patience = Patience(recipe.early_stopping, is_strict) if recipe.early_stopping else None
    return Cohort(recipe, boost_cohort(data, bags, problem, recipe, patience))


def _held_out_curve(cohorts: list[Cohort], weights: Floats, bags: list[Bag], problem: Problem) -> tuple[Floats, Floats]:
    """The blend's measures by round, and its last scores, on the rows that each bag held out."""
    watchers = [Watcher(bag.held_out, problem) for bag in bags if bag.held_out]
    sums = [
        watcher.follow(
            [_scaled(each.members[index], weight).trees for each, weight in zip(cohorts, weights, strict=True)]
        )
        for index, watcher in enumerate(watchers)
    ]
    scores = np.hstack([watcher.rows.scores for watcher in watchers])
    return np.sum(sums, axis=0) / sum(watcher.weight for watcher in watchers), scores


def _weigh(cohorts: list[Cohort], bags: list[Bag], problem: Problem) -> Floats:
    if len(cohorts) == 1:
        return np.ones(1)
    held_out = [(index, bag.held_out) for index, bag in enumerate(bags) if bag.held_out]
    steps = [np.vstack([predict(each.members[index].trees, rows.x) for index, rows in held_out]).T for each in cohorts]
    return blend_weights([problem.rows(rows) for _, rows in held_out], steps, problem)


def _training_curve(members: list[Grown]) -> Floats:
    rounds = max(len(grown.measures) for grown in members)
    padded = [np.pad(grown.measures, ((0, rounds - len(grown.measures)), (0, 0)), mode="edge") for grown in members]
    return np.average(padded, axis=0, weights=[grown.trees.tree_weights[0] for grown in members])


def _fitted(predictor: BoostedTrees, members: list[Grown], data: Dataset, problem: Problem) -> Floats | None:
    scores = members[0].scores
    if len(members) == 1 and scores is not None:
        return apply_link(predictor.link, problem.model_scores(scores, data.offset))
    is_quick = len(members) == 1 or len(data) * len(predictor.trees.depths) <= MOST_STEPS_FOR_TRAINING_ERROR
    return predictor.predict(data.x, data.offset) if is_quick else None


def _describe(cohort: Cohort, weight: float) -> str:
    recipe, bags = cohort.recipe, len(cohort.members)
    size = f"{recipe.max_leaves} leaves" if recipe.max_leaves else f"depth {recipe.max_depth}"
    words = f"{cohort.rounds:,} {recipe.growth} rounds of {size} at rate {recipe.learning_rate:.2g}"
    return words + f" in {bags} bags" * (bags > 1) + f", weight {weight:.2f}" * (weight < 1)


def fit_trees(training: Training, problem: Problem, recipes: list[Gbm], stops_on_valid: bool) -> Fit:
    data, seed, first = training.data, training.seed, recipes[0]
    assert first.bags
    whole = [Bag(None, training.valid if stops_on_valid else None, seed)]
    splits: list[Split] = []
    if first.bags > 1 or (first.early_stopping and not stops_on_valid):
        if most_folds(data) > 1:
            splits = _inner_splits(data, first.bags, derive_seed(seed, "bags"))
        elif not stops_on_valid:
            recipes = [replace(first, trees=min(first.trees or 1, ROUNDS_WITHOUT_EVIDENCE), early_stopping=0)]
    bags = [
        Bag(split.train, whole[0].held_out or data.take(split.test), derive_seed(seed, index))
        for index, split in enumerate(splits)
    ] or whole

    cohorts = [_boost(data, bags, problem, recipe, stops_on_valid) for recipe in recipes]
    weights = _weigh(cohorts, bags, problem)
    cohorts, weights = [each for each, weight in zip(cohorts, weights, strict=True) if weight], weights[weights > 0]

    log, held_out = {}, None
    if splits and not stops_on_valid:
        curve, scores = _held_out_curve(cohorts, weights, bags, problem)
        rows = np.concatenate([split.test for split in splits])
        offset = None if data.offset is None else data.offset[rows]
        predicted = np.full((len(data), max(data.schema.class_count, 1)), np.nan)
        predicted[rows] = apply_link(problem.loss.link, problem.model_scores(scores, offset))
        log, held_out = problem.curves("valid", curve), HeldOut("valid", predicted)
    if len(splits) == 1:  # the held-out rows have told how far to go; now learn from them too
        again = [replace(each.recipe, trees=each.rounds, early_stopping=0) for each in cohorts]
        cohorts = [_boost(data, whole, problem, recipe, False) for recipe in again]

    blend = list(zip(cohorts, weights.tolist(), strict=True))
    members = [_scaled(grown, weight / len(each.members)) for each, weight in blend for grown in each.members]
    if training.valid:
        watcher = Watcher(training.valid, problem)
        log = problem.curves("valid", watcher.follow([grown.trees for grown in members]) / watcher.weight)
    predictor = assemble(members, problem, data.schema, [_describe(*part) for part in blend])
    remark = "\n  ".join(["Held-out rows chose:", *predictor.recipes]) if first.early_stopping else ""
    log = problem.curves("train", _training_curve(members)) | log
    fitted = None if training.is_inner else _fitted(predictor, members, data, problem)
    return Fit(predictor, log, fitted, held_out, remark)
