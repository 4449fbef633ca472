"""Summing gradients by bin: where boosting spends most of its time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from treecli.models.gbm.gradients import row_sums, unpack
from treecli.models.gbm.state import NONE, SAMPLE_START, SAMPLE_STOP, Desk, Record, Scale, Shared, Table
from treecli.runtime.arrays import Index, Ints
from treecli.runtime.intrinsics import INT32, item_pointer, prefetch
from treecli.runtime.kernel import helper, inline, outlined
from treecli.runtime.team import Team, meet

TILE = 32  # columns at a time, so that their cells stay in the first-level cache
AHEAD = np.uint64(40)  # rows to prefetch
WIDE_BLOCK = 4096
ROWS_TO_PACK = 600
PACKED_STRIDE = np.uint64(256 + 8)  # a cache line extra, or columns with few bins would compete for the same sets
PACKED_CELLS = 2 * TILE * int(PACKED_STRIDE)
ROWS_TO_SHARE = 4096  # for each member; a smaller bud is shared out by columns
ONE, TWO, FOUR, BYTE, BYTE_MASK = map(np.uint64, (1, 2, 4, 8, 255))


@intrinsic
def _add_pair(_typing: Any, cells: Any, index: Any, gradient: Any, tally: Any) -> Any:
    """Add to `cells[index]` and the item after it with one vector instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = ir.VectorType(ir.IntType(64), 2)
        address = builder.bitcast(item_pointer(context, builder, signature, arguments), pair.as_pointer())
        addend = builder.insert_element(ir.Constant(pair, None), arguments[2], INT32(0))
        addend = builder.insert_element(addend, arguments[3], INT32(1))
        builder.store(builder.add(builder.load(address, align=8), addend), address, align=8)

    return types.void(cells, index, types.int64, types.int64), generate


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
def _widen(packed: Ints, tile: np.ndarray, scale: Scale, cells: Ints) -> None:
    for column in tile:
        source = packed[(column["place"] - tile[0]["place"] // FOUR * FOUR) * PACKED_STRIDE :]
        target = cells[2 * column["start"] : 2 * column["stop"]]
        for cell in range(len(target) // 2):
            gradient, tally = unpack(source[cell], scale)
            target[2 * cell] += gradient
            target[2 * cell + 1] += tally
    for cell in range(_places(tile) * PACKED_STRIDE):
        packed[cell] = 0


@outlined
def _add_wide(by_row: np.ndarray, tile: np.ndarray, rows: np.ndarray, words: Ints, scale: Scale, cells: Ints) -> None:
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
            _add_pair(cells, first + TWO * bins[0], addends[0][0], addends[0][1])
            _add_pair(cells, first + TWO * bins[1], addends[1][0], addends[1][1])


@inline
def _places(tile: np.ndarray) -> np.uint64:
    return FOUR * (tile[-1]["place"] // FOUR + ONE - tile[0]["place"] // FOUR)


@inline
def _is_worth_packing(by_row: np.ndarray, tile: np.ndarray, rows: int) -> bool:
    return by_row.itemsize == 1 and rows >= ROWS_TO_PACK and 2 * int(np.int64(_places(tile))) <= 3 * len(tile)


@outlined
def _add_sparse(table: Table, rows: np.ndarray, words: Ints, scale: Scale, cells: Ints) -> None:
    for row in rows:
        gradient, tally = row_sums(words, row, scale)
        for entry in range(np.uint64(table.sparse_starts[row]), np.uint64(table.sparse_starts[row + ONE])):
            _add_pair(cells, TWO * table.sparse_cells[entry], gradient, tally)


@helper
def _add_rows(
    table: Table, dense: np.ndarray, rows: np.ndarray, words: Ints, scale: Scale, packed: Ints, cells: Ints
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
def _cumulate(column: Record, bud: Record, cells: Ints) -> None:
    """Turn a column's cells into running sums. A sparse column's common bin gets what the others leave."""
    own = cells[2 * column["start"] : 2 * (column["start"] + column["bins"])]
    gradient = tally = 0
    for cell in range(len(own) // 2):
        gradient += own[2 * cell]
        tally += own[2 * cell + 1]
        own[2 * cell], own[2 * cell + 1] = gradient, tally
    if column["place"] == NONE:
        for cell in range(np.uint64(column["common"]), np.uint64(column["bins"])):
            _add_pair(own, TWO * cell, bud["gradient"] - gradient, bud["tally"] - tally)


@outlined
def _add_times(factor: int, source: Ints, target: Ints) -> None:
    for index in range(len(target)):
        target[index] += source[index] if factor > 0 else -source[index]


@inline
def own_columns(count: int, team: Team) -> tuple[int, int]:
    """Which of the tree's columns this member finishes and scans."""
    return count * team.member // team.size, count * (team.member + 1) // team.size


@inline
def _span(table: Table, columns: Ints) -> slice:
    if len(columns) == 0:
        return slice(0, 0)
    last = table.columns[columns[-1]]
    return slice(2 * table.columns[columns[0]]["start"], 2 * (last["start"] + last["bins"]))


@inline
def sample_size(shared: Shared, bud: int, team: Team) -> int:
    size = 0
    for member in range(team.size):
        size += shared.stretches[member, bud, SAMPLE_STOP] - shared.stretches[member, bud, SAMPLE_START]
    return size


@outlined
def fill_histogram(table: Table, scale: Scale, shared: Shared, desk: Desk, team: Team, bud: int, sibling: int) -> None:
    """Sum a bud's rows; its sibling, which holds the parent's histogram, is left with the difference.

    In a large bud each member sums its own rows. In a small one, adding up their drafts would cost more than
    the rows, so each sums everyone's rows for its own columns.
    """
    counts, cells = desk.counts[0], shared.histograms[desk.buds[bud]["histogram"]]
    first, last = own_columns(counts["active"], team)
    own = _span(table, desk.active[first:last])
    by_rows = len(table.sparse_starts) > 0 or sample_size(shared, bud, team) >= ROWS_TO_SHARE * team.size
    draft = shared.drafts[team.member - 1] if by_rows and team.member else cells
    cleared = draft[slice(0, len(draft)) if by_rows else own]
    for index in range(len(cleared)):
        cleared[index] = 0
    dense = desk.dense[: counts["dense"]] if by_rows else desk.dense[first:last]
    for member in range(team.member, team.member + 1) if by_rows else range(team.size):
        stretch = shared.stretches[member, bud]
        rows = shared.lists[stretch[SAMPLE_START] : stretch[SAMPLE_STOP]]
        _add_rows(table, dense, rows, shared.words, scale, desk.packed, draft)
    if by_rows:
        meet(team)
        for member in range(1, team.size):
            _add_times(1, shared.drafts[member - 1][own], cells[own])
    for column in desk.active[first:last]:
        _cumulate(table.columns[column], desk.buds[bud], cells)
    if sibling != NONE:
        _add_times(-1, cells[own], shared.histograms[desk.buds[sibling]["histogram"]][own])
