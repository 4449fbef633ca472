"""Laying binned columns out for the boosting kernel, with many-level categories as ordered target statistics."""

from typing import NamedTuple

import numpy as np

from treecli.config.families.gbm import Gbm
from treecli.data.binning import MISSING_BIN, Bins, bin_columns
from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.families.base import monotone_directions
from treecli.families.gbm.objective import Objective
from treecli.families.gbm.state import COLUMN, NONE, BinnedTable
from treecli.features.target_encoding import ordered_effects
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.jit import kernel
from treecli.runtime.jit.simd import CACHE_LINE, aligned_zeros
from treecli.runtime.parallel import run_blocks
from treecli.runtime.random import generator
from treecli.trees.ensemble import Ranks

STATISTIC_BINS = 63


class Statistic(NamedTuple):
    codes: np.ndarray  # [row]
    bins: int
    ranks: Ranks  # [level]: its bin when scoring
    neutral: int  # the bin of no effect


def _bin_of(effects: Floats, bins: Bins) -> Ints:
    middles = (bins.highest[0, 1 : bins.counts[0] - 1] + bins.lowest[0, 2 : bins.counts[0]]) / 2
    return np.searchsorted(middles, effects, side="right") + 1


def target_statistic(
    codes: np.ndarray, level_count: int, gradients: Floats, hessians: Floats, order: Ints
) -> Statistic:
    """The training rows' bins by their ordered effects, and each level's bin for rows to be scored."""
    levels, hessians = codes.astype(np.int64), np.maximum(hessians, 1e-100)
    gradients = gradients - hessians * (gradients.sum() / hessians.sum())
    effects, by_level = ordered_effects(levels, level_count + 1, gradients, hessians, order)
    effects[levels == MISSING_BIN] = np.nan
    bins = bin_columns(effects[None], np.zeros(1, dtype=np.int64), STATISTIC_BINS)
    ranks = _bin_of(by_level[1:], bins).astype(np.int16)
    return Statistic(bins.codes[0], int(bins.counts[0]), ranks, int(_bin_of(np.zeros(1), bins)[0]))


SPARSE_SHARE = 0.8  # of rows in a column's commonest bin
LEAST_CELLS_SAVED = 12  # in each row, to pay for a loop of unpredictable length
SAMPLE_ROWS = 2000
LAYOUT_BLOCK = 1 << 14


@kernel
def _lay_out_rows(table: BinnedTable, start: int, stop: int, fill: Ints, counting: bool) -> None:
    """The first pass copies dense codes and counts each row's sparse cells in `fill`; the second lists them."""
    for first in range(start, stop, 512):
        rows = range(np.uint64(first), np.uint64(min(first + 512, stop)))
        for index in range(len(table.columns)):
            column, codes = table.columns[index], table.by_column[index]
            place, common = np.uint64(column["place"]), column["common"]
            if column["place"] != NONE:
                for row in rows if counting else range(np.uint64(0)):
                    table.by_row[row, place] = codes[row]
                continue
            for row in rows:
                if codes[row] != common:
                    if not counting:
                        table.sparse_cells[fill[row]] = column["start"] + codes[row]
                    fill[row] += 1


def _choose_sparse(columns: np.ndarray, by_column: np.ndarray) -> None:
    """Columns that mostly hold one value are summed without it, if there are enough to be worth it."""
    sample = by_column[:, :: by_column.shape[1] // SAMPLE_ROWS + 1]
    frequencies = [np.bincount(codes) for codes in sample]
    shares = np.array([counts.max() for counts in frequencies]) / sample.shape[1]
    is_sparse = (shares >= SPARSE_SHARE) & (columns["output"] == NONE)
    is_sparse &= shares[is_sparse].sum() >= LEAST_CELLS_SAVED
    columns["common"] = [counts.argmax() for counts in frequencies]
    columns["place"] = np.where(is_sparse, NONE, np.cumsum(~is_sparse) - 1)


def _row_width(dense: int) -> int:
    """Whole quads; and where it wastes little, a power of two, so that no row straddles two cache lines."""
    power = max(1 << (dense - 1).bit_length(), 4)
    return power if power <= min(1.7 * dense, CACHE_LINE) else max(-(-dense // 4), 1) * 4


def _lay_out(columns: np.ndarray, by_column: np.ndarray, thresholds: Floats) -> BinnedTable:
    rows = by_column.shape[1]
    columns["start"] = np.cumsum(columns["bins"]) - columns["bins"]
    _choose_sparse(columns, by_column)
    dense = int(np.count_nonzero(columns["place"] != NONE))
    by_row, fill = aligned_zeros((rows, _row_width(dense)), by_column.dtype.type), np.zeros(rows, dtype=np.int64)
    no_sparse = np.empty(0, np.int64), np.empty(0, np.uint32)
    table = BinnedTable(columns, by_column, by_row, by_row.view(np.uint32), *no_sparse, thresholds)
    run_blocks(lambda start, stop: _lay_out_rows(table, start, stop, fill, True), rows, LAYOUT_BLOCK)
    if dense < len(columns):
        starts = np.concatenate([[0], np.cumsum(fill)])
        table, fill = table._replace(sparse_starts=starts, sparse_cells=np.empty(starts[-1], np.uint32)), starts.copy()
        run_blocks(lambda start, stop: _lay_out_rows(table, start, stop, fill, False), rows, LAYOUT_BLOCK)
    return table


def _plain_thresholds(bins: Bins, feature: int) -> Floats:
    count = bins.counts[feature]
    return np.full(count, 0.5) if bins.level_counts[feature] else np.append(bins.cuts[feature, 1:count], np.inf)


def build_table(data: Dataset, objective: Objective, parameters: Gbm, seed: int) -> tuple[BinnedTable, Ranks]:
    """The table, and the ranks of its target statistics, with which its trees' `level_ranks` begin."""
    assert parameters.max_bins and parameters.max_levels
    bins = bin_columns(data.x, data.schema.level_counts, parameters.max_bins)
    has_statistic = bins.level_counts > parameters.max_levels
    features = np.repeat(np.arange(len(data.x)), np.where(has_statistic, len(objective.base), 1))
    columns = np.zeros(len(features), dtype=COLUMN)
    columns["feature"], columns["bins"] = features, bins.counts[features]
    columns["unordered"] = (bins.level_counts > 0)[features] & ~has_statistic[features]
    columns["ranks"] = columns["output"] = columns["neutral"] = NONE
    thresholds = [_plain_thresholds(bins, feature) for feature in features.tolist()]
    ranks = [np.empty(0, dtype=np.int16)]
    if not has_statistic.any():
        return _lay_out(columns, bins.codes, np.concatenate(thresholds)), ranks[0]

    objective.refresh(rows := objective.rows(data), len(data))
    order, codes = generator(seed, "statistics").permutation(len(data)), [bins.codes[feature] for feature in features]
    for index in np.flatnonzero(has_statistic[features]):
        column = columns[index]
        output = index - np.searchsorted(features, column["feature"])
        found = target_statistic(codes[index], column["bins"] - 1, rows.gradients[output], rows.hessians[output], order)
        column["output"], column["ranks"] = output, sum(map(len, ranks))
        column["bins"], column["neutral"] = found.bins, found.neutral
        codes[index], thresholds[index] = found.codes, np.arange(0.5, found.bins, dtype=np.float64)
        ranks.append(found.ranks)
    by_column = np.array(codes, dtype=np.min_scalar_type(columns["bins"].max() - 1))
    return _lay_out(columns, by_column, np.concatenate(thresholds)), np.concatenate(ranks)


def constrain(table: BinnedTable, schema: Schema, parameters: Gbm) -> BinnedTable:
    """The table with the parameters' monotone and interaction constraints."""
    columns = table.columns.copy()
    columns["monotone"] = monotone_directions(parameters.monotone, schema)[columns["feature"]]
    groups = [schema.names] if parameters.interactions is None else parameters.interactions or ()
    for number, names in enumerate(groups):
        features = range(len(names)) if parameters.interactions is None else [schema.find(name) for name in names]
        columns["groups"][np.isin(columns["feature"], features)] |= np.uint64(1 << number)
    return table._replace(columns=columns)
