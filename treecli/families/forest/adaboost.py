"""AdaBoost: SAMME (Zhu, Zou, Rosset and Hastie, 2009) for classes, and R2 (Drucker, 1997) for numbers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treecli.config.families.adaboost import Adaboost
from treecli.config.families.xval import QUICK_FOLDS
from treecli.config.losses import Link
from treecli.config.parameters import LARGEST_COUNT
from treecli.data.dataset import Dataset
from treecli.data.splits import Split, each_block, measuring_splits
from treecli.families.base import quick_refits
from treecli.families.forest.bags import tree_seeds
from treecli.families.forest.grower import LEAST_WEIGHT, Grower, prepare
from treecli.families.forest.model import AdaboostPredictor
from treecli.families.forest.state import TreeLimits
from treecli.families.training import Fit, Training
from treecli.model.curves import Curves
from treecli.model.links import apply_link
from treecli.model.predictions import Predictions
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Bools, Floats, Ints
from treecli.runtime.jit import kernel
from treecli.runtime.jobs import run_jobs
from treecli.runtime.limits import require_memory
from treecli.runtime.parallel import checkpoint, run_blocks
from treecli.runtime.progress import note, task
from treecli.runtime.random import derive_seed, generator
from treecli.trees.ensemble import Ensemble, Nodes, concatenate, leaf_mask
from treecli.trees.predict import add_trees, find_leaves, make_lanes, predict


@kernel
def fill_covers(nodes: Nodes, weights: Floats) -> None:
    """Set one tree's covers from `weights[node]`, given at its leaves."""
    for index in range(len(nodes) - 1, -1, -1):
        left = nodes[index]["left"]
        if left != index:
            weights[index] = weights[left] + weights[left + 1]
        nodes[index]["cover"] = weights[index]


@kernel
def running_medians(votes: Floats, order: Ints, weights: Floats, places: Ints, medians: Floats) -> None:
    """`medians[tree, row]`: the weighted median of `votes[row, :tree + 1]`. `order[row]` sorts all its votes.

    A pointer into that order follows the median as trees are admitted; those still to come weigh nothing.
    """
    for row in range(len(votes)):
        ranked = order[row]
        for place in range(len(ranked)):
            places[ranked[place]] = place
        at, reached, total = places[0], 0.0, 0.0  # `reached` is the weight at or below the pointer
        for tree in range(len(weights)):
            total += weights[tree]
            reached += weights[tree] * (places[tree] <= at)
            while at > 0 and reached >= total / 2:
                reached -= weights[ranked[at]] * (ranked[at] <= tree)
                at -= 1
            while at + 1 < len(ranked) and reached < total / 2:
                at += 1
                reached += weights[ranked[at]] * (ranked[at] <= tree)
            medians[tree, row] = votes[row, ranked[at]]


DEPTH_FOR_NUMBERS = 6
DRAWS = 20  # of a resample, before a useless tree is blamed on more than bad luck
LEAST_EDGE = 1e-9  # log-odds better than chance that are more than rounding


class WeakLearner(NamedTuple):
    tree: Ensemble  # a leaf holds a number, or a class's position
    gains: Floats
    losses: Floats  # [row], from 0 to 1
    edge: float  # the log-odds by which it beats chance


class Boosted(NamedTuple):
    trees: Ensemble
    importance: Floats
    ending: str  # why there are fewer trees than were asked for, if there are


def _limits(data: Dataset, parameters: Adaboost) -> TreeLimits:
    classes = data.schema.class_count
    usual_depth = 2 * math.ceil(math.log2(classes)) if classes else DEPTH_FOR_NUMBERS
    depth = parameters.max_depth or (LARGEST_COUNT if parameters.max_leaves else usual_depth)
    return TreeLimits(len(data.x), parameters.min_split, parameters.min_leaf, depth, parameters.max_leaves or 0)


def _losses(data: Dataset, predicted: Floats, kind: str | None) -> Floats:
    if data.schema.class_count:
        return (predicted != data.y).astype(np.float64)
    errors = np.abs(predicted - data.y)
    if errors.max() <= 1e-9 * np.ptp(data.y):  # only the rounding of leaves' means
        return np.zeros(len(data))
    errors /= errors.max()
    return errors**2 if kind == "square" else -np.expm1(-errors) if kind == "exponential" else errors


class _Booster:
    def __init__(self, data: Dataset, parameters: Adaboost, seed: int) -> None:
        self.data, self.parameters, self.seed = data, parameters, seed
        self.grower = Grower(prepare(data, parameters.max_bins), _limits(data, parameters))
        self.random = generator(seed, "resample")
        self.wrong_answers = max(len(np.unique(data.y)) - 1, 1) if data.schema.class_count else 1
        self.own_weight = data.weight / data.weight.mean()

    def _member(self, counts: np.ndarray, weight: Floats, shares: Floats, number: int) -> WeakLearner:
        seeds = tree_seeds(self.seed, "tree", range(number, number + 1))
        tree, gains = self.grower.grow(counts.astype(np.uint32)[None], weight, seeds)
        if self.data.schema.class_count:
            tree = tree._replace(values=tree.values.argmax(axis=1)[:, None].astype(np.float64))
        leaves = find_leaves(tree, self.data.x)[:, 0]
        fill_covers(tree.nodes, np.bincount(leaves, self.own_weight, len(tree.nodes)).astype(np.float64))
        losses = _losses(self.data, tree.values[:, 0].take(tree.nodes["slot"].take(leaves)), self.parameters.loss)
        error = min(max(float((losses * shares).sum()), LEAST_WEIGHT), 1 - 1e-15)
        return WeakLearner(tree, gains, losses, math.log((1 - error) / error * self.wrong_answers))

    def next_member(self, log_weight: Floats, number: int) -> WeakLearner:
        shares = np.maximum(np.exp(log_weight - log_weight.max()), LEAST_WEIGHT)
        shares /= shares.sum()
        if not self.parameters.resample:
            return self._member(np.ones(len(shares), dtype=np.uint32), shares, shares, number)
        for _ in range(DRAWS):
            member = self._member(self.random.multinomial(len(shares), shares), np.ones(len(shares)), shares, number)
            if member.edge > LEAST_EDGE:
                break
        return member


def _combine(parts: list[Ensemble], votes: Floats, class_count: int) -> Ensemble:
    """For classes, scores are the sums of votes; for two, the second's less the first's."""
    trees = concatenate(parts)._replace(tree_weights=votes)
    if not class_count:
        return trees._replace(by_median=True)
    is_leaf, slots = leaf_mask(trees.nodes), trees.nodes["slot"]
    slots[is_leaf] = trees.values[slots[is_leaf], 0]
    values = np.array([[-1.0], [1.0]]) if class_count == 2 else np.eye(class_count)
    return trees._replace(values=values, base=np.zeros(values.shape[1]))


def boost(data: Dataset, parameters: Adaboost, seed: int, advance: Callable[[float], None]) -> Boosted:
    booster, log_weight = _Booster(data, parameters, seed), np.log(data.weight)
    parts: list[Ensemble] = []
    votes: list[float] = []
    importance, ending = np.zeros(len(data.x)), ""
    while len(parts) < parameters.trees and not ending:
        member = booster.next_member(log_weight, len(parts))
        vote = parameters.learning_rate * member.edge
        if not member.losses.any():
            # Its vote would be infinite. This one overrules all the others, at odds of the number of rows.
            ending, vote = "the last one fits every row", sum(votes) + math.log1p(len(data) * booster.wrong_answers)
        elif member.edge <= LEAST_EDGE:
            ending, vote = f"the {'next' if parts else 'first'} one was no better than chance", LEAST_EDGE
            if parts:
                break
        if not parts:
            size = member.tree.nodes.nbytes + member.tree.level_ranks.nbytes
            require_memory(0 if ending else size * parameters.trees, "So many trees", "Set fewer or smaller trees.")
        parts.append(member.tree)
        votes.append(vote)
        if 0 < member.gains.sum() < np.inf:
            importance += vote * member.gains / member.gains.sum()
        log_weight += vote * member.losses
        advance(1)
    return Boosted(_combine(parts, np.array(votes), data.schema.class_count), importance / sum(votes), ending)


# From votes to probabilities.
#
# In theory the softmax of SAMME's votes is the probability. In practice votes keep growing long after the
# classes are learnt, so they are divided by one number, chosen on held-out rows. No predicted class changes.

ENOUGH_ROWS = 1000  # held out; once there are these, no further fold is fitted
LOG_LIMITS = (-3.0, 12.0)
BISECTIONS = 30


class Inputs(NamedTuple):
    data: Dataset
    parameters: Adaboost
    seed: int


def _votes_of_fold(inputs: Inputs, split: Split) -> Floats:
    boosted = boost(inputs.data.take(split.train), inputs.parameters, inputs.seed, lambda _: checkpoint())
    return predict(boosted.trees, inputs.data.x.take(split.test, axis=1))


def best_temperature(link: Link, votes: Floats, y: Floats, weight: Floats) -> float:
    """That of least log loss. Labels are softened by one row's worth, so that it exists even with no errors."""
    by_class = np.hstack([np.zeros_like(votes), votes]) if link == "logit" else votes
    doubt = 1 / (len(y) + 1)
    observed = (1 - doubt) * by_class[np.arange(len(y)), y.astype(np.int64)] + doubt * by_class.mean(axis=1)
    low, high = LOG_LIMITS
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        expected = (apply_link(link, votes / np.exp(middle)) * by_class).sum(axis=1)
        low, high = (middle, high) if np.average(expected - observed, weights=weight) > 0 else (low, middle)
    return float(np.exp(high))


def cross_validate_temperature(inputs: Inputs, link: Link, measures: bool) -> tuple[float, Predictions | None]:
    """The temperature and, if `measures`, held-out predictions at temperatures that other rows chose."""
    data, folds = inputs.data, inputs.parameters.xval or QUICK_FOLDS
    if not (splits := measuring_splits(data, folds, derive_seed(inputs.seed, "temperature"), ENOUGH_ROWS)):
        return 1.0, None
    votes = np.concatenate(run_jobs(_votes_of_fold, inputs, splits, "Calibrating"))
    rows = np.concatenate([split.test for split in splits])

    def chosen_by(voters: Bools | slice) -> float:
        return best_temperature(link, votes[voters], data.y[rows[voters]], data.weight[rows[voters]])

    temperature = chosen_by(slice(None))
    if not measures:
        return temperature, None
    predicted = np.full((len(data), data.schema.class_count), np.nan)
    for own, others in each_block(data.keep_columns([]).take(rows)):
        predicted[rows[own]] = apply_link(link, votes[own] / chosen_by(others))
    return temperature, Predictions.where_known("inner", data, predicted)


VOTES_PER_BLOCK = 1 << 19


def _median_curve(trees: Ensemble, data: Dataset) -> Floats:
    """The root mean squared error after each tree."""
    count, shares = len(trees.depths), data.weight / data.weight.sum()
    unit = max(np.abs(data.y).max(), np.abs(trees.values).max()) or 1.0

    def squared_errors(start: int, stop: int) -> Floats:
        votes = trees.values[trees.nodes["slot"][find_leaves(trees, data.x[:, start:stop].copy())], 0]
        medians = np.empty((count, stop - start))
        running_medians(votes, np.argsort(votes, axis=1), trees.tree_weights, np.empty(count, dtype=np.int64), medians)
        return (((medians - data.y[start:stop]) / unit) ** 2 * shares[start:stop]).sum(axis=1)

    return unit * np.sqrt(np.sum(run_blocks(squared_errors, len(data), max(VOTES_PER_BLOCK // count, 1)), axis=0))


def _curves(part: str, predictor: AdaboostPredictor, data: Dataset) -> Curves:
    trees, kind = predictor.trees, task_of(data)
    if trees.by_median:
        return Curves.of(part, kind, _median_curve(trees, data))
    scores, lanes, entries = np.zeros((len(data), len(trees.base))), make_lanes(), []
    for tree in range(len(trees.depths)):
        checkpoint()
        add_trees(trees, (tree, tree + 1), data.x, lanes, scores)
        entries.append(kind.curve_values(data.y, apply_link(predictor.link, scores), data.weight))
    return Curves.by_round(part, kind, entries)


def fit(training: Training, parameters: Adaboost) -> Fit:
    data, link = training.data, task_of(training.data).default_loss.link
    with task("Boosting", parameters.trees) as advance:
        trees, importance, ending = boost(data, parameters, training.seed, advance)
    if ending:
        note(f"AdaBoost ended with {len(trees.depths):,} of {parameters.trees:,} trees: {ending}.")
    temperature, held_out = parameters.temperature or 1.0, None
    if link != "identity" and parameters.temperature is None:
        measures = training.measures_itself and parameters.xval > 0
        temperature, held_out = cross_validate_temperature(Inputs(data, parameters, training.seed), link, measures)
    trees = trees._replace(tree_weights=trees.tree_weights / temperature)
    predictor = AdaboostPredictor(link, trees, importance, temperature, ending)
    if not training.measures_itself and training.valid is None:
        return Fit(predictor)
    curves = _curves("train", predictor, data)
    if training.valid is not None:
        curves += _curves("valid", predictor, training.valid)
    refits = None if held_out else quick_refits(training, parameters.xval)
    return Fit(predictor, curves, predictor.predict(data.x), held_out, refits)
