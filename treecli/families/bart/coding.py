"""Columns as bytes, and the way back from bytes to thresholds and levels.

Numbers fall into bins. A category's levels each have a code, and rules name subsets of them. With more levels than
a word has bits a random walk would never find the good subsets, so such levels are ordered by their mean target and
binned like numbers. A training row is then placed by the other folds' means: its own target must not vouch for it.
"""

from typing import NamedTuple

import numpy as np

from treecli.data.binning import (
    MISSING_BIN,
    bin_values,
    level_bins,
    quantile_cuts,
    search_table,
)
from treecli.data.dataset import Dataset
from treecli.data.splits import Split, inner_splits
from treecli.families.bart.rules import WIDTH, RuleColumns, word_count
from treecli.features.target_encoding import level_effects
from treecli.runtime.arrays import Bools, Bytes, Floats, Ints, starts_of
from treecli.runtime.jit.simd import aligned_zeros
from treecli.runtime.parallel import checkpoint, run_parallel
from treecli.runtime.random import derive_seed
from treecli.runtime.records import stored

MOST_SUBSET_LEVELS = WIDTH - 1
EVENLY_SPACED_SHARE = 2 / 3
ORDERING_FOLDS = 10


@stored("bart_coding", "cuts cut_starts level_codes level_starts missing_codes by_subset")
class Coding(NamedTuple):
    """How each column's values become codes."""

    cuts: Floats  # for each numeric column, the least value of each code from 1 up
    cut_starts: Ints  # [column + 1]
    level_codes: Bytes  # for each category, its levels' codes
    level_starts: Ints  # [column + 1]
    missing_codes: Bytes  # [column]: 0, unless missing values are to go with other values
    by_subset: Bools  # [column]


class _Coded(NamedTuple):
    codes: Bytes  # [training row]
    cuts: Floats
    level_codes: Bytes
    missing_code: int
    by_subset: bool = False


def _choose_cuts(values: Floats, max_bins: int) -> Floats:
    """Evenly spaced cuts follow a long tail and bridge gaps; cuts by count resolve the crowded stretches."""
    ordered = np.sort(values)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    if np.count_nonzero(ordered[1:] != ordered[:-1]) < max_bins:
        return quantile_cuts(ordered, max_bins)
    finite, spaced = ordered[np.isfinite(ordered)], int(max_bins * EVENLY_SPACED_SHARE)
    shares = np.arange(1, spaced + 1) / (spaced + 1)
    even = finite[:1] * (1 - shares) + finite[-1:] * shares if len(finite) else finite
    return np.union1d(quantile_cuts(ordered, max_bins - spaced), even)


def _bin(values: Floats, cuts: Floats) -> Bytes:
    return bin_values(values, search_table(cuts), np.uint8)


def _code_numbers(values: Floats, max_bins: int) -> _Coded:
    """If no value is missing, one that is missing later counts as the median."""
    cuts = _choose_cuts(values, max_bins)
    codes = _bin(values, cuts)
    missing_code = int(np.searchsorted(np.cumsum(np.bincount(codes)), len(codes) / 2)) if codes.all() else MISSING_BIN
    return _Coded(codes, cuts, np.empty(0, dtype=np.uint8), missing_code)


def _code_by_effect(level: Ints, data: Dataset, count: int, folds: list[Split], max_bins: int) -> _Coded:
    weight = data.weight / data.weight.mean()
    centred = data.y - np.average(data.y, weights=weight)
    centred /= np.abs(centred).max() or 1.0
    gradients, placed = -weight * centred, np.zeros(len(level))
    for train, test in folds:
        checkpoint()
        placed[test] = level_effects(level[train], count, gradients[train], weight[train])[level[test]]
    cuts = _choose_cuts(placed, max_bins)
    codes = _bin(level_effects(level, count, gradients, weight), cuts)
    return _Coded(_bin(placed, cuts), np.empty(0), codes[1:], int(codes[0]))


def _code_column(data: Dataset, column: int, max_bins: int, seed: int) -> _Coded:
    levels = len(data.schema.columns[column].levels)
    if not levels:
        return _code_numbers(data.x[column], max_bins)
    level = level_bins(data.x[column])
    seen = np.bincount(level, minlength=levels + 1)[1:] > 0
    if seen.sum() <= MOST_SUBSET_LEVELS:
        codes = np.append(MISSING_BIN, np.cumsum(seen) * seen).astype(np.uint8)
        return _Coded(codes[level], np.empty(0), codes[1:], MISSING_BIN, by_subset=True)
    folds = inner_splits(data, ORDERING_FOLDS, derive_seed(seed, "levels"))
    return _code_by_effect(level, data, levels + 1, folds, max_bins)


def learn_coding(data: Dataset, max_bins: int, seed: int) -> tuple[Coding, RuleColumns, list[Bytes]]:
    """The coding, the rules that it allows, and each column's codes for the training rows."""
    coded = run_parallel(lambda column: _code_column(data, column, max_bins, seed), range(len(data.x)))
    coding = Coding(
        cuts=np.concatenate([each.cuts for each in coded]),
        cut_starts=starts_of([len(each.cuts) for each in coded]),
        level_codes=np.concatenate([each.level_codes for each in coded]),
        level_starts=starts_of([len(each.level_codes) for each in coded]),
        missing_codes=np.array([each.missing_code for each in coded], dtype=np.uint8),
        by_subset=np.array([each.by_subset for each in coded]),
    )
    least, top = np.array([(each.codes.min(), each.codes.max()) for each in coded], dtype=np.int64).T.copy()
    columns = RuleColumns(np.flatnonzero(least < top), top, least == MISSING_BIN, coding.by_subset)
    return coding, columns, [each.codes for each in coded]


def encode(coding: Coding, x: Floats) -> Bytes:
    """[column, row]: the codes of `x`, padded to whole words."""
    codes = aligned_zeros((len(x), word_count(x.shape[1]) * WIDTH), np.uint8)
    for column, values in enumerate(x):
        missing_code, target = coding.missing_codes[column], codes[column, : len(values)]
        level_codes = coding.level_codes[coding.level_starts[column] : coding.level_starts[column + 1]]
        if len(level_codes):
            target[:] = np.append(missing_code, level_codes)[level_bins(values)]
        else:
            target[:] = _bin(values, coding.cuts[coding.cut_starts[column] : coding.cut_starts[column + 1]])
            target[target == MISSING_BIN] = missing_code
    return codes
