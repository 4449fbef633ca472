"""The best way to part a category's levels in two."""

import numpy as np

from treecli.models.cart.impurity import add_rows, add_tally, fill, left_is_lower, purity
from treecli.models.cart.records import Levels, Rows, Scan
from treecli.models.cart.thresholds import run_end
from treecli.runtime.arrays import Floats
from treecli.runtime.intrinsics import lowest_set_bit
from treecli.runtime.kernel import helper, inline
from treecli.trees.ensemble import AS_MISSING, Ranks

MOST_ENUMERATED_LEVELS = 16
MOST_ORDERINGS = 32
MOST_SWEEPS = 20
POWER_STEPS = 12


@inline
def _tally_levels(scan: Scan, levels: Levels, values: Floats, rows: Rows) -> int:
    count = start = 0
    while start < len(rows):
        stop = run_end(values, rows, start)
        fill(levels.tallies[count], 0.0)
        add_rows(scan, levels.tallies[count], rows[start:stop], 1.0)
        levels.rows[count], levels.codes[count] = stop - start, int(values[rows[start]])
        count, start = count + 1, stop
    return count


@inline
def _key_by_share(levels: Levels, count: int, output: int) -> None:
    for level in range(count):
        levels.keys[level] = levels.tallies[level, output] / levels.tallies[level, -1]


@inline
def _key_by_main_axis(scan: Scan, levels: Levels, count: int) -> None:
    """The first principal component of the levels' class shares, by power iteration."""
    axis, total, tallies = scan.left, scan.total, levels.tallies
    for step in range(POWER_STEPS):
        length = 0.0
        for output in range(len(total) - 1):
            axis[output] = 0.0 if step else np.sqrt(output + 1.0)
            for level in range(count if step else 0):
                excess = tallies[level, output] - tallies[level, -1] * total[output] / total[-1]
                axis[output] += levels.keys[level] * excess
            length = max(length, abs(axis[output]))
        for level in range(count if length else 0):
            key = 0.0
            for output in range(len(total) - 1):
                key += axis[output] * tallies[level, output]
            levels.keys[level] = key / (length * tallies[level, -1])


@inline
def _sort_by_keys(levels: Levels, count: int) -> None:
    """Shell's sort of `levels.order`; equal keys stay in the levels' own order."""
    keys, order = levels.keys, levels.order
    for level in range(count):
        order[level] = level
    gap = count
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for position in range(gap, count):
            level, place = order[position], position
            while place >= gap:
                other = order[place - gap]
                if keys[other] < keys[level] or (keys[other] == keys[level] and other < level):
                    break
                order[place] = other
                place -= gap
            order[place] = level


@inline
def _start_empty(scan: Scan, levels: Levels, count: int) -> None:
    fill(scan.left, 0.0)
    for level in range(count):
        levels.moved[level] = 0


@inline
def _move(scan: Scan, levels: Levels, level: int) -> int:
    """Put a level on the other side, and return the change in the left side's rows."""
    sign = 1 - 2 * np.int64(levels.moved[level])
    levels.moved[level] = sign > 0
    add_tally(scan.left, levels.tallies[level], sign * 1.0)
    return sign * levels.rows[level]


@inline
def _allowed_purity(scan: Scan, on_left: int, size: int) -> float:
    return purity(scan.criterion, scan.left, scan.total) if min(on_left, size - on_left) >= scan.min_leaf else -np.inf


@helper
def _walk(scan: Scan, levels: Levels, shape: tuple[int, int], by_keys: bool, bar: tuple[float, float]) -> float:
    """Move levels one at a time: in the order of their keys, or else by the Gray code, which visits every
    subset. The purest subset goes to `levels.best` if it beats the bar."""
    (count, size), (best, slack) = shape, bar
    if by_keys:
        _sort_by_keys(levels, count)
    _start_empty(scan, levels, count)
    on_left = best_step = 0
    for step in range(1, count if by_keys else 1 << (count - 1)):
        on_left += _move(scan, levels, levels.order[step - 1] if by_keys else lowest_set_bit(np.uint64(step)))
        found = _allowed_purity(scan, on_left, size)
        if found > best + slack:
            best, best_step = found, step
    for position in range(count if best_step else 0):
        if by_keys:
            levels.best[levels.order[position]] = position < best_step
        else:
            levels.best[position] = ((best_step ^ (best_step >> 1)) >> position) & 1
    return best


@helper
def _settle_on_best(scan: Scan, levels: Levels, shape: tuple[int, int], sweeps: int, slack: float) -> float:
    """Leave in `levels.moved` the best subset, after sweeps that move any level that raises its purity."""
    count, size = shape
    _start_empty(scan, levels, count)
    on_left = 0
    for level in range(count):
        if levels.best[level]:
            on_left += _move(scan, levels, level)
    best = _allowed_purity(scan, on_left, size)
    for _ in range(sweeps):
        before = best
        for level in range(count):
            on_left += _move(scan, levels, level)
            found = _allowed_purity(scan, on_left, size)
            if found > best + slack:
                best = found
            else:
                on_left += _move(scan, levels, level)
        if best == before:
            break
    return best


@helper
def best_subset(scan: Scan, levels: Levels, values: Floats, rows: Rows, slack: float, ranks: Ranks) -> float:
    """The best gain, or 0. `ranks` gets 0 for the levels of the side with the lower mean, and 1 for the others.

    One ordering is exact for numbers and for two classes. With more classes, few levels are enumerated; many are
    ordered along their main axis and by each common class's share, and the best cut is improved a level at a time.
    """
    count, total = _tally_levels(scan, levels, values, rows), scan.total
    shape, outputs = (count, len(rows)), len(total) - 1
    is_exact = outputs <= 2 or count <= MOST_ENUMERATED_LEVELS
    base = purity(scan.criterion, total, total)
    if is_exact:
        _key_by_share(levels, count, 0)
    else:
        _key_by_main_axis(scan, levels, count)
    best = _walk(scan, levels, shape, outputs <= 2 or not is_exact, (base, slack))
    for output in range(0 if is_exact else outputs):
        if total[output] * MOST_ORDERINGS >= total[-1]:
            _key_by_share(levels, count, output)
            best = _walk(scan, levels, shape, True, (best, slack))
    if best == base:
        return 0.0
    best = _settle_on_best(scan, levels, shape, 0 if is_exact else MOST_SWEEPS, slack)
    lower = left_is_lower(scan.left, total)
    for code in range(len(ranks)):
        ranks[code] = AS_MISSING
    for level in range(count):
        ranks[levels.codes[level]] = (levels.moved[level] == 1) != lower
    return best - base
