"""Tail probabilities and counts of groupings, as logarithms: on large tables p-values are far below 1e-308."""

import math

from treecli.runtime.arrays import Floats
from treecli.runtime.jit import helper, inline

MOST_TERMS = 100_000
CONVERGED = 1e-14
TINY = 1e-300


@inline
def _lentz(state: tuple[float, float, float], numerator: float, denominator: float) -> tuple[float, float, float]:
    """Take in one more term of a continued fraction, by Lentz's method. The state is its value and two ratios."""
    value, upper, lower = state
    upper, lower = denominator + numerator / upper, denominator + numerator * lower
    upper, lower = upper if upper else TINY, 1 / (lower if lower else TINY)
    return value * upper * lower, upper, lower


@helper
def log_chi_square_tail(statistic: float, freedom: float) -> float:
    if statistic <= 0 or freedom <= 0:
        return 0.0
    shape, point = freedom / 2, statistic / 2
    front = shape * math.log(point) - point - math.lgamma(shape)
    if point < shape + 1:  # here the other tail's series converges quickly
        term = total = 1 / shape
        for count in range(1, MOST_TERMS):
            term *= point / (shape + count)
            total += term
            if term < total * CONVERGED:
                break
        return math.log1p(-total * math.exp(front))
    state = (point + 1 - shape, point + 1 - shape, 0.0)
    for count in range(1, MOST_TERMS):
        state = _lentz(state, count * (shape - count), point + 1 - shape + 2 * count)
        if abs(state[1] * state[2] - 1) < CONVERGED:
            break
    return front - math.log(state[0])


@helper
def _log_beta_head(first: float, second: float, point: float, rest: float) -> float:
    """The regularised incomplete beta function, for a point below the mean; `rest` is 1 - point."""
    state = (1.0, 1.0, 0.0)
    for count in range(MOST_TERMS):
        at = first + 2 * count
        state = _lentz(state, -(first + count) * (first + second + count) * point / (at * (at + 1)), 1.0)
        state = _lentz(state, (count + 1) * (second - count - 1) * point / ((at + 1) * (at + 2)), 1.0)
        if abs(state[1] * state[2] - 1) < CONVERGED:
            break
    log_beta = math.lgamma(first) + math.lgamma(second) - math.lgamma(first + second)
    return first * math.log(point) + second * math.log(rest) - log_beta - math.log(first * state[0])


@helper
def log_f_tail(statistic: float, between: float, within: float) -> float:
    if statistic <= 0 or within <= 0:
        return 0.0
    point, rest = within / (within + between * statistic), between * statistic / (within + between * statistic)
    if point < (within + 2) / (within + between + 4):
        return _log_beta_head(within / 2, between / 2, point, rest)
    return math.log1p(-math.exp(_log_beta_head(between / 2, within / 2, rest, point)))


@inline
def _log_sum(one: float, other: float) -> float:
    return other if one == -math.inf else max(one, other) + math.log1p(math.exp(-abs(one - other)))


@helper
def _log_choose(count: int, chosen: int) -> float:
    if chosen > count:
        return -math.inf
    return math.lgamma(count + 1.0) - math.lgamma(chosen + 1.0) - math.lgamma(count - chosen + 1.0)


@helper
def log_ordered_groupings(levels: int, groups: int, one_floats: bool) -> float:
    """The ways to join neighbours; a floating level, which is the missing value, may join any group or none."""
    if not one_floats:
        return _log_choose(levels - 1, groups - 1)
    return _log_sum(_log_choose(levels - 2, groups - 2), math.log(groups) + _log_choose(levels - 2, groups - 1))


@helper
def log_free_groupings(levels: int, groups: int, scratch: Floats) -> float:
    """Stirling's number of the second kind, by its recurrence."""
    for size in range(groups):
        scratch[size] = -math.inf if size else 0.0
    for _ in range(1, levels):
        for size in range(groups - 1, 0, -1):
            scratch[size] = _log_sum(math.log(size + 1.0) + scratch[size], scratch[size - 1])
    return scratch[groups - 1]
