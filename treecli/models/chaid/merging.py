"""Merging one column's levels until a test tells all the groups apart.

A tally holds the classes' weights, or the weighted residual and its square; then the weight, and the rows.
"""

import math
from typing import NamedTuple

import numpy as np

from treecli.data.binning import MISSING_BIN, Bins
from treecli.models.tails import log_chi_square_tail, log_f_tail, log_free_groupings, log_ordered_groupings
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.kernel import helper, inline, kernel

WEIGHT, ROWS = -2, -1
LEAST_WITHIN = 1e-14  # of the squares: a smaller spread within groups is rounding


class Rules(NamedTuple):
    by_classes: bool
    log_alpha: float
    min_leaf: float


class Kind(NamedTuple):
    """Of the column being merged."""

    is_ordered: bool
    one_floats: bool  # the first tally is of missing values, which have no place in the order
    levels: int  # before any were pooled


class Scratch(NamedTuple):
    alive: Ints  # the tallies that still stand for a group, in order
    pair: Ints
    likeness: Floats  # [tally, tally]: a pair's log p-value; NaN until it is wanted
    sums: Floats
    tallies: Floats  # [bin, part]
    codes: Ints  # [bin]
    groups: Ints


@helper
def _test(tallies: Floats, groups: Ints, by_classes: bool, sums: Floats) -> tuple[float, float, float]:
    """Pearson's χ², or the F of a one-way analysis of variance: the statistic, its degrees of freedom, log p."""
    for part in range(tallies.shape[1]):
        sums[part] = 0.0
        for group in groups:
            sums[part] += tallies[group, part]
    weight, between = sums[tallies.shape[1] + WEIGHT], len(groups) - 1.0
    statistic, classes = 0.0, 0
    if by_classes:
        for label in range(tallies.shape[1] + WEIGHT):
            classes += sums[label] > 0
            for group in groups:
                expected = tallies[group, WEIGHT] * sums[label] / weight
                statistic += (tallies[group, label] - expected) ** 2 / expected if expected > 0 else 0.0
        return statistic, between * (classes - 1), log_chi_square_tail(statistic, between * (classes - 1))
    explained = 0.0
    for group in groups:
        explained += tallies[group, WEIGHT] * (tallies[group, 0] / tallies[group, WEIGHT] - sums[0] / weight) ** 2
    spread, within = max(sums[1] - sums[0] ** 2 / weight - explained, LEAST_WITHIN * sums[1]), weight - len(groups)
    statistic = explained * within / (between * spread) if spread > 0 else 0.0
    return statistic, between, log_f_tail(statistic, between, within)


@inline
def _likest_pair(tallies: Floats, count: int, kind: Kind, rules: Rules, scratch: Scratch) -> tuple[int, int]:
    """The places of the likest two groups that may merge; (0, 0) if none must. Pairs that the test cannot tell
    apart go first, and then those that hold a group too small for a leaf."""
    best, found = -math.inf, (0, 0)
    for first in range(count - 1):
        is_free = not kind.is_ordered or (kind.one_floats and first == 0)
        for second in range(first + 1, count if is_free else first + 2):
            one, other = scratch.pair[0], scratch.pair[1] = scratch.alive[first], scratch.alive[second]
            if np.isnan(scratch.likeness[one, other]):
                scratch.likeness[one, other] = _test(tallies, scratch.pair, rules.by_classes, scratch.sums)[2]
            likeness = scratch.likeness[one, other]
            is_small = min(tallies[one, ROWS], tallies[other, ROWS]) < rules.min_leaf
            if likeness > best and (is_small or likeness > rules.log_alpha):
                best, found = likeness, (first, second)
    return found


@kernel
def merge_levels(
    tallies: Floats, kind: Kind, rules: Rules, scratch: Scratch, groups: Ints
) -> tuple[float, float, float, float]:
    """Set each tally's group, numbered in order. Returns the statistic, its degrees of freedom, the log p-value,
    and that after Bonferroni's adjustment for the ways to form so many groups; inf if one group is left."""
    count, alive, floats = len(tallies), scratch.alive, kind.one_floats
    for level in range(count):
        groups[level] = alive[level] = level
        for other in range(count):
            scratch.likeness[level, other] = np.nan
    while True:
        first, second = _likest_pair(tallies, count, Kind(kind.is_ordered, floats, count), rules, scratch)
        if first == second:
            break
        gone, kept = alive[first], alive[second]  # so missing values take the place of the group that they join
        for part in range(tallies.shape[1]):
            tallies[kept, part] += tallies[gone, part]
        for level in range(len(tallies)):
            scratch.likeness[kept, level] = scratch.likeness[level, kept] = np.nan
            groups[level] = second - 1 if groups[level] == first else groups[level] - (groups[level] > first)
        count, floats = count - 1, floats and first > 0
        for place in range(first, count):
            alive[place] = alive[place + 1]
    if count < 2:
        return 0.0, 0.0, 0.0, math.inf
    statistic, freedom, log_p = _test(tallies, alive[:count], rules.by_classes, scratch.sums)
    if kind.is_ordered:
        return statistic, freedom, log_p, log_p + log_ordered_groupings(kind.levels, count, kind.one_floats)
    return statistic, freedom, log_p, log_p + log_free_groupings(kind.levels, count, scratch.sums)


class Sample(NamedTuple):
    """A node's rows."""

    rows: Ints
    y: Floats  # the class, or the residual
    weight: Floats  # adds up to the number of observations that the rows are worth
    frequency: Floats


@kernel
def tally_levels(codes: np.ndarray, sample: Sample, by_classes: bool, tallies: Floats, present: Ints) -> int:
    """Tally the bins that occur, at the head of `tallies`; `present` gets their codes. Returns how many."""
    for code in range(len(tallies)):
        for part in range(tallies.shape[1]):
            tallies[code, part] = 0.0
    for position in range(len(sample.rows)):
        tally, y, weight = tallies[codes[sample.rows[position]]], sample.y[position], sample.weight[position]
        if by_classes:
            tally[int(y)] += weight
        else:
            tally[0] += weight * y
            tally[1] += weight * y * y
        tally[WEIGHT] += weight
        tally[ROWS] += sample.frequency[position]
    count = 0
    for code in range(len(tallies)):
        if tallies[code, ROWS] > 0:
            for part in range(tallies.shape[1]):
                tallies[count, part] = tallies[code, part]
            present[count] = code
            count += 1
    return count


@kernel
def score_columns(bins: Bins, sample: Sample, rules: Rules, scratch: Scratch, log_adjusted: Floats) -> None:
    """Each column's adjusted log p-value; NaN for one with more levels in the node than can be merged."""
    for column in range(len(log_adjusted)):
        tallies = scratch.tallies[: bins.counts[column]]
        count = tally_levels(bins.codes[column], sample, rules.by_classes, tallies, scratch.codes)
        kind = Kind(bins.level_counts[column] == 0, scratch.codes[0] == MISSING_BIN, count)
        if count > len(scratch.alive):
            log_adjusted[column] = np.nan
        else:
            log_adjusted[column] = merge_levels(tallies[:count], kind, rules, scratch, scratch.groups)[3]
