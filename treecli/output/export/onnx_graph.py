"""Building an ONNX graph a node at a time."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

DOUBLE, INTEGER, FLAG, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.BOOL, TensorProto.STRING
SINGLE = TensorProto.FLOAT

Value = str  # the name of a tensor


class Graph:
    """`graph("Add", value, 1.0)` adds a node and gives its output. Anything but a name becomes a constant."""

    def __init__(self, taken: set[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []
        self._names: Iterator[str] = (name for index in count() if (name := f"_{index}") not in taken)

    def constant(self, values: Any) -> Value:
        self.constants.append(numpy_helper.from_array(np.asarray(values), next(self._names)))
        return self.constants[-1].name

    def several(self, outputs: int, operator: str, *inputs: Any, **attributes: Any) -> list[Value]:
        named = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        results = [next(self._names) for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, named, results, **attributes))
        return results

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        return self.several(1, operator, *inputs, **attributes)[0]

    def output(self, value: Value, name: str, kind: int) -> ValueInfoProto:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        return column(name, kind)

    def repeat(self, times: Any, start: Value, kind: int, step: Callable[[Value, Value], Value]) -> Value:
        """`state = step(round, state)` so many times, on a matrix of this kind."""
        outer, self.nodes = self.nodes, []
        turn, going, state = (next(self._names) for _ in range(3))
        describe, matrix = helper.make_tensor_value_info, [None, None]
        inputs = [describe(turn, INTEGER, []), describe(going, FLAG, []), describe(state, kind, matrix)]
        outputs = [describe(self("Identity", going), FLAG, []), describe(step(turn, state), kind, matrix)]
        body, self.nodes = helper.make_graph(self.nodes, next(self._names), inputs, outputs), outer
        return self("Loop", times, True, start, body=body)


def column(name: str, kind: int) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, ["rows"])
