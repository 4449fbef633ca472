"""Boosting a pair's term within its histogram. A tree cuts each axis once, and so has four leaves.

Everything is held as corner sums: entry [i, j] is the sum over the cells [:i + 1, :j + 1]. Any quadrant is then
a few subtractions, and a tree is four corners, each lifted by some amount.

            j   last
        ┌───┬───┐
        │ 0 │ 1 │      quadrant 0 = corner[i, j]
      i ├───┼───┤      quadrant 1 = corner[i, last] - corner[i, j]
        │ 2 │ 3 │
   last └───┴───┘
"""

from typing import NamedTuple

import numpy as np

from treecli.families.ebm.column_splits import ranked, unranked
from treecli.families.ebm.state import LEAST_LEAF, Histogram, StepRules
from treecli.runtime.arrays import Floats
from treecli.runtime.jit import helper, inline

Four = tuple[float, float, float, float]


class CornerSums(NamedTuple):
    """Flat arrays, row by row."""

    height: int
    width: int
    gradient: Floats  # corner sums
    hessian: Floats  # corner sums
    stiffness: Floats  # [quadrant, cut]: 1 / hessian, or 0 where the leaf would be too small
    lifts: Floats  # by how much each corner has been lifted during this visit


@helper
def _sum_corners(values: Floats, width: int, corners: Floats) -> None:
    """`corners` may be `values` itself."""
    for start in range(0, len(values), width):
        running = 0.0
        for cell in range(np.uint64(start), np.uint64(start + width)):
            running += values[cell]
            corners[cell] = running + corners[cell - np.uint64(width)] if start else running


@inline
def _quadrants(corner: float, above: float, beside: float, total: float) -> Four:
    return corner, above - corner, beside - corner, total - above - beside + corner


@helper
def lay_out(histogram: Histogram, width: int, rules: StepRules, work: Floats) -> CornerSums:
    """The histogram's gradients and hessians become corner sums."""
    size = len(histogram.gradient)
    hessian, counts, stiffness = histogram.hessian, work[2, :size], work[4:8]
    _sum_corners(histogram.gradient, width, histogram.gradient)
    _sum_corners(hessian, width, hessian)
    _sum_corners(histogram.counts, width, counts)
    last = np.uint64(size - width)
    for quadrant in range(4):
        is_lower, is_right, out = float(quadrant // 2), float(quadrant % 2), stiffness[quadrant]
        down, across = 1 - 2 * is_lower, 1 - 2 * is_right
        for start in range(0, size, width):
            row_hessian = is_right * (down * hessian[start + width - 1] + is_lower * hessian[size - 1])
            row_count = is_right * (down * counts[start + width - 1] + is_lower * counts[size - 1])
            for column in range(np.uint64(width)):
                cut = np.uint64(start) + column
                leaf = row_hessian + across * (down * hessian[cut] + is_lower * hessian[last + column]) + rules.l2
                rows = row_count + across * (down * counts[cut] + is_lower * counts[last + column])
                out[cut] = 1 / leaf if (rows >= rules.min_leaf) & (leaf > LEAST_LEAF) else 0.0
    for cell in range(np.uint64(size)):
        histogram.change[cell] = 0.0
    return CornerSums(size // width, width, histogram.gradient, hessian, stiffness, histogram.change)


@helper
def best_quadrants(grid: CornerSums) -> tuple[float, int]:
    """The gain and position of the best pair of cuts."""
    gradient, width, best = grid.gradient, grid.width, 0
    first, second, third, fourth = grid.stiffness[0], grid.stiffness[1], grid.stiffness[2], grid.stiffness[3]
    last, total = np.uint64(len(gradient) - width), gradient[len(gradient) - 1]
    for start in range(0, len(gradient) - width, width):
        above = gradient[start + width - 1]
        for column in range(np.uint64(width)):
            cut = np.uint64(start) + column
            a, b, c, d = _quadrants(gradient[cut], above, gradient[last + column], total)
            gain = a * a * first[cut] + b * b * second[cut] + c * c * third[cut] + d * d * fourth[cut]
            best = max(best, ranked(gain, cut))
    return unranked(best)


@inline
def _lift(grid: CornerSums, row: int, column: int, rate: float) -> Four:
    """Add the tree with these cuts; return the lifts of its corner, top rows, left columns and whole grid."""
    gradient, stiffness, lifts = grid.gradient, grid.stiffness, grid.lifts
    cut, top = np.uint64(row * grid.width + column), np.uint64(row * grid.width + grid.width - 1)
    left, whole = np.uint64(len(lifts) - grid.width + column), np.uint64(len(lifts) - 1)
    a, b, c, d = _quadrants(gradient[cut], gradient[top], gradient[left], gradient[whole])
    a, b, c, d = a * stiffness[0, cut], b * stiffness[1, cut], c * stiffness[2, cut], d * stiffness[3, cut]
    amounts = rate * (a - b - c + d), rate * (b - d), rate * (c - d), rate * d
    lifts[cut] += amounts[0]
    lifts[top] += amounts[1]
    lifts[left] += amounts[2]
    lifts[whole] += amounts[3]
    return amounts


@helper
def _take_tree(grid: CornerSums, cut: int, rate: float) -> None:
    gradient, hessian, width = grid.gradient, grid.hessian, grid.width
    cut_row, cut_column = cut // width, cut % width
    corner, top, left, whole = _lift(grid, cut_row, cut_column, rate)
    for row in range(grid.height):
        start, clipped = np.uint64(row * width), np.uint64(min(row, cut_row) * width)
        edge = np.uint64(cut_column)
        beyond = corner * hessian[clipped + edge] + left * hessian[start + edge]
        for column in range(np.uint64(width)):
            own, upper = hessian[start + column], hessian[clipped + column]
            within = corner * upper + left * own if column <= edge else beyond
            gradient[start + column] -= within + top * upper + whole * own


@helper
def _spread_lifts(lifts: Floats, width: int) -> None:
    """Turn the corners' lifts into each cell's change: the sum over the corners that hold it."""
    last = len(lifts) - width
    for start in range(last, -1, -width):
        running = 0.0
        for back in range(width):
            cell = np.uint64(start + width - 1 - back)
            running += lifts[cell]
            lifts[cell] = running + lifts[cell + np.uint64(width)] if start < last else running


@helper
def boost_pair(histogram: Histogram, width: int, rules: StepRules, work: Floats) -> tuple[float, bool]:
    """Fill `histogram.change`; return the gain of the next tree, and whether any was taken."""
    grid = lay_out(histogram, width, rules, work)
    steps = 0
    while True:
        gain, cut = best_quadrants(grid)
        if steps == rules.most_steps or gain <= rules.threshold:
            break
        steps += 1
        if rules.smooth:
            for row in range(grid.height - 1):
                for column in range(width - 1):
                    _lift(grid, row, column, rules.rate / ((grid.height - 1) * (width - 1)))
            break
        _take_tree(grid, cut, rules.rate)
    if steps:
        _spread_lifts(grid.lifts, width)
    return gain, steps > 0
