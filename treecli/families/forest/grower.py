"""The Python side of growing: it lays out the rows, hands the kernel its memory, and collects the trees."""

import math
import mmap
from typing import NamedTuple

import numpy as np

from treecli.data.binning import bin_columns
from treecli.data.dataset import Dataset
from treecli.families.forest.grow import grow
from treecli.families.forest.state import (
    MOST_CELLS,
    PROGRESS,
    SAMPLE,
    SPARE_CELLS,
    WAITING,
    BinnedRows,
    GrowthScratch,
    LevelOrders,
    SearchScratch,
    TreeBatch,
    TreeBuffers,
    TreeLimits,
)
from treecli.runtime.arrays import Floats, Words, starts_of, unit_of
from treecli.runtime.jit.simd import WIDTH, aligned_zeros
from treecli.runtime.parallel import checkpoint
from treecli.trees.ensemble import NODE, Ensemble, make_ensemble

ROWS_PER_BIN, FEWEST_BINS, MOST_BINS = 32, 1023, 16_383  # by default
SMALL_BYTES = 1 << 17
LEAST_WEIGHT = 1e-60  # relative to the greatest; scores multiply three weights


class Prepared(NamedTuple):
    """A dataset as the grower needs it."""

    table: BinnedRows
    target_unit: float


class Trees(NamedTuple):
    ensemble: Ensemble  # leaves hold means, or the classes' shares
    gains: Floats  # [column]: the decrease of squared error or of weight × Gini impurity, over all the trees


def _prepare(data: Dataset, max_bins: int) -> Prepared:
    level_counts, classes = data.schema.level_counts, data.schema.class_count
    bins = bin_columns(data.x, level_counts, max_bins)
    bins = bins._replace(codes=_by_row(bins.codes))
    unit = 1.0 if classes else unit_of(data.y)
    order = np.argsort(data.y, kind="stable") if classes else np.arange(len(data))
    return Prepared(BinnedRows(bins, data.x, data.y / unit, order, classes, starts_of(level_counts)), unit)


def _by_row(codes: np.ndarray) -> np.ndarray:
    """A copy in Fortran order. A single row or column is doubled, or numba would type it as C order."""
    copy = np.empty(np.maximum(codes.shape, 2), dtype=np.uint16, order="F")
    copy[:] = codes
    return copy


def prepare(data: Dataset, max_bins: int | None) -> Prepared:
    bins = max_bins or min(max(len(data) // ROWS_PER_BIN, FEWEST_BINS), MOST_BINS)
    return data.derived(("weighted trees", bins), lambda: _prepare(data, bins))


def _scratch(table: BinnedRows) -> tuple[GrowthScratch, SearchScratch, LevelOrders]:
    (columns, rows), classes = table.x.shape, table.class_count
    cuts, most_levels = MOST_CELLS + 1, table.bins.level_counts.max()
    work = GrowthScratch(
        samples=np.empty((2, rows + 1), dtype=SAMPLE),
        queue=np.empty(rows + 1, dtype=WAITING),
        progress=np.zeros(1, dtype=PROGRESS),
        random=np.empty(1, dtype=np.uint64),
        pure_slots=np.empty(classes, dtype=np.int64),
    )
    search = SearchScratch(
        codes=np.empty((rows, WIDTH), dtype=np.uint16),
        weights=np.empty(rows),
        counts=np.empty(rows),
        responses=np.empty(rows),
        class_ends=np.empty(classes + 1, dtype=np.int64),
        limits=aligned_zeros((cuts, WIDTH)),
        cells=aligned_zeros((cuts + SPARE_CELLS, WIDTH)),
        sums=aligned_zeros((cuts, WIDTH)),
        left_weights=aligned_zeros((cuts, WIDTH)),
        squares=aligned_zeros((4 * cuts, WIDTH)),
        columns=np.empty(columns, dtype=np.int64),
    )
    levels = LevelOrders(
        ranks=np.empty(table.level_starts[-1], dtype=np.int16),
        slots=np.empty(columns, dtype=np.int64),
        sums=np.empty(most_levels),
        weights=np.empty(most_levels),
        class_scores=np.empty(classes if classes > 2 else 0),
        shuffled=np.empty(rows, dtype=np.int64),
    )
    return work, search, levels


def _reserve(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Room whose pages cost nothing until they are touched, and go back to the system when it is dropped.
    The allocator would keep them, and a forest would take twice its size once its batches were joined."""
    count = math.prod(shape)
    if count * dtype.itemsize <= SMALL_BYTES:
        return np.empty(shape, dtype=dtype)
    return np.frombuffer(mmap.mmap(-1, count * dtype.itemsize, access=mmap.ACCESS_COPY), dtype, count).reshape(shape)


def _trim(room: np.ndarray, used: int) -> np.ndarray:
    kept = room[:used]
    return kept.copy() if kept.nbytes <= SMALL_BYTES else kept


class Grower:
    """Grows trees on one thread."""

    def __init__(self, prepared: Prepared, limits: TreeLimits) -> None:
        table, self.target_unit = prepared
        if table.bins.level_counts.max() > 2:  # every tree writes its own order of the levels there
            table = table._replace(bins=table.bins._replace(codes=_by_row(table.bins.codes)))
        self.table, self.limits, self.scratch = table, limits, _scratch(table)

    def _room(self, counts: np.ndarray) -> TreeBuffers:
        """Enough for the largest trees possible."""
        most = min(self.limits.max_leaves or counts.size, 1 << min(self.limits.max_depth, 32))
        leaves = min(int(np.count_nonzero(counts)), most * len(counts))
        return TreeBuffers(
            nodes=_reserve((2 * leaves,), NODE),
            starts=np.empty(len(counts) + 1, dtype=np.int64),
            values=_reserve((leaves, max(self.table.class_count, 1)), np.dtype(np.float64)),
            ranks=_reserve((len(counts) * self.table.level_starts[-1],), np.dtype(np.int16)),
            gains=np.zeros(len(self.table.x)),
        )

    def grow(self, counts: np.ndarray, weight: Floats, seeds: Words) -> Trees:
        """A tree for each seed, on the rows drawn `counts[tree, row]` times; each needs at least one row.
        Covers and gains are in units of the mean weight."""
        work, grown = self.scratch[0], self._room(counts)
        work.progress[:], work.pure_slots[:] = 0, -1
        relative = np.maximum(weight / weight.max(), LEAST_WEIGHT)
        batch = TreeBatch(counts, relative / relative.mean(), seeds)
        while not grow(self.table, self.limits, batch, self.scratch, grown):
            checkpoint()
        used, unit = work.progress[0], self.target_unit
        nodes, values = _trim(grown.nodes, used["nodes"]), _trim(grown.values, used["values"])
        values *= unit
        ranks = _trim(grown.ranks, used["ranks"])
        ensemble = make_ensemble(nodes, grown.starts, values, ranks, np.zeros(values.shape[1]))
        # Two classes are split as the numbers 0 and 1, whose squared error is half of the Gini impurity.
        with np.errstate(over="ignore"):
            return Trees(
                ensemble,
                grown.gains * unit * unit * (2 if self.table.class_count == 2 and not self.limits.by_entropy else 1),
            )
