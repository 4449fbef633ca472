"""Sampled Shapley values of trees that vote by their weighted median.

All rows get the same samples, so a row's values do not depend on which others are explained with it.
"""

import numpy as np

from treecli.explain.contributions.median_walk import Ballot, Count, Sample, add_sample, toss_coins
from treecli.runtime.arrays import Floats
from treecli.runtime.executor import run_blocks
from treecli.runtime.progress import task
from treecli.runtime.random import generator, stream
from treecli.trees.ensemble import Ensemble

TOTAL_WEIGHT = 2.0**52
STEPS_PER_CALL = 1 << 16  # row-trees


def _ballot(trees: Ensemble) -> Ballot:
    votes, ranks = np.unique(trees.values[:, 0], return_inverse=True)
    return Ballot(votes, ranks, np.round(trees.tree_weights / trees.tree_weights.sum() * TOTAL_WEIGHT).astype(np.int64))


def _sample(trees: Ensemble, columns: int, number: int) -> Sample:
    """Each order is followed by its reverse, which cancels much of its luck."""
    order = generator(0, "order", number // 2).permutation(columns)[:: -1 if number % 2 else 1].copy()
    sample = Sample(order, np.argsort(order), np.empty(len(trees.nodes), dtype=np.bool_))
    toss_coins(trees, stream(0, "coins", number), sample.coins)
    return sample


def median_shap(trees: Ensemble, x: Floats, samples: int) -> tuple[Floats, Floats]:
    """The base [row, 1] and the values [row, column, 1] for `x[column, row]`."""
    (columns, rows), ballot, voters = x.shape, _ballot(trees), len(trees.depths)
    sums = np.zeros((rows, columns + 1))

    def add(sample: Sample) -> None:
        def add_block(start: int, stop: int) -> None:
            sizes = (1 << len(ballot.votes).bit_length(), voters, columns + 1, voters)
            count = Count(*(np.zeros(size, dtype=np.int64) for size in sizes))
            add_sample(trees, ballot, sample, np.ascontiguousarray(x[:, start:stop]), count, sums[start:stop])

        run_blocks(add_block, rows, max(STEPS_PER_CALL // voters, 1))

    with task("Sampled Shapley values", samples) as advance:
        for number in range(samples):
            add(_sample(trees, columns, number))
            advance(1)
    return trees.base + sums[:, -1:] / samples, sums[:, :-1, None] / samples
