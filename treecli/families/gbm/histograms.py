"""Gradients in fixed point, and their sums by bin: where boosting spends most of its time."""

import numpy as np

from treecli.families.gbm.losses import GRADIENT_SIZE, GRADIENT_SQUARES, HESSIAN_SIZE, LARGEST_GRADIENT, LARGEST_HESSIAN
from treecli.families.gbm.state import (
    NONE,
    SAMPLE_START,
    SAMPLE_STOP,
    UNSAMPLED_START,
    UNSAMPLED_STOP,
    BinnedTable,
    FixedPoint,
    Record,
    SharedState,
    ThreadState,
    TreeSettings,
)
from treecli.runtime.arrays import Floats, Index, Ints
from treecli.runtime.jit import helper, inline, outlined
from treecli.runtime.jit.intrinsics import prefetch
from treecli.runtime.jit.simd import add_pair
from treecli.runtime.jit.team import Team, barrier
from treecli.runtime.random import as_uniform, bits_at

SMALLEST_SCALE = 1e-280
ROWS_FOR_FEW_BITS = 20_000  # from here on, rounding to about four digits averages out
COARSE_UNITS = 2  # a value under this many units is as good as lost
MOST_COARSE_SHARE = 0.1

Figures = tuple[float, float, float, float, float]


@helper
def total_figures(block_sums: Floats, first: int) -> Figures:
    """One output's figures over all blocks, added in a fixed order."""
    largest_gradient = largest_hessian = gradient_size = hessian_size = squares = 0.0
    for block in range(len(block_sums)):
        figures = block_sums[block, first:]
        largest_gradient = max(largest_gradient, figures[LARGEST_GRADIENT])
        largest_hessian = max(largest_hessian, figures[LARGEST_HESSIAN])
        gradient_size += figures[GRADIENT_SIZE]
        hessian_size += figures[HESSIAN_SIZE]
        squares += figures[GRADIENT_SQUARES]
    return largest_gradient, largest_hessian, gradient_size, hessian_size, squares


@inline
def _bit_length(count: int) -> int:
    bits = 0
    while count >> bits:
        bits += 1
    return bits


@inline
def _unit(size: float, bits: int) -> float:
    return max(size, SMALLEST_SCALE) / ((1 << bits) - 1)


@helper
def choose_scale(settings: TreeSettings, figures: Figures, rows: int, packed: bool) -> FixedPoint:
    """Two words a row are exact for all purposes. One word is a third faster:

        | gradient | hessian | count |      each field with room for `packed_rows` rows' sum

    With unit hessians the hessian is the count, and with `min_leaf` 1 no count is needed.
    """
    is_counted = settings.min_leaf > 1 and not settings.unit_hessians
    count_bits = _bit_length(rows) if is_counted else 0
    if not packed:
        hessian = 1.0 if settings.unit_hessians else _unit(figures[HESSIAN_SIZE], 61 - count_bits)
        return FixedPoint(_unit(figures[GRADIENT_SIZE], 61), hessian, count_bits, 0, 0, 0)
    room = min(_bit_length(rows), 14 if settings.unit_hessians else 12)
    packed_count_bits = room if is_counted else 0
    value_bits = 63 - 2 * room - packed_count_bits
    hessian_bits = 0 if settings.unit_hessians else value_bits // 2
    gradient_bits = min(value_bits - hessian_bits, 62 - _bit_length(rows))
    hessian = 1.0 if settings.unit_hessians else _unit(figures[LARGEST_HESSIAN], hessian_bits)
    gradient = _unit(figures[LARGEST_GRADIENT], gradient_bits)
    low_bits = room + hessian_bits + packed_count_bits
    return FixedPoint(gradient, hessian, count_bits, (1 << room) - 4, packed_count_bits, low_bits)


@inline
def unpack(word: int, scale: FixedPoint) -> tuple[int, int]:
    """A packed word, or a sum of them, as a gradient and a hessian and count."""
    hessian_count = word & ((1 << scale.packed_hessian_bits) - 1)
    count = hessian_count & ((1 << scale.packed_count_bits) - 1)
    return word >> scale.packed_hessian_bits, ((hessian_count >> scale.packed_count_bits) << scale.count_bits) + count


@inline
def row_sums(words: Ints, row: Index, scale: FixedPoint) -> tuple[int, int]:
    if scale.packed_rows:
        return unpack(words[row], scale)
    first = np.uint64(2) * np.uint64(row)
    return words[first], words[first + np.uint64(1)]


@outlined
def _quantise(gradients: Floats, hessians: Floats, scale: FixedPoint, words: Ints) -> tuple[int, int, int]:
    """Fill a block's words. Returns their sums, and how many rows the format does no justice to."""
    per_gradient, per_hessian, counted = 1 / scale.gradient, 1 / scale.hessian, int(scale.count_bits > 0)
    total_gradient = total_hessian = coarse = 0
    for row in range(len(gradients)):
        exact_gradient, exact_hessian = gradients[row] * per_gradient, hessians[row] * per_hessian
        gradient, hessian = int(np.rint(exact_gradient)), max(int(np.rint(exact_hessian)), 1)
        hessian_count = (hessian << scale.count_bits) + counted
        if scale.packed_rows:
            words[row] = (gradient << scale.packed_hessian_bits) + (hessian << scale.packed_count_bits) + counted
        else:
            words[2 * row], words[2 * row + 1] = gradient, hessian_count
        total_gradient += gradient
        total_hessian += hessian_count
        coarse += ((exact_gradient != 0) & (abs(exact_gradient) < COARSE_UNITS)) | (exact_hessian < 0.5)
    return total_gradient, total_hessian, coarse


@outlined
def list_rows(
    shared: SharedState, spare: np.ndarray, settings: TreeSettings, team: Team, rows: int, key: np.uint64
) -> None:
    """List this member's rows as the root's: first the sample, then the others."""
    stride = team.size * settings.block
    first = np.uint64(team.member * ((rows + stride - 1) // stride) * settings.block)
    listed, unsampled, lists = first, np.uint64(0), shared.lists
    for start in range(team.member * settings.block, rows, stride):
        size = np.uint64(min(settings.block, rows - start))
        if settings.subsample == 1:
            for step in range(size):
                lists[listed + step] = np.uint64(start) + step
            listed += size
            continue
        for row in range(start, start + np.int64(size)):
            is_drawn = np.uint64(as_uniform(bits_at(key, row)) < settings.subsample)
            lists[listed] = spare[unsampled] = row
            listed += is_drawn
            unsampled += np.uint64(1) - is_drawn
    for skipped in range(unsampled):
        lists[listed + skipped] = spare[skipped]
    root = shared.stretches[team.member, 0]
    root[SAMPLE_START], root[SAMPLE_STOP], root[UNSAMPLED_START], root[UNSAMPLED_STOP] = (
        first,
        listed,
        listed,
        listed + unsampled,
    )


@helper
def _encode(
    gradients: Floats, hessians: Floats, scale: FixedPoint, shared: SharedState, block: int, team: Team
) -> tuple[int, int, int]:
    """Quantise this member's rows. Returns the whole sample's sums, and the number of coarse rows."""
    gradient = hessian_count = coarse = 0
    for start in range(team.member * block, len(gradients), team.size * block):
        words = shared.words[start if scale.packed_rows else 2 * start :]
        sums = _quantise(gradients[start : start + block], hessians[start : start + block], scale, words)
        gradient, hessian_count, coarse = gradient + sums[0], hessian_count + sums[1], coarse + sums[2]
    root = shared.stretches[team.member, 0]
    for position in range(root[UNSAMPLED_START], root[UNSAMPLED_STOP]):
        skipped = row_sums(shared.words, shared.lists[position], scale)
        gradient, hessian_count = gradient - skipped[0], hessian_count - skipped[1]
    report = shared.reports[team.member]
    report[0], report[1], report[2] = gradient, hessian_count, coarse
    barrier(team)
    gradient = hessian_count = coarse = 0
    for member in range(team.size):
        report = shared.reports[member]
        gradient, hessian_count, coarse = gradient + report[0], hessian_count + report[1], coarse + report[2]
    return gradient, hessian_count, coarse


@helper
def encode_rows(
    gradients: Floats, hessians: Floats, figures: Figures, settings: TreeSettings, shared: SharedState, team: Team
) -> tuple[FixedPoint, tuple[int, int]]:
    """Fill the listed rows' words. Returns their scale, and the sample's gradient, and hessian and count.

    Packing is tried first, and given up where a few huge values would round the others away.
    """
    rows = len(gradients)
    packed = settings.unit_hessians or rows >= ROWS_FOR_FEW_BITS
    while True:
        scale = choose_scale(settings, figures, rows, packed)
        gradient, hessian_count, coarse = _encode(gradients, hessians, scale, shared, settings.block, team)
        if not packed or coarse <= (0.01 if settings.unit_hessians else MOST_COARSE_SHARE) * rows:
            return scale, (gradient, hessian_count)
        packed = False
        barrier(team)  # everyone has read the reports


TILE = 32  # columns at a time, so that their cells stay in the first-level cache
AHEAD = np.uint64(40)  # rows to prefetch
WIDE_BLOCK = 4096
ROWS_TO_PACK = 600
PACKED_STRIDE = np.uint64(256 + 8)  # a cache line extra, or columns with few bins would compete for the same sets
PACKED_CELLS = 2 * TILE * int(PACKED_STRIDE)
ROWS_TO_SHARE = 4096  # for each member; a smaller node is shared out by columns
ONE, TWO, FOUR, BYTE, BYTE_MASK = map(np.uint64, (1, 2, 4, 8, 255))


@inline
def _fetch_ahead(by_row: np.ndarray, places: tuple[Index, Index], row: Index, words: Ints, width: Index) -> None:
    for place in places:  # a tile may straddle two cache lines
        prefetch(by_row, row * np.uint64(by_row.shape[1]) + place)
    prefetch(words, row * width)


@outlined
def _add_packed(quads: np.ndarray, tile: np.ndarray, rows: np.ndarray, words: Ints, packed: Ints) -> None:
    """Every place that the tile spans, wanted or not. With nothing to look up, this runs at a store a cycle."""
    first, last, final_row = tile[0]["place"] // FOUR, tile[-1]["place"] // FOUR, np.uint64(len(rows) - 1)
    for at in range(final_row + ONE):
        _fetch_ahead(quads, (first, last), rows[min(at + AHEAD, final_row)], words, ONE)
        row, word = rows[at], words[rows[at]]
        for quad in range(last + ONE - first):
            codes = np.uint64(quads[row, first + quad])
            for byte in range(FOUR):
                packed[(FOUR * quad + byte) * PACKED_STRIDE + ((codes >> (BYTE * byte)) & BYTE_MASK)] += word


@outlined
def _widen(packed: Ints, tile: np.ndarray, scale: FixedPoint, cells: Ints) -> None:
    for column in tile:
        source = packed[(column["place"] - tile[0]["place"] // FOUR * FOUR) * PACKED_STRIDE :]
        target = cells[2 * column["start"] : 2 * column["stop"]]
        for cell in range(len(target) // 2):
            gradient, hessian_count = unpack(source[cell], scale)
            target[2 * cell] += gradient
            target[2 * cell + 1] += hessian_count
    for cell in range(_places(tile) * PACKED_STRIDE):
        packed[cell] = 0


@outlined
def _add_wide(
    by_row: np.ndarray, tile: np.ndarray, rows: np.ndarray, words: Ints, scale: FixedPoint, cells: Ints
) -> None:
    """Two rows at a time, so that a column is looked up once for both; a last odd row is paired with nothing."""
    width, places = ONE if scale.packed_rows else TWO, (tile[0]["place"], tile[-1]["place"])
    final_row = np.uint64(len(rows) - 1)
    for at in range(np.uint64(0), np.uint64(len(rows)), TWO):
        for ahead in (at + AHEAD, at + AHEAD + ONE):
            _fetch_ahead(by_row, places, rows[min(ahead, final_row)], words, width)
        a, b = rows[at], rows[min(at + ONE, final_row)]
        codes = by_row[a], by_row[b]
        addends = row_sums(words, a, scale), row_sums(words, b, scale) if a != b else (0, 0)
        for position in range(len(tile)):
            place, first = tile[position]["place"], TWO * tile[position]["start"]
            bins = codes[0][place], codes[1][place]
            add_pair(cells, first + TWO * bins[0], addends[0][0], addends[0][1])
            add_pair(cells, first + TWO * bins[1], addends[1][0], addends[1][1])


@inline
def _places(tile: np.ndarray) -> np.uint64:
    return FOUR * (tile[-1]["place"] // FOUR + ONE - tile[0]["place"] // FOUR)


@inline
def _is_worth_packing(by_row: np.ndarray, tile: np.ndarray, rows: int) -> bool:
    return by_row.itemsize == 1 and rows >= ROWS_TO_PACK and 2 * int(np.int64(_places(tile))) <= 3 * len(tile)


@outlined
def _add_sparse(table: BinnedTable, rows: np.ndarray, words: Ints, scale: FixedPoint, cells: Ints) -> None:
    for row in rows:
        gradient, hessian_count = row_sums(words, row, scale)
        for entry in range(np.uint64(table.sparse_starts[row]), np.uint64(table.sparse_starts[row + ONE])):
            add_pair(cells, TWO * table.sparse_cells[entry], gradient, hessian_count)


@helper
def _add_rows(
    table: BinnedTable, dense: np.ndarray, rows: np.ndarray, words: Ints, scale: FixedPoint, packed: Ints, cells: Ints
) -> None:
    block = scale.packed_rows or WIDE_BLOCK
    for start in range(0, len(rows), block):
        some = rows[start : start + block]
        for first in range(0, len(dense), TILE):
            tile = dense[first : first + TILE]
            if scale.packed_rows and _is_worth_packing(table.by_row, tile, len(some)):
                _add_packed(table.quads, tile, some, words, packed)
                _widen(packed, tile, scale, cells)
            else:
                _add_wide(table.by_row, tile, some, words, scale, cells)
    if len(table.sparse_starts):
        _add_sparse(table, rows, words, scale, cells)


@inline
def _cumulate(column: Record, node: Record, cells: Ints) -> None:
    """Turn a column's cells into running sums. A sparse column's common bin gets what the others leave."""
    own = cells[2 * column["start"] : 2 * (column["start"] + column["bins"])]
    gradient = hessian_count = 0
    for cell in range(len(own) // 2):
        gradient += own[2 * cell]
        hessian_count += own[2 * cell + 1]
        own[2 * cell], own[2 * cell + 1] = gradient, hessian_count
    if column["place"] == NONE:
        for cell in range(np.uint64(column["common"]), np.uint64(column["bins"])):
            add_pair(own, TWO * cell, node["gradient"] - gradient, node["hessian_count"] - hessian_count)


@outlined
def _add_times(factor: int, source: Ints, target: Ints) -> None:
    for index in range(len(target)):
        target[index] += source[index] if factor > 0 else -source[index]


@inline
def own_columns(count: int, team: Team) -> tuple[int, int]:
    """Which of the tree's columns this member finishes and scans."""
    return count * team.member // team.size, count * (team.member + 1) // team.size


@inline
def _span(table: BinnedTable, columns: Ints) -> slice:
    if len(columns) == 0:
        return slice(0, 0)
    last = table.columns[columns[-1]]
    return slice(2 * table.columns[columns[0]]["start"], 2 * (last["start"] + last["bins"]))


@inline
def sample_size(shared: SharedState, node: int, team: Team) -> int:
    size = 0
    for member in range(team.size):
        size += shared.stretches[member, node, SAMPLE_STOP] - shared.stretches[member, node, SAMPLE_START]
    return size


@outlined
def fill_histogram(
    table: BinnedTable, scale: FixedPoint, shared: SharedState, local: ThreadState, team: Team, node: int, sibling: int
) -> None:
    """Sum a node's rows; its sibling, which holds the parent's histogram, is left with the difference.

    In a large node each member sums its own rows. In a small one, adding up their partial_sums would cost more than
    the rows, so each sums everyone's rows for its own columns.
    """
    counts, cells = local.counts[0], shared.histograms[local.nodes[node]["histogram"]]
    first, last = own_columns(counts["active"], team)
    own = _span(table, local.active[first:last])
    by_rows = len(table.sparse_starts) > 0 or sample_size(shared, node, team) >= ROWS_TO_SHARE * team.size
    partial_sum = shared.partial_sums[team.member - 1] if by_rows and team.member else cells
    cleared = partial_sum[slice(0, len(partial_sum)) if by_rows else own]
    for index in range(len(cleared)):
        cleared[index] = 0
    dense = local.dense[: counts["dense"]] if by_rows else local.dense[first:last]
    for member in range(team.member, team.member + 1) if by_rows else range(team.size):
        stretch = shared.stretches[member, node]
        rows = shared.lists[stretch[SAMPLE_START] : stretch[SAMPLE_STOP]]
        _add_rows(table, dense, rows, shared.words, scale, local.packed, partial_sum)
    if by_rows:
        barrier(team)
        for member in range(1, team.size):
            _add_times(1, shared.partial_sums[member - 1][own], cells[own])
    for column in local.active[first:last]:
        _cumulate(table.columns[column], local.nodes[node], cells)
    if sibling != NONE:
        _add_times(-1, cells[own], shared.histograms[local.nodes[sibling]["histogram"]][own])
