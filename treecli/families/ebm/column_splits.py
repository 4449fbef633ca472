"""Boosting one column's term within its histogram, for many trees between two passes over the rows.

A number's tree has one cut, and a leaf for missing values. It is written as a shift plus a jump at the cut that
leaves the mean alone. `excess[cut]` is the gradient below the cut, less its share of the total: the jump that
fits is -excess × stiffness, and gains excess² × stiffness. A jump changes every excess by a known amount, which
is exact for squared loss and Newton's approximation otherwise.
"""

from typing import NamedTuple

import numpy as np

from treecli.families.ebm.state import LEAST_LEAF, Histogram, StepRules
from treecli.runtime.arrays import Floats, Index
from treecli.runtime.jit import helper, inline
from treecli.runtime.jit.elementary import bits_of, from_bits

POSITION_BITS = 0xFFFF
CATEGORY_PRIORITY = 5.0  # its shrinkage guards it, so it need not wait its turn as long as a number
SHIFT_DAMPING = 1.0  # else the score of a class that has no rows would fall without end


class Cuts(NamedTuple):
    """Cut `c` parts the cells from 1 to `c + 1` from those above."""

    below: Floats  # the hessian below the cut
    excess: Floats
    stiffness: Floats  # 0 where a leaf would be too small
    jumps: Floats  # taken during this visit
    total: float  # the hessian of the values that are present


@inline
def ranked(gain: float, position: Index) -> int:
    """A key that sorts as the gain does and ends in the position, since a maximum of integers vectorises."""
    return int((bits_of(gain) & ~POSITION_BITS) | np.int64(position))


@inline
def unranked(key: int) -> tuple[float, int]:
    return from_bits(key & ~POSITION_BITS), key & POSITION_BITS


@helper
def _find_cuts(histogram: Histogram, rules: StepRules, work: Floats) -> tuple[Cuts, float]:
    """Also returns the gradient of the values that are present."""
    count = len(histogram.gradient) - 2
    below, excess, stiffness, jumps = work[2, : count + 1], work[3, : count + 1], work[4, : count + 1], work[5]
    gradient, hessian, rows = 0.0, 0.0, 0.0
    for cut in range(np.uint64(count + 1)):
        cell = cut + np.uint64(1)
        gradient += histogram.gradient[cell]
        hessian += histogram.hessian[cell]
        rows += histogram.counts[cell]
        excess[cut], below[cut], stiffness[cut] = gradient, hessian, rows
    for cut in range(np.uint64(count)):
        is_allowed = min(stiffness[cut], rows - stiffness[cut]) >= rules.min_leaf
        left, right = below[cut] + rules.l2, hessian - below[cut] + rules.l2
        excess[cut] -= below[cut] * (gradient / hessian)
        stiffness[cut] = 1 / left + 1 / right if is_allowed & (min(left, right) > LEAST_LEAF) else 0.0
        jumps[cut] = 0.0
    return Cuts(below[:count], excess[:count], stiffness[:count], jumps[:count], hessian), gradient


@inline
def _bounded(jump: float, cut: int, cuts: Cuts, scores: Floats, direction: int) -> float:
    """A monotone term may take back a jump that it has made, but no more."""
    if direction * jump >= 0:
        return jump
    made = direction * (scores[cut + 2] - scores[cut + 1] + cuts.jumps[cut])
    return -direction * min(abs(jump), made) if made > 1e-12 else 0.0


@helper
def _best_cut(cuts: Cuts, scores: Floats, direction: int) -> tuple[float, int]:
    excess, stiffness, best = cuts.excess, cuts.stiffness, 0
    if direction == 0:
        for cut in range(np.uint64(len(excess))):
            best = max(best, ranked(excess[cut] * excess[cut] * stiffness[cut], cut))
    else:
        for cut in range(len(excess)):
            jump = _bounded(-excess[cut] * stiffness[cut], cut, cuts, scores, direction)
            best = max(best, ranked(abs(jump * excess[cut]), cut))
    return unranked(best)


@helper
def _take_jump(cuts: Cuts, at: int, jump: float) -> None:
    below, excess, total = cuts.below, cuts.excess, cuts.total
    cuts.jumps[at] += jump
    lower, upper = jump * (1 - below[at] / total), jump * below[at] / total
    for cut in range(np.uint64(len(excess))):
        excess[cut] += lower * below[cut] if cut <= np.uint64(at) else upper * (total - below[cut])


@helper
def _take_mean_jump(cuts: Cuts, scores: Floats, direction: int, rate: float) -> None:
    allowed = 0
    for cut in range(np.uint64(len(cuts.excess))):
        allowed += cuts.stiffness[cut] > 0
    for cut in range(len(cuts.excess)):
        jump = -rate / max(allowed, 1) * cuts.excess[cut] * cuts.stiffness[cut]
        cuts.jumps[cut] = _bounded(jump, cut, cuts, scores, direction)


@helper
def _write_jumps(cuts: Cuts, shift: float, change: Floats) -> None:
    level, lifted = 0.0, 0.0
    change[1] = 0.0
    for cut in range(np.uint64(len(cuts.jumps))):
        level += cuts.jumps[cut]
        lifted += cuts.jumps[cut] * (cuts.total - cuts.below[cut])
        change[cut + np.uint64(2)] = level
    shift -= lifted / cuts.total
    for cell in range(np.uint64(1), np.uint64(len(change))):
        change[cell] += shift


@helper
def boost_number(histogram: Histogram, direction: int, rules: StepRules, work: Floats) -> tuple[float, bool]:
    """Fill `histogram.change`; return the gain of the next tree, and whether any was taken."""
    cuts, present = _find_cuts(histogram, rules, work)
    missing, total = histogram.hessian[0], histogram.hessian[0] + cuts.total
    gradient = histogram.gradient[0] + present
    apart = histogram.gradient[0] - missing * gradient / total  # the excess of the missing values
    stiffness = 1 / (missing + rules.l2) + 1 / (cuts.total + rules.l2) if histogram.counts[0] >= rules.min_leaf else 0.0
    steps, gap = 0, 0.0
    while True:
        gain, cut = _best_cut(cuts, histogram.scores, direction)
        whole_gain = gain + apart * apart * stiffness
        if steps == rules.most_steps or whole_gain <= rules.threshold:
            break
        steps += 1
        gap += rules.rate * apart * stiffness
        apart -= rules.rate * apart * stiffness * missing * cuts.total / total
        if rules.smooth:
            _take_mean_jump(cuts, histogram.scores, direction, rules.rate)
            break
        if gain > 0:
            jump = -rules.rate * cuts.excess[cut] * cuts.stiffness[cut]
            _take_jump(cuts, cut, _bounded(jump, cut, cuts, histogram.scores, direction))
    shift = gradient / (total + SHIFT_DAMPING) - gap * missing / total if steps else 0.0
    histogram.change[0] = shift + gap
    _write_jumps(cuts, shift, histogram.change)
    return whole_gain, steps > 0


@helper
def _level_variance(histogram: Histogram, means: Floats, noise: float) -> float:
    """How much the levels' true effects vary: their means' scatter less that of noise, by the method of moments."""
    total, squares, centre, levels = 0.0, 0.0, 0.0, 0
    for cell in range(np.uint64(len(means))):
        total += histogram.hessian[cell]
        squares += histogram.hessian[cell] ** 2
        centre += histogram.hessian[cell] * means[cell]
        levels += histogram.counts[cell] > 0
    scatter = 0.0
    for cell in range(np.uint64(len(means))):
        scatter += histogram.hessian[cell] * (means[cell] - centre / total) ** 2
    beyond_noise = scatter - (levels - 1) * noise
    return beyond_noise / max(total - squares / total, 1e-12) if beyond_noise > 0 and levels > 1 else 0.0


@helper
def boost_category(histogram: Histogram, rules: StepRules, work: Floats) -> tuple[float, bool]:
    """As `boost_number`, for a tree with a leaf a level.

    It heads for the levels' means, each shrunk as far as noise could explain it. Sorting levels and cutting
    would find a large gain in any column of thousands of levels, and starve the other terms.
    """
    hessian, change = histogram.hessian, histogram.change
    cells = range(np.uint64(len(change)))
    means, trust = work[2, : len(change)], work[3]
    for cell in cells:
        means[cell] = histogram.scores[cell] + histogram.gradient[cell] / hessian[cell]
    prior = min((rules.noise + 1e-300) / _level_variance(histogram, means, rules.noise), 1e30)
    centre, trusted = 0.0, 0.0
    for cell in cells:
        trust[cell] = hessian[cell] / (hessian[cell] + prior) if histogram.counts[cell] else 0.0
        centre += trust[cell] * means[cell]
        trusted += trust[cell]
    centre /= trusted
    gain = 0.0
    for cell in cells:
        change[cell] = centre + trust[cell] * (means[cell] - centre) - histogram.scores[cell]
        gain += hessian[cell] * change[cell] ** 2
    steps, untaken = 0, 1.0
    while steps < rules.most_steps and CATEGORY_PRIORITY * gain * untaken**2 > rules.threshold:
        steps, untaken = steps + 1, untaken * (1 - rules.rate)
    for cell in cells:
        change[cell] *= 1 - untaken
    return gain * untaken**2, steps > 0
