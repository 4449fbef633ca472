"""A model as an ONNX graph, with an input for each column and an output for each column of `predict`."""

import numpy as np
from onnx import ValueInfoProto, helper

from treecli.data.schema import Column
from treecli.families.linear.design import FARTHEST
from treecli.model.links import LARGEST_EXPONENT
from treecli.output.export.formula import TIE, Formula, require_size
from treecli.output.export.onnx_graph import DOUBLE, INTEGER, STRING, Graph, Value, column
from treecli.output.export.onnx_trees import Walk
from treecli.output.export.searches import as_trees
from treecli.output.export.spellings import level_spellings, missing_numbers
from treecli.runtime.errors import UserError

OPERATOR_SETS = {"": 18, "ai.onnx.ml": 3}
IR_VERSION = 8
MOST_NODES = 30_000_000  # an ONNX file holds 2 GB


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
