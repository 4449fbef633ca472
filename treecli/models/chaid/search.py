"""The most significant split of a node."""

import math
from typing import NamedTuple

import numpy as np

from treecli.config.families.chaid import Chaid
from treecli.data.binning import MISSING_BIN, Bins, bins_of
from treecli.data.dataset import Dataset
from treecli.models.chaid.merging import WEIGHT, Kind, Rules, Sample, Scratch, merge_levels, score_columns, tally_levels
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.scaling import unit_of

MOST_LEVELS = 101  # merging takes the cube of this; it covers the most bins of a number and its missing values
SAME_LOG_P = 1e-9


class Grouping(NamedTuple):
    column: int
    codes: Ints  # the bins that occur in the node, rising
    groups: Ints  # each one's branch
    statistic: float
    freedom: float
    log_p: float
    log_adjusted: float


def _pooled(tallies: Floats, by_classes: bool) -> tuple[Floats, Ints]:
    """Very many levels as MOST_LEVELS pools of like ones, and each level's pool."""
    shares = tallies[:, :WEIGHT] / tallies[:, WEIGHT, None]
    order = np.lexsort((shares.max(axis=1), shares.argmax(axis=1)) if by_classes else (shares[:, 0],))
    pools = np.empty(len(order), dtype=np.int64)
    pools[order] = np.arange(len(order)) * MOST_LEVELS // len(order)
    pooled = np.zeros((MOST_LEVELS, tallies.shape[1]))
    np.add.at(pooled, pools, tallies)
    return pooled, pools


class Searcher:
    """Holds the bins and scratch space for one tree."""

    def __init__(self, data: Dataset, parameters: Chaid) -> None:
        self.data, self.parameters = data, parameters
        self.bins: Bins = bins_of(data, parameters.max_bins)
        self.by_classes = bool(data.schema.class_count)
        self.rules = Rules(self.by_classes, math.log(parameters.alpha_merge), float(parameters.min_leaf))
        width, most_bins = max(data.schema.class_count, 2) + 2, self.bins.counts.max()
        self.scratch = Scratch(
            alive=np.empty(MOST_LEVELS, dtype=np.int64),
            pair=np.empty(2, dtype=np.int64),
            likeness=np.empty((MOST_LEVELS, MOST_LEVELS)),
            sums=np.empty(max(width, MOST_LEVELS)),
            tallies=np.empty((most_bins, width)),
            codes=np.empty(most_bins, dtype=np.int64),
            groups=np.empty(MOST_LEVELS, dtype=np.int64),
        )

    def _sample(self, rows: Ints) -> Sample:
        y, weight = self.data.y[rows], self.data.weight[rows]
        if not self.by_classes:
            y = y / unit_of(y)
            y = y - y.mean()
        if self.parameters.frequency_weights:
            return Sample(rows, y, weight, weight)
        weight = weight / weight.max()
        return Sample(rows, y, weight * (weight.sum() / (weight * weight).sum()), np.ones(len(rows)))  # Kish's size

    def _group(self, column: int, sample: Sample) -> Grouping:
        bins = self.bins
        codes, tallies = np.empty(bins.counts[column], dtype=np.int64), self.scratch.tallies[: bins.counts[column]]
        count = tally_levels(bins.codes[column], sample, self.by_classes, tallies, codes)
        tallies, pools = (tallies[:count], None) if count <= MOST_LEVELS else _pooled(tallies[:count], self.by_classes)
        kind = Kind(not bins.level_counts[column], bool(codes[0] == MISSING_BIN), count)
        groups = np.empty(len(tallies), dtype=np.int64)
        test = merge_levels(tallies, kind, self.rules, self.scratch, groups)
        return Grouping(column, codes[:count], groups if pools is None else groups[pools], *test)

    def best_grouping(self, rows: Ints) -> Grouping | None:
        """That with the least adjusted p-value, if it is significant; ties keep the earliest column."""
        sample = self._sample(rows)
        if sample.frequency.sum() < self.parameters.min_split or sample.y.min() == sample.y.max():
            return None
        log_adjusted = np.empty(len(self.data.x))
        score_columns(self.bins, sample, self.rules, self.scratch, log_adjusted)
        for column in np.flatnonzero(np.isnan(log_adjusted)).tolist():
            log_adjusted[column] = self._group(column, sample).log_adjusted
        least = log_adjusted.min()
        if least == np.inf or min(least, 0) > math.log(self.parameters.alpha_split):
            return None
        return self._group(int(np.argmax(log_adjusted <= least + SAME_LOG_P * max(abs(least), 1))), sample)
