"""A logarithm that is rounded correctly, as the C library's nearly always is.

ONNX Runtime's own is often off in the last digit, and a tree can split on that digit of `log(a) - log(b)`. Here
x = 2^k * c * (1 + r), where c has few digits and r is small, and the logarithms are added in two parts.
"""

import math
from decimal import Context, Decimal
from functools import partial, reduce

import numpy as np

from treecli.output.export.onnx_graph import DOUBLE, INTEGER, SINGLE, Graph, Value

STEPS = 128  # c is a multiple of 1 / STEPS
LEAST_POWER, GREATEST_POWER = -1074, 1023
GRID = 2**40  # high parts are multiples of 1 / GRID, so that their sums are exact
TERMS = 9  # of the series of log(1 + r)


def _log_in_parts(value: float) -> tuple[float, float]:
    exact = Context(prec=40).ln(Decimal(value))
    high = round(float(exact) * GRID) / GRID
    return high, float(exact - Decimal(high))


def rounded_log(graph: Graph, value: Value) -> Value:
    """NaN unless the value is positive and finite."""
    add, sub, mul, div = (partial(graph, operator) for operator in ("Add", "Sub", "Mul", "Div"))
    is_valid = graph("And", graph("Greater", value, 0.0), graph("Less", value, np.inf))
    x = graph("Where", is_valid, value, 1.0)
    rough = mul(graph("Log", graph("Sqrt", x)), 2 / math.log(2))  # the root is never subnormal
    k = graph("Min", graph("Round", rough), float(GREATEST_POWER))
    powers = np.ldexp(1.0, np.arange(LEAST_POWER, GREATEST_POWER + 1))
    scaled = div(x, graph("Gather", powers, sub(graph("Cast", k, to=INTEGER), LEAST_POWER)))
    step = graph("Round", mul(scaled, float(STEPS)))
    c = div(step, float(STEPS))
    gap = sub(scaled, c)
    r = div(gap, c)
    r_high = graph("Cast", graph("Cast", r, to=SINGLE), to=DOUBLE)
    r_low = div(sub(gap, mul(r_high, c)), c)

    two_high, two_low = _log_in_parts(2.0)
    table = np.array([_log_in_parts(max(each, 1) / STEPS) for each in range(2 * STEPS + 1)])
    c_high, c_low = (graph("Gather", part, graph("Cast", step, to=INTEGER)) for part in table.T)
    coarse = add(mul(k, two_high), c_high)
    high = add(coarse, r_high)
    series = mul(r, (-1) ** (TERMS + 1) / TERMS)
    for power in reversed(range(2, TERMS)):
        series = mul(r, add(series, (-1) ** (power + 1) / power))
    lost = add(sub(coarse, high), r_high)
    low = reduce(add, [mul(k, two_low), c_low, r_low, lost, mul(r, series)])
    return graph("Where", is_valid, add(high, low), np.nan)
