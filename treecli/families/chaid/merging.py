"""Merging one column's levels until a test tells all the groups apart.

A totals holds the classes' weights, or the weighted residual and its square; then the weight, and the rows.
"""

import math
from typing import NamedTuple

import numpy as np

from treecli.data.binning import MISSING_BIN, Bins
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.jit import helper, inline, kernel
from treecli.runtime.stats import log_chi_square_tail, log_f_tail, log_free_groupings, log_ordered_groupings

WEIGHT, ROWS = -2, -1
LEAST_WITHIN = 1e-14  # of the squares: a smaller spread within groups is rounding


class MergeRules(NamedTuple):
    by_classes: bool
    log_alpha: float
    min_leaf: float


class ColumnKind(NamedTuple):
    """Of the column being merged."""

    is_ordered: bool
    one_floats: bool  # the first totals is of missing values, which have no place in the order
    levels: int  # before any were pooled


class MergeScratch(NamedTuple):
    alive: Ints  # the level_sums that still stand for a group, in order
    pair: Ints
    likeness: Floats  # [totals, totals]: a pair's log p-value; NaN until it is wanted
    sums: Floats
    level_sums: Floats  # [bin, part]
    codes: Ints  # [bin]
    groups: Ints


@helper
def _test(level_sums: Floats, groups: Ints, by_classes: bool, sums: Floats) -> tuple[float, float, float]:
    """Pearson's χ², or the F of a one-way analysis of variance: the statistic, its degrees of freedom, log p."""
    for part in range(level_sums.shape[1]):
        sums[part] = 0.0
        for group in groups:
            sums[part] += level_sums[group, part]
    weight, between = sums[level_sums.shape[1] + WEIGHT], len(groups) - 1.0
    statistic, classes = 0.0, 0
    if by_classes:
        for label in range(level_sums.shape[1] + WEIGHT):
            classes += sums[label] > 0
            for group in groups:
                expected = level_sums[group, WEIGHT] * sums[label] / weight
                statistic += (level_sums[group, label] - expected) ** 2 / expected if expected > 0 else 0.0
        return statistic, between * (classes - 1), log_chi_square_tail(statistic, between * (classes - 1))
    explained = 0.0
    for group in groups:
        explained += (
            level_sums[group, WEIGHT] * (level_sums[group, 0] / level_sums[group, WEIGHT] - sums[0] / weight) ** 2
        )
    spread, within = max(sums[1] - sums[0] ** 2 / weight - explained, LEAST_WITHIN * sums[1]), weight - len(groups)
    statistic = explained * within / (between * spread) if spread > 0 else 0.0
    return statistic, between, log_f_tail(statistic, between, within)


@inline
def _likest_pair(
    level_sums: Floats, count: int, kind: ColumnKind, rules: MergeRules, scratch: MergeScratch
) -> tuple[int, int]:
    """The places of the likest two groups that may merge; (0, 0) if none must. Pairs that the test cannot tell
    apart go first, and then those that hold a group too small for a leaf."""
    best, found = -math.inf, (0, 0)
    for first in range(count - 1):
        is_free = not kind.is_ordered or (kind.one_floats and first == 0)
        for second in range(first + 1, count if is_free else first + 2):
            one, other = scratch.pair[0], scratch.pair[1] = scratch.alive[first], scratch.alive[second]
            if np.isnan(scratch.likeness[one, other]):
                scratch.likeness[one, other] = _test(level_sums, scratch.pair, rules.by_classes, scratch.sums)[2]
            likeness = scratch.likeness[one, other]
            is_small = min(level_sums[one, ROWS], level_sums[other, ROWS]) < rules.min_leaf
            if likeness > best and (is_small or likeness > rules.log_alpha):
                best, found = likeness, (first, second)
    return found


@kernel
def merge_levels(
    level_sums: Floats, kind: ColumnKind, rules: MergeRules, scratch: MergeScratch, groups: Ints
) -> tuple[float, float, float, float]:
    """Set each totals's group, numbered in order. Returns the statistic, its degrees of freedom, the log p-value,
    and that after Bonferroni's adjustment for the ways to form so many groups; inf if one group is left."""
    count, alive, floats = len(level_sums), scratch.alive, kind.one_floats
    for level in range(count):
        groups[level] = alive[level] = level
        for other in range(count):
            scratch.likeness[level, other] = np.nan
    while True:
        first, second = _likest_pair(level_sums, count, ColumnKind(kind.is_ordered, floats, count), rules, scratch)
        if first == second:
            break
        gone, kept = alive[first], alive[second]  # so missing values take the place of the group that they join
        for part in range(level_sums.shape[1]):
            level_sums[kept, part] += level_sums[gone, part]
        for level in range(len(level_sums)):
            scratch.likeness[kept, level] = scratch.likeness[level, kept] = np.nan
            groups[level] = second - 1 if groups[level] == first else groups[level] - (groups[level] > first)
        count, floats = count - 1, floats and first > 0
        for place in range(first, count):
            alive[place] = alive[place + 1]
    if count < 2:
        return 0.0, 0.0, 0.0, math.inf
    statistic, freedom, log_p = _test(level_sums, alive[:count], rules.by_classes, scratch.sums)
    if kind.is_ordered:
        return statistic, freedom, log_p, log_p + log_ordered_groupings(kind.levels, count, kind.one_floats)
    return statistic, freedom, log_p, log_p + log_free_groupings(kind.levels, count, scratch.sums)


class NodeRows(NamedTuple):
    """A node's rows."""

    rows: Ints
    y: Floats  # the class, or the residual
    weight: Floats  # adds up to the number of observations that the rows are worth
    frequency: Floats


@kernel
def sum_levels(codes: np.ndarray, sample: NodeRows, by_classes: bool, level_sums: Floats, present: Ints) -> int:
    """Tally the bins that occur, at the head of `level_sums`; `present` gets their codes. Returns how many."""
    for code in range(len(level_sums)):
        for part in range(level_sums.shape[1]):
            level_sums[code, part] = 0.0
    for position in range(len(sample.rows)):
        totals, y, weight = level_sums[codes[sample.rows[position]]], sample.y[position], sample.weight[position]
        if by_classes:
            totals[int(y)] += weight
        else:
            totals[0] += weight * y
            totals[1] += weight * y * y
        totals[WEIGHT] += weight
        totals[ROWS] += sample.frequency[position]
    count = 0
    for code in range(len(level_sums)):
        if level_sums[code, ROWS] > 0:
            for part in range(level_sums.shape[1]):
                level_sums[count, part] = level_sums[code, part]
            present[count] = code
            count += 1
    return count


@kernel
def score_columns(bins: Bins, sample: NodeRows, rules: MergeRules, scratch: MergeScratch, log_adjusted: Floats) -> None:
    """Each column's adjusted log p-value; NaN for one with more levels in the node than can be merged."""
    for column in range(len(log_adjusted)):
        level_sums = scratch.level_sums[: bins.counts[column]]
        count = sum_levels(bins.codes[column], sample, rules.by_classes, level_sums, scratch.codes)
        kind = ColumnKind(bins.level_counts[column] == 0, scratch.codes[0] == MISSING_BIN, count)
        if count > len(scratch.alive):
            log_adjusted[column] = np.nan
        else:
            log_adjusted[column] = merge_levels(level_sums[:count], kind, rules, scratch, scratch.groups)[3]
