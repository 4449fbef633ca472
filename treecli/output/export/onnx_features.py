"""A model's features in an ONNX graph. Each value is a vector of doubles, as in `predict`."""

from functools import partial
from typing import Any

import numpy as np

from treecli.features.arithmetic import Arithmetic, Rotation
from treecli.features.calendar import FIRST_DAY, LAST_DAY, MILLISECONDS, CalendarPart
from treecli.features.crosses import Cross
from treecli.features.expression import Expression
from treecli.features.target_encoding import LevelEffect
from treecli.features.trend import Trend
from treecli.output.export.features import Whole, calendar_value, known_ranges, tolerances
from treecli.output.export.formula import Formula
from treecli.output.export.onnx_graph import DOUBLE, INTEGER, Graph, Value
from treecli.output.export.onnx_log import rounded_log
from treecli.runtime.arrays import Floats

OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "//": "Div", "%": "Mod"}
OPERATORS |= {"negate": "Neg", "sqrt": "Sqrt", "abs": "Abs"}


def _apply(graph: Graph, operation: str, *operands: Any) -> Value:
    return graph(OPERATORS[operation], *operands)


def _operate(graph: Graph, operation: str, *operands: Value | float) -> Value:
    """Missing where the result is not finite."""
    if operation == "log":
        return rounded_log(graph, str(operands[0]))
    result = _apply(graph, operation, *operands)
    return graph("Where", graph("Less", graph("Abs", result), np.inf), result, np.nan)


def _calendar(graph: Graph, part: CalendarPart, days: Value) -> Value:
    is_known = graph("And", graph("GreaterOrEqual", days, float(FIRST_DAY)), graph("Less", days, LAST_DAY + 1.0))
    rounded = graph("Round", graph("Mul", graph("Where", is_known, days, 0.0), float(MILLISECONDS)))
    moment = Whole(graph("Cast", rounded, to=INTEGER), partial(_apply, graph)) - FIRST_DAY * MILLISECONDS
    return graph("Where", is_known, graph("Cast", calendar_value(part, moment).value, to=DOUBLE), np.nan)


def _rotation(graph: Graph, rotation: Rotation, inputs: list[Value]) -> Value:
    total: Any = 0.0
    settings = rotation.weights, rotation.centres, rotation.lows, rotation.highs
    for value, weight, centre, low, high in zip(inputs, *settings, strict=True):
        term = graph("Mul", graph("Sub", graph("Clip", value, low, high), centre), weight)
        total = graph("Add", total, graph("Where", graph("IsNaN", value), 0.0, term))
    return total


def _position(graph: Graph, value: Value, lows: Floats, highs: Floats) -> Value:
    """Of the last range that holds the value, counted from 1, or else 0. It is found a binary digit at a time."""
    steps = max(len(lows).bit_length(), 1)
    padding = 1, (1 << steps) - len(lows) - 1
    padded_lows, padded_highs = (
        graph.constant(np.pad(each, padding, constant_values=np.nan)) for each in (lows, highs)
    )
    found: Any = 0
    for step in reversed(range(steps)):
        further = graph("Add", found, 1 << step)
        found = graph("Where", graph("LessOrEqual", graph("Gather", padded_lows, further), value), further, found)
    return graph("Where", graph("LessOrEqual", value, graph("Gather", padded_highs, found)), found, 0)


def _level(graph: Graph, cross: Cross, positions: list[Value]) -> Value:
    key = positions[0]
    for position, known in zip(positions[1:], cross.known[1:], strict=True):
        key = graph("Add", graph("Mul", key, len(known) + 1), position)
    entries = {"keys_int64s": cross.keys.tolist(), "values_int64s": range(len(cross.keys)), "default_int64": -1}
    level = graph("LabelEncoder", key, domain="ai.onnx.ml", **entries)
    return graph("Where", graph("Less", level, 0), np.nan, graph("Cast", level, to=DOUBLE))


def with_features(graph: Graph, formula: Formula, columns: list[Value]) -> list[Value]:
    """[value], from the encoded columns."""
    values, slack = list(columns), tolerances(formula.transformers, formula.column_count)
    searches: dict[tuple[Value, bytes], Value] = {}

    def position(value: Value, known: Floats, tolerance: float) -> Value:
        if (search := (value, known.tobytes())) not in searches:
            searches[search] = _position(graph, value, *known_ranges(known, tolerance))
        return searches[search]

    for each in formula.transformers:
        inputs = [values[at] for at in each.inputs]
        match each:
            case Expression(derivation=derivation):
                made = derivation.fold(dict(zip(derivation.reads, inputs, strict=True)), partial(_operate, graph))
            case Arithmetic():
                made = _operate(graph, each.operator, *inputs)
            case CalendarPart():
                made = _calendar(graph, each, inputs[0])
            case Rotation():
                made = _rotation(graph, each, inputs)
            case Cross():
                made = _level(graph, each, list(map(position, inputs, each.known, slack[len(values)])))
            case LevelEffect():
                place = graph("Where", graph("IsNaN", inputs[0]), 0.0, graph("Add", inputs[0], 1.0))
                made = graph("Gather", each.effects, graph("Cast", place, to=INTEGER))
            case Trend():
                made = graph("Where", graph("IsNaN", inputs[0]), np.nan, each.middles[0])
                for cut, middle in zip(each.cuts, each.middles[1:], strict=True):
                    made = graph("Where", graph("GreaterOrEqual", inputs[0], cut), middle, made)
        values.append(made)
    return values
