"""Categories as ordered columns. Each tree orders the levels once, by the targets of its own sample: its
splits then share one ordering, and rows out of its bag have no say in it.

With many levels, a row's own target would decide much of its level's place, and the column would look
useful whatever it held. There a training row is placed by only those rows of its level that come before it
in a random order (the ordered target statistics of Prokhorenkova and others, 2018).
"""

import numpy as np

from treecli.families.forest.state import FEW_LEVELS, BinnedRows, LevelOrders, Record, Samples
from treecli.runtime.arrays import Floats, Words
from treecli.runtime.jit import helper, inline
from treecli.runtime.random import below, uniform
from treecli.trees.ensemble import AS_MISSING, Ranks

PRIOR_ROWS = 2.0  # of the mean target, added to each of many levels
MIDDLE_RANK = 2048.0


@inline
def _score(sample: Record, class_scores: Floats) -> float:
    return class_scores[int(sample["target"])] if len(class_scores) else sample["target"]


@helper
def _sum_levels(values: Floats, samples: Samples, class_scores: Floats, sums: Floats, weights: Floats) -> None:
    for level in range(len(sums)):
        sums[level] = weights[level] = 0.0
    for index in range(len(samples)):
        sample = samples[index]
        if not np.isnan(values[sample["row"]]):
            level = int(values[sample["row"]])
            sums[level] += sample["weight"] * _score(sample, class_scores)
            weights[level] += sample["weight"]


@helper
def _moments(samples: Samples, class_scores: Floats) -> tuple[float, float, float]:
    """The scores' mean and standard deviation, and a sample's mean weight."""
    origin = _score(samples[0], class_scores)
    weight = total = squares = 0.0
    for index in range(len(samples)):
        sample = samples[index]
        score = _score(sample, class_scores) - origin
        weight += sample["weight"]
        total += sample["weight"] * score
        squares += sample["weight"] * score * score
    mean = total / weight
    return origin + mean, np.sqrt(max(squares / weight - mean * mean, 1e-300)), weight / len(samples)


@helper
def _rank_few(values: Floats, samples: Samples, sums: Floats, weights: Floats, ranks: Ranks, codes: np.ndarray) -> None:
    for level in range(len(ranks)):
        sums[level] /= weights[level]  # NaN if the sample lacks the level
    for level in range(len(ranks)):
        rank = 1
        for other in range(len(ranks)):
            rank += (sums[other] < sums[level]) | ((sums[other] == sums[level]) & (other < level))
        ranks[level] = rank if weights[level] else AS_MISSING
    for index in range(len(samples)):
        row = samples[index]["row"]
        if not np.isnan(values[row]):
            codes[row] = ranks[int(values[row])]


@inline
def _rank_of(total: float, weight: float, prior: float) -> int:
    """A shrunken mean of standardised scores, squeezed into the ranks."""
    mean = total / (weight + prior)
    return 1 + int(MIDDLE_RANK * (1 + mean / (1 + abs(mean))))


@helper
def _rank_many(
    values: Floats, samples: Samples, levels: LevelOrders, moments: tuple, ranks: Ranks, codes: np.ndarray
) -> None:
    sums, weights, (mean, deviation, typical) = levels.sums, levels.weights, moments
    for level in range(len(ranks)):
        sums[level] = weights[level] = 0.0
    for index in range(len(samples)):
        sample = samples[levels.shuffled[index]]
        if not np.isnan(values[sample["row"]]):
            level = int(values[sample["row"]])
            codes[sample["row"]] = _rank_of(sums[level], weights[level], PRIOR_ROWS * typical)
            sums[level] += sample["weight"] * (_score(sample, levels.class_scores) - mean) / deviation
            weights[level] += sample["weight"]
    for level in range(len(ranks)):
        ranks[level] = _rank_of(sums[level], weights[level], PRIOR_ROWS * typical)


@helper
def order_levels(table: BinnedRows, samples: Samples, levels: LevelOrders, random: Words) -> None:
    """Set the tree's ranks, and overwrite its samples' bins with them."""
    # No one order suits three or more classes, so each tree scores the classes at random.
    for label in range(len(levels.class_scores)):
        levels.class_scores[label] = uniform(random)
    moments, is_shuffled = (0.0, 0.0, 0.0), False
    for column in range(len(table.x)):
        ranks = levels.ranks[table.level_starts[column] : table.level_starts[column + 1]]
        values, codes, count = table.x[column], table.bins.codes[column], len(ranks)
        levels.slots[column] = -1
        if count <= 2:  # their bins are as good an order as any
            for level in range(count):
                ranks[level] = level + 1
        elif count <= FEW_LEVELS:
            _sum_levels(values, samples, levels.class_scores, levels.sums[:count], levels.weights)
            _rank_few(values, samples, levels.sums, levels.weights, ranks, codes)
        else:
            if not is_shuffled:
                moments, is_shuffled = _moments(samples, levels.class_scores), True
                for index in range(len(samples)):
                    other = below(random, index + 1)
                    levels.shuffled[index] = levels.shuffled[other]
                    levels.shuffled[other] = index
            _rank_many(values, samples, levels, moments, ranks, codes)
