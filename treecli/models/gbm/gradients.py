"""Getting rows ready for a tree: gradients in fixed point, and the sample."""

import numpy as np

from treecli.models.gbm.losses import (
    GRADIENT_SIZE,
    GRADIENT_SQUARES,
    HESSIAN_SIZE,
    LARGEST_GRADIENT,
    LARGEST_HESSIAN,
)
from treecli.models.gbm.state import RIDER_START, RIDER_STOP, SAMPLE_START, SAMPLE_STOP, Scale, Settings, Shared
from treecli.runtime.arrays import Floats, Index, Ints
from treecli.runtime.kernel import helper, inline, outlined
from treecli.runtime.random import as_uniform, bits_at
from treecli.runtime.team import Team, meet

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
def choose_scale(settings: Settings, figures: Figures, rows: int, packed: bool) -> Scale:
    """Two words a row are exact for all purposes. One word is a third faster:

        | gradient | hessian | count |      each field with room for `packed_rows` rows' sum

    With unit hessians the hessian is the count, and with `min_leaf` 1 no count is needed.
    """
    is_counted = settings.min_leaf > 1 and not settings.unit_hessians
    count_bits = _bit_length(rows) if is_counted else 0
    if not packed:
        hessian = 1.0 if settings.unit_hessians else _unit(figures[HESSIAN_SIZE], 61 - count_bits)
        return Scale(_unit(figures[GRADIENT_SIZE], 61), hessian, count_bits, 0, 0, 0)
    room = min(_bit_length(rows), 14 if settings.unit_hessians else 12)
    packed_count_bits = room if is_counted else 0
    value_bits = 63 - 2 * room - packed_count_bits
    hessian_bits = 0 if settings.unit_hessians else value_bits // 2
    gradient_bits = min(value_bits - hessian_bits, 62 - _bit_length(rows))
    hessian = 1.0 if settings.unit_hessians else _unit(figures[LARGEST_HESSIAN], hessian_bits)
    gradient = _unit(figures[LARGEST_GRADIENT], gradient_bits)
    tally_bits = room + hessian_bits + packed_count_bits
    return Scale(gradient, hessian, count_bits, (1 << room) - 4, packed_count_bits, tally_bits)


@inline
def unpack(word: int, scale: Scale) -> tuple[int, int]:
    """A packed word, or a sum of them, as a gradient and a tally."""
    tally = word & ((1 << scale.packed_tally_bits) - 1)
    count = tally & ((1 << scale.packed_count_bits) - 1)
    return word >> scale.packed_tally_bits, ((tally >> scale.packed_count_bits) << scale.count_bits) + count


@inline
def row_sums(words: Ints, row: Index, scale: Scale) -> tuple[int, int]:
    if scale.packed_rows:
        return unpack(words[row], scale)
    first = np.uint64(2) * np.uint64(row)
    return words[first], words[first + np.uint64(1)]


@outlined
def _quantise(gradients: Floats, hessians: Floats, scale: Scale, words: Ints) -> tuple[int, int, int]:
    """Fill a block's words. Returns their sums, and how many rows the format does no justice to."""
    per_gradient, per_hessian, counted = 1 / scale.gradient, 1 / scale.hessian, int(scale.count_bits > 0)
    total_gradient = total_tally = coarse = 0
    for row in range(len(gradients)):
        exact_gradient, exact_hessian = gradients[row] * per_gradient, hessians[row] * per_hessian
        gradient, hessian = int(np.rint(exact_gradient)), max(int(np.rint(exact_hessian)), 1)
        tally = (hessian << scale.count_bits) + counted
        if scale.packed_rows:
            words[row] = (gradient << scale.packed_tally_bits) + (hessian << scale.packed_count_bits) + counted
        else:
            words[2 * row], words[2 * row + 1] = gradient, tally
        total_gradient += gradient
        total_tally += tally
        coarse += ((exact_gradient != 0) & (abs(exact_gradient) < COARSE_UNITS)) | (exact_hessian < 0.5)
    return total_gradient, total_tally, coarse


@outlined
def list_rows(shared: Shared, spare: np.ndarray, settings: Settings, team: Team, rows: int, key: np.uint64) -> None:
    """List this member's rows as the root's: first the sample, then the riders."""
    stride = team.size * settings.block
    first = np.uint64(team.member * ((rows + stride - 1) // stride) * settings.block)
    listed, riders, lists = first, np.uint64(0), shared.lists
    for start in range(team.member * settings.block, rows, stride):
        size = np.uint64(min(settings.block, rows - start))
        if settings.subsample == 1:
            for step in range(size):
                lists[listed + step] = np.uint64(start) + step
            listed += size
            continue
        for row in range(start, start + np.int64(size)):
            is_drawn = np.uint64(as_uniform(bits_at(key, row)) < settings.subsample)
            lists[listed] = spare[riders] = row
            listed += is_drawn
            riders += np.uint64(1) - is_drawn
    for rider in range(riders):
        lists[listed + rider] = spare[rider]
    root = shared.stretches[team.member, 0]
    root[SAMPLE_START], root[SAMPLE_STOP], root[RIDER_START], root[RIDER_STOP] = first, listed, listed, listed + riders


@helper
def _encode(
    gradients: Floats, hessians: Floats, scale: Scale, shared: Shared, block: int, team: Team
) -> tuple[int, int, int]:
    """Quantise this member's rows. Returns the whole sample's sums, and the number of coarse rows."""
    gradient = tally = coarse = 0
    for start in range(team.member * block, len(gradients), team.size * block):
        words = shared.words[start if scale.packed_rows else 2 * start :]
        sums = _quantise(gradients[start : start + block], hessians[start : start + block], scale, words)
        gradient, tally, coarse = gradient + sums[0], tally + sums[1], coarse + sums[2]
    root = shared.stretches[team.member, 0]
    for position in range(root[RIDER_START], root[RIDER_STOP]):
        rider = row_sums(shared.words, shared.lists[position], scale)
        gradient, tally = gradient - rider[0], tally - rider[1]
    report = shared.reports[team.member]
    report[0], report[1], report[2] = gradient, tally, coarse
    meet(team)
    gradient = tally = coarse = 0
    for member in range(team.size):
        report = shared.reports[member]
        gradient, tally, coarse = gradient + report[0], tally + report[1], coarse + report[2]
    return gradient, tally, coarse


@helper
def encode_rows(
    gradients: Floats, hessians: Floats, figures: Figures, settings: Settings, shared: Shared, team: Team
) -> tuple[Scale, tuple[int, int]]:
    """Fill the listed rows' words. Returns their scale, and the sample's gradient and tally.

    Packing is tried first, and given up where a few huge values would round the others away.
    """
    rows = len(gradients)
    packed = settings.unit_hessians or rows >= ROWS_FOR_FEW_BITS
    while True:
        scale = choose_scale(settings, figures, rows, packed)
        gradient, tally, coarse = _encode(gradients, hessians, scale, shared, settings.block, team)
        if not packed or coarse <= (0.01 if settings.unit_hessians else MOST_COARSE_SHARE) * rows:
            return scale, (gradient, tally)
        packed = False
        meet(team)  # everyone has read the reports
