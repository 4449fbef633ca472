"""Sampled Shapley values of trees that vote by their weighted median.

All rows get the same samples, so a row's values do not depend on which others are explained with it.
"""

from typing import NamedTuple

import numpy as np

from treecli.inspection.shap.tree_shap import right_part
from treecli.runtime.arrays import Bools, Floats, Ints, Words
from treecli.runtime.jit import helper, inline, kernel
from treecli.runtime.parallel import run_blocks
from treecli.runtime.progress import task
from treecli.runtime.random import as_uniform, bits_at, generator, stream
from treecli.trees.ensemble import Ensemble, goes_right

# Kernels for sampled Shapley values of a weighted median of trees.
#
# A sample is an order in which the features become known, and a coin at each split, weighted by the covers, that
# routes a row while the split's feature is unknown. A feature is credited with the move of the median at its turn.


class Votes(NamedTuple):
    """The trees' possible votes."""

    values: Floats  # the leaves' distinct values, rising
    ranks: Ints  # [slot]: a leaf's place among them
    weights: Ints  # [tree]: whole numbers, so that a vote can be taken back exactly


class Orders(NamedTuple):
    order: Ints  # the features, as they become known
    turns: Ints  # [feature]: its place in the order
    coins: Bools  # [node]: right or not


class Count(NamedTuple):
    """Scratch space."""

    weight_by_rank: Ints  # a Fenwick tree of the weight of each vote; its length is a power of two
    cast: Ints  # [tree]: the rank of its present vote
    due: Ints  # [turn + 1]: the first tree whose vote may change at that turn, or -1
    after: Ints  # [tree]: the next that is due at the same turn


@kernel
def toss_coins(trees: Ensemble, key: Words, coins: Bools) -> None:
    for tree in range(len(trees.depths)):
        for index in range(trees.starts[tree], trees.starts[tree + 1]):
            left = trees.starts[tree] + trees.nodes[index]["left"]
            coins[index] = left != index and as_uniform(bits_at(key[0], index)) < right_part(trees, left)


@inline
def _add_weight(weight_by_rank: Ints, rank: int, weight: int) -> None:
    place = rank + 1
    while place < len(weight_by_rank):
        weight_by_rank[place] += weight
        place += place & -place


@inline
def _median_rank(weight_by_rank: Ints, half: int) -> int:
    place, step = 0, len(weight_by_rank) // 2
    while step:
        is_short = weight_by_rank[place + step] < half
        half -= weight_by_rank[place + step] * is_short
        place += step * is_short
        step //= 2
    return place


@helper
def _vote(trees: Ensemble, tree: int, sample: Orders, known: int, x: Floats, row: int) -> tuple[int, int]:
    """The leaf's slot with `known` features known, and the turn of the first feature that would change it."""
    root = index = trees.starts[tree]
    due = len(sample.order)
    while root + trees.nodes[index]["left"] != index:
        node = trees.nodes[index]
        turn, by_row, by_coin = sample.turns[node["feature"]], goes_right(trees, index, x, row), sample.coins[index]
        due = min(due, turn) if turn >= known and by_row != by_coin else due
        index = root + node["left"] + (by_row if turn < known else by_coin)
    return trees.nodes[index]["slot"], due


@inline
def _cast(votes: Votes, count: Count, tree: int, vote: tuple[int, int]) -> None:
    slot, due = vote
    count.cast[tree] = votes.ranks[slot]
    _add_weight(count.weight_by_rank, count.cast[tree], votes.weights[tree])
    count.after[tree], count.due[due] = count.due[due], tree


@kernel
def add_sample(trees: Ensemble, votes: Votes, sample: Orders, x: Floats, count: Count, values: Floats) -> None:
    """Add one sample's moves to `values[row, column]`. Its last column takes the median with nothing known."""
    half = 1
    for weight in votes.weights:
        half += weight
    half //= 2
    for row in range(len(values)):
        for turn in range(len(count.due)):
            count.due[turn] = -1
        for tree in range(len(count.cast)):
            _cast(votes, count, tree, _vote(trees, tree, sample, 0, x, row))
        median = votes.values[_median_rank(count.weight_by_rank, half)]
        values[row, len(sample.order)] += median
        for turn in range(len(sample.order)):
            while count.due[turn] >= 0:
                tree = count.due[turn]
                count.due[turn] = count.after[tree]
                _add_weight(count.weight_by_rank, count.cast[tree], -votes.weights[tree])
                _cast(votes, count, tree, _vote(trees, tree, sample, turn + 1, x, row))
            before, median = median, votes.values[_median_rank(count.weight_by_rank, half)]
            values[row, sample.order[turn]] += median - before
        for tree in range(len(count.cast)):
            _add_weight(count.weight_by_rank, count.cast[tree], -votes.weights[tree])


TOTAL_WEIGHT = 2.0**52
STEPS_PER_CALL = 1 << 16  # row-trees


def _possible_votes(trees: Ensemble) -> Votes:
    votes, ranks = np.unique(trees.values[:, 0], return_inverse=True)
    return Votes(votes, ranks, np.round(trees.tree_weights / trees.tree_weights.sum() * TOTAL_WEIGHT).astype(np.int64))


def _sample(trees: Ensemble, columns: int, number: int) -> Orders:
    """Each order is followed by its reverse, which cancels much of its luck."""
    order = generator(0, "order", number // 2).permutation(columns)[:: -1 if number % 2 else 1].copy()
    sample = Orders(order, np.argsort(order), np.empty(len(trees.nodes), dtype=np.bool_))
    toss_coins(trees, stream(0, "coins", number), sample.coins)
    return sample


def median_shap(trees: Ensemble, x: Floats, samples: int) -> tuple[Floats, Floats]:
    """The base [row, 1] and the values [row, column, 1] for `x[column, row]`."""
    (columns, rows), votes, voters = x.shape, _possible_votes(trees), len(trees.depths)
    sums = np.zeros((rows, columns + 1))

    def add(sample: Orders) -> None:
        def add_block(start: int, stop: int) -> None:
            sizes = (1 << len(votes.values).bit_length(), voters, columns + 1, voters)
            count = Count(*(np.zeros(size, dtype=np.int64) for size in sizes))
            add_sample(trees, votes, sample, np.ascontiguousarray(x[:, start:stop]), count, sums[start:stop])

        run_blocks(add_block, rows, max(STEPS_PER_CALL // voters, 1))

    with task("Sampled Shapley values", samples) as advance:
        for number in range(samples):
            add(_sample(trees, columns, number))
            advance(1)
    return trees.base + sums[:, -1:] / samples, sums[:, :-1, None] / samples
