"""A model as an ONNX graph, with an input for each column and an output for each column of `predict`.

ONNX's own tree operators have no surrogates, medians or levels that count as missing. Here all rows go down a
block of trees together, a level at a time, in double precision.
"""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from treecli.data.schema import Column
from treecli.families.linear.design import FARTHEST
from treecli.model.links import LARGEST_EXPONENT
from treecli.output.export.formula import TIE, Formula, as_trees, require_size
from treecli.output.export.spellings import level_spellings, missing_numbers
from treecli.runtime.errors import UserError
from treecli.trees.ensemble import AS_MISSING, SURROGATE, Ensemble, leaf_mask

DOUBLE, INTEGER, FLAG, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.BOOL, TensorProto.STRING

Value = str  # the name of a tensor
TREES_PER_BLOCK = 16  # bounds the memory that a row takes
OPERATOR_SETS = {"": 18, "ai.onnx.ml": 3}
IR_VERSION = 8
MOST_NODES = 30_000_000  # an ONNX file holds 2 GB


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


class Splits(NamedTuple):
    """A split for each node, as constants."""

    feature: Value
    threshold: Value
    slot: Value | None  # -1 for a number; None if all are numbers
    flipped: Value | None
    is_absent: Value | None


class Walk:
    def __init__(self, graph: Graph, trees: Ensemble, x: Value) -> None:
        """`x` is [row, column]."""
        self.graph, self.trees, self.x = graph, trees, x
        nodes, self.is_leaf = trees.nodes, leaf_mask(trees.nodes)
        self.roots = trees.starts[:-1]
        self.ranks = np.where(trees.level_ranks == AS_MISSING, np.nan, trees.level_ranks)
        self.left = nodes["left"] + np.repeat(self.roots, np.diff(trees.starts))
        self.rows = graph("Shape", x, end=1)

    def _splits(self, splits: np.ndarray, is_absent: np.ndarray | None = None) -> Splits:
        constant = self.graph.constant
        slots = np.where(splits["by_level"], splits["slot"].astype(np.int64), -1)
        return Splits(
            constant(splits["feature"].astype(np.int64)),
            constant(splits["threshold"]),
            constant(slots) if splits["by_level"].any() else None,
            None if is_absent is None else constant(splits["flipped"]),
            None if is_absent is None else constant(is_absent),
        )

    def _in_turn(self) -> list[Splits]:
        """The nodes' own splits, their first surrogates, their second, and so on."""
        turns, counts = [self._splits(self.trees.nodes)], np.diff(self.trees.surrogate_starts)
        for turn in range(counts.max(initial=0)):
            splits = np.zeros(len(counts), dtype=SURROGATE)
            splits[counts > turn] = self.trees.surrogates[self.trees.surrogate_starts[:-1][counts > turn] + turn]
            turns.append(self._splits(splits, counts <= turn))
        return turns

    def _value(self, splits: Splits, at: Value) -> Value:
        """What the split compares with its threshold; NaN if that is missing."""
        graph = self.graph
        value = graph("GatherElements", self.x, graph("Gather", splits.feature, at), axis=1)
        if splits.slot:
            slot = graph("Gather", splits.slot, at)
            is_kept = graph("Or", graph("Less", slot, 0), graph("IsNaN", value))
            place = graph("Where", is_kept, 0, graph("Add", slot, graph("Cast", value, to=INTEGER)))
            value = graph("Where", is_kept, value, graph("Gather", self.ranks, place))
        return graph("Where", graph("Gather", splits.is_absent, at), np.nan, value) if splits.is_absent else value

    def _step(self, turn: Value, at: Value) -> Value:
        graph = self.graph
        right = graph("Gather", self.trees.nodes["missing_right"], at)
        for splits in reversed(self._in_turn()):
            value = self._value(splits, at)
            above = graph("GreaterOrEqual", value, graph("Gather", splits.threshold, at))
            above = graph("Xor", above, graph("Gather", splits.flipped, at)) if splits.flipped else above
            is_missing = graph("IsNaN", value)
            right = graph("Or", graph("And", is_missing, right), graph("And", graph("Not", is_missing), above))
        return graph("Add", graph("Gather", self.left, at), graph("Cast", right, to=INTEGER))

    def _leaves(self, roots: Value, depth: Value) -> Value:
        """[row, tree, width]: the values of the leaves that the rows reach."""
        graph = self.graph
        start = graph("Expand", roots, graph("Concat", self.rows, [1], axis=0))
        slots = self.trees.nodes["slot"].astype(np.int64) * self.is_leaf
        at = graph.repeat(depth, start, INTEGER, self._step)
        return graph("Gather", self.trees.values, graph("Gather", slots, at))

    def median(self) -> Value:
        """[row, 1]"""
        graph, weights = self.graph, self.trees.tree_weights
        leaves = self._leaves(graph.constant(self.roots), graph.constant(self.trees.depths.max()))
        votes, order = graph.several(2, "TopK", graph("Squeeze", leaves, [2]), [len(weights)], largest=0)
        is_short = graph("Less", graph("CumSum", graph("Gather", weights, order), 1), weights.sum() / 2 * TIE)
        middle = graph("ReduceSum", graph("Cast", is_short, to=INTEGER), [1])
        return graph("GatherElements", votes, middle, axis=1)

    def total(self, start: Value) -> Value:
        """[row, output]: `start` plus the weighted leaves."""
        graph, trees = self.graph, self.trees
        width, outputs, size = trees.values.shape[1], len(trees.base), min(TREES_PER_BLOCK, len(self.roots))

        def in_blocks(values: np.ndarray) -> np.ndarray:
            """The last is filled up with the first tree, at no weight."""
            return np.pad(values, (0, -len(values) % size)).reshape(-1, size)

        def add_block(block: Value, scores: Value) -> Value:
            def of_block(values: np.ndarray) -> Value:
                return graph("Gather", values, block)

            leaves = self._leaves(of_block(in_blocks(self.roots)), of_block(in_blocks(trees.depths).max(axis=1)))
            weighted = graph("Mul", leaves, of_block(in_blocks(trees.tree_weights)[..., None]))
            targets = (in_blocks(trees.tree_outputs)[..., None] + np.arange(width)).reshape(-1, size * width)
            dealing = graph("Gather", np.eye(outputs), of_block(targets))
            return graph("Add", scores, graph("MatMul", graph("Flatten", weighted), dealing))

        return graph.repeat(-(-len(self.roots) // size), start, DOUBLE, add_block) if size else start


def _encoded(graph: Graph, feature: Column, blanks: list[float]) -> Value:
    """[row, 1]"""
    value = feature.name
    if feature.levels:
        trimmed = level_spellings(feature)  # ONNX cannot trim text
        spellings = {form.format(word): code for word, code in trimmed.items() for form in ("{}", " {}", "{} ")}
        table = {"keys_strings": list(spellings), "values_int64s": list(spellings.values()), "default_int64": -1}
        value, blanks = graph("Cast", graph("LabelEncoder", value, domain="ai.onnx.ml", **table), to=DOUBLE), [-1.0]
    for blank in blanks if feature.kind in ("number", "category") else ():
        value = graph("Where", graph("Equal", value, blank), np.nan, value)
    return graph("Unsqueeze", value, [1])


def _lines(graph: Graph, formula: Formula, x: Value) -> Value:
    columns, slopes, centre, spread, lowest, highest = map(np.array, zip(*formula.lines, strict=True))
    values = graph("Gather", x, columns, axis=1)
    for found, stand_in in (
        (graph("IsNaN", values), centre),
        (graph("Equal", values, -np.inf), lowest),
        (graph("Equal", values, np.inf), highest),
    ):
        values = graph("Where", found, stand_in, values)
    distances = graph("Clip", graph("Div", graph("Sub", values, centre), spread), -FARTHEST, FARTHEST)
    return graph("MatMul", distances, slopes)


def _scores(graph: Graph, formula: Formula) -> Value:
    schema, trees = formula.schema, as_trees(formula)
    require_size(len(trees.nodes) + trees.values.size // 4, MOST_NODES, "ONNX")
    x = graph("Concat", *(_encoded(graph, each, missing_numbers(schema)) for each in schema.columns), axis=1)
    walk = Walk(graph, trees, x)
    scores = graph("Expand", formula.base, graph("Concat", walk.rows, [1], axis=0))
    scores = graph("Add", scores, walk.median()) if trees.by_median else walk.total(scores)
    if formula.lines:
        scores = graph("Add", scores, _lines(graph, formula, x))
    return graph("Add", scores, graph("Unsqueeze", schema.offset, [1])) if schema.offset else scores


def _link(graph: Graph, formula: Formula, scores: Value) -> Value:
    if formula.link == "log":
        return graph("Exp", graph("Clip", scores, "", LARGEST_EXPONENT))
    if formula.link == "logit":
        return graph("Softmax", graph("Mul", scores, [0.0, 1.0]), axis=1)
    return graph("Softmax", scores, axis=1) if formula.link == "softmax" else scores


def _results(graph: Graph, formula: Formula, means: Value) -> list[ValueInfoProto]:
    target = formula.schema.target
    columns = [graph("Gather", means, index, axis=1) for index in range(len(target.classes) or 1)]
    if not target.classes:
        return [graph.output(graph("Exp", columns[0]) if target.transform else columns[0], "prediction", DOUBLE)]
    if formula.cutoff is None:
        is_best = graph("GreaterOrEqual", graph("Div", means, TIE), graph("ReduceMax", means, [1]))
        choice = graph("ArgMax", graph("Cast", is_best, to=DOUBLE), axis=1, keepdims=0)
    else:
        choice = graph("Cast", graph("GreaterOrEqual", columns[1], formula.cutoff * TIE), to=INTEGER)
    kind = helper.np_dtype_to_tensor_dtype(target.labels.dtype)
    shares = [graph.output(value, name, DOUBLE) for value, name in zip(columns, formula.outputs[1:], strict=True)]
    return [graph.output(graph("Gather", target.labels, choice), "prediction", kind), *shares]


def to_onnx(formula: Formula) -> bytes:
    for name in set(formula.inputs) & set(formula.outputs):
        raise UserError(f"ONNX cannot have an input and a result both named {name!r}. Rename the column and refit.")
    graph = Graph({*formula.inputs, *formula.outputs})
    outputs = _results(graph, formula, _link(graph, formula, _scores(graph, formula)))
    categories = {each.name for each in formula.schema.columns if each.levels}
    inputs = [column(name, STRING if name in categories else DOUBLE) for name in dict.fromkeys(formula.inputs)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "treecli", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*each) for each in OPERATOR_SETS.items()],
        ir_version=IR_VERSION,
        producer_name="treecli",
    )
    return model.SerializeToString()
