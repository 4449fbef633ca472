"""Kernels for sampled Shapley values of a weighted median of trees.

A sample is an order in which the features become known, and a coin at each split, weighted by the covers, that
routes a row while the split's feature is unknown. A feature is credited with the move of the median at its turn.
"""

from typing import NamedTuple

from treecli.explain.contributions.quadrature import right_part
from treecli.runtime.arrays import Bools, Floats, Ints, Words
from treecli.runtime.kernel import helper, inline, kernel
from treecli.runtime.random import as_uniform, bits_at
from treecli.trees.ensemble import Ensemble, goes_right


class Ballot(NamedTuple):
    """The trees' possible votes."""

    votes: Floats  # the leaves' distinct values, rising
    ranks: Ints  # [slot]: a leaf's place among them
    weights: Ints  # [tree]: whole numbers, so that a vote can be taken back exactly


class Sample(NamedTuple):
    order: Ints  # the features, as they become known
    turns: Ints  # [feature]: its place in the order
    coins: Bools  # [node]: right or not


class Count(NamedTuple):
    """Scratch space."""

    tally: Ints  # a Fenwick tree of the weight of each vote; its length is a power of two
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
def _add_weight(tally: Ints, rank: int, weight: int) -> None:
    place = rank + 1
    while place < len(tally):
        tally[place] += weight
        place += place & -place


@inline
def _median_rank(tally: Ints, half: int) -> int:
    place, step = 0, len(tally) // 2
    while step:
        is_short = tally[place + step] < half
        half -= tally[place + step] * is_short
        place += step * is_short
        step //= 2
    return place


@helper
def _vote(trees: Ensemble, tree: int, sample: Sample, known: int, x: Floats, row: int) -> tuple[int, int]:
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
def _cast(ballot: Ballot, count: Count, tree: int, vote: tuple[int, int]) -> None:
    slot, due = vote
    count.cast[tree] = ballot.ranks[slot]
    _add_weight(count.tally, count.cast[tree], ballot.weights[tree])
    count.after[tree], count.due[due] = count.due[due], tree


@kernel
def add_sample(trees: Ensemble, ballot: Ballot, sample: Sample, x: Floats, count: Count, values: Floats) -> None:
    """Add one sample's moves to `values[row, column]`. Its last column takes the median with nothing known."""
    half = 1
    for weight in ballot.weights:
        half += weight
    half //= 2
    for row in range(len(values)):
        for turn in range(len(count.due)):
            count.due[turn] = -1
        for tree in range(len(count.cast)):
            _cast(ballot, count, tree, _vote(trees, tree, sample, 0, x, row))
        median = ballot.votes[_median_rank(count.tally, half)]
        values[row, len(sample.order)] += median
        for turn in range(len(sample.order)):
            while count.due[turn] >= 0:
                tree = count.due[turn]
                count.due[turn] = count.after[tree]
                _add_weight(count.tally, count.cast[tree], -ballot.weights[tree])
                _cast(ballot, count, tree, _vote(trees, tree, sample, turn + 1, x, row))
            before, median = median, ballot.votes[_median_rank(count.tally, half)]
            values[row, sample.order[turn]] += median - before
        for tree in range(len(count.cast)):
            _add_weight(count.tally, count.cast[tree], -ballot.weights[tree])
