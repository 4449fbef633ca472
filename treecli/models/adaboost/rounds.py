"""The rounds of AdaBoost: SAMME (Zhu, Zou, Rosset and Hastie, 2009) and R2 (Drucker, 1997)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treecli.config.families.adaboost import Adaboost
from treecli.config.parameters import LARGEST_COUNT
from treecli.data.dataset import Dataset
from treecli.models.adaboost.kernels import fill_covers
from treecli.runtime.arrays import Floats
from treecli.runtime.limits import require_memory
from treecli.runtime.random import generator
from treecli.trees.bags import tree_seeds
from treecli.trees.ensemble import Ensemble, concatenate, leaf_mask
from treecli.trees.predict import find_leaves
from treecli.trees.weighted.grower import LEAST_WEIGHT, Grower, prepare
from treecli.trees.weighted.state import Limits

DEPTH_FOR_NUMBERS = 6
DRAWS = 20  # of a resample, before a useless tree is blamed on more than bad luck
LEAST_EDGE = 1e-9  # log-odds better than chance that are more than rounding


class Member(NamedTuple):
    tree: Ensemble  # a leaf holds a number, or a class's position
    gains: Floats
    losses: Floats  # [row], from 0 to 1
    edge: float  # the log-odds by which it beats chance


class Boosted(NamedTuple):
    trees: Ensemble
    importance: Floats
    ending: str  # why there are fewer trees than were asked for, if there are


def _limits(data: Dataset, parameters: Adaboost) -> Limits:
    classes = data.schema.class_count
    usual_depth = 2 * math.ceil(math.log2(classes)) if classes else DEPTH_FOR_NUMBERS
    depth = parameters.max_depth or (LARGEST_COUNT if parameters.max_leaves else usual_depth)
    return Limits(len(data.x), parameters.min_split, parameters.min_leaf, depth, parameters.max_leaves or 0)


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

    def _member(self, counts: np.ndarray, weight: Floats, shares: Floats, number: int) -> Member:
        seeds = tree_seeds(self.seed, "tree", range(number, number + 1))
        tree, gains = self.grower.grow(counts.astype(np.uint32)[None], weight, seeds)
        if self.data.schema.class_count:
            tree = tree._replace(values=tree.values.argmax(axis=1)[:, None].astype(np.float64))
        leaves = find_leaves(tree, self.data.x)[:, 0]
        fill_covers(tree.nodes, np.bincount(leaves, self.own_weight, len(tree.nodes)).astype(np.float64))
        losses = _losses(self.data, tree.values[:, 0].take(tree.nodes["slot"].take(leaves)), self.parameters.loss)
        error = min(max(float((losses * shares).sum()), LEAST_WEIGHT), 1 - 1e-15)
        return Member(tree, gains, losses, math.log((1 - error) / error * self.wrong_answers))

    def next_member(self, log_weight: Floats, number: int) -> Member:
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
