"""A model as an ONNX graph, with an input for each column and an output for each column of `predict`.

ONNX's own tree operators have no surrogates, medians or levels that count as missing. Here all rows go down a
block of trees together, a level at a time, in double precision.
"""

import json
from collections.abc import Mapping
from itertools import count
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

import numpy as np
from onnx import ValueInfoProto, helper

from treecli.data.schema import LARGEST_LOG, Schema
from treecli.families.linear.design import FARTHEST
from treecli.io.values.notation import MISSING_WORDS
from treecli.model.links import LARGEST_EXPONENT
from treecli.output.export.formula import TIE, Formula, as_trees, require_size
from treecli.output.export.onnx_features import with_features
from treecli.output.export.onnx_graph import DOUBLE, INTEGER, STRING, Graph, Value, column
from treecli.output.export.spellings import PADDING, level_spellings, missing_numbers, replacements
from treecli.runtime.errors import UserError
from treecli.trees.ensemble import AS_MISSING, SURROGATE, Ensemble, leaf_mask

TREES_PER_BLOCK = 16  # bounds the memory that a row takes
OPERATOR_SETS = {"": 18, "ai.onnx.ml": 3}
TEXT_OPERATOR_SET = 20  # the first that can split and join text
UNMATCHED, BLANK = -1, -2  # in place of a level's position
EDGE = "\uffff"  # marks a label's ends; Unicode keeps it out of text
MOST_NODES = 30_000_000  # an ONNX file holds 2 GB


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
        self.ranks = np.where(trees.level_ranks == AS_MISSING, np.nan, trees.level_ranks).astype(np.float32)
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
            value = graph("Where", is_kept, value, graph("Cast", graph("Gather", self.ranks, place), to=DOUBLE))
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


def _rejoined(graph: Graph, labels: Value, old: str, new: str) -> Value:
    """[label, 1] with `new` for each `old`, since ONNX has no operator that replaces text.

    An empty `old` stands for each run of spaces, and those at the ends are dropped.
    """
    parts, counts = graph.several(2, "StringSplit", labels, delimiter=old)

    def append(turn: Value, joined: Value) -> Value:
        at = graph("Add", turn, 1)
        longer = graph("StringConcat", graph("StringConcat", joined, [new]), graph("Gather", parts, at, axis=2))
        return graph("Where", graph("Less", at, counts), longer, joined)

    turns = graph("Sub", graph("ReduceMax", counts, keepdims=0), 1)
    return graph.repeat(turns, graph("Gather", parts, 0, axis=2), STRING, append)


def _folded(graph: Graph, labels: Value, schema: Schema) -> Value:
    changes = replacements(schema.columns) | dict(zip(ascii_uppercase, ascii_lowercase, strict=True))
    for old, new in changes.items():
        labels = _rejoined(graph, labels, old, new)
    labels = graph("StringConcat", graph("StringConcat", [EDGE], _rejoined(graph, labels, "", " ")), [EDGE])
    for character in PADDING:
        labels = _rejoined(graph, _rejoined(graph, labels, EDGE + character, EDGE), character + EDGE, EDGE)
    return _rejoined(graph, _rejoined(graph, labels, EDGE, " "), "", " ")


def _as_decimals(graph: Graph, labels: Value) -> Value:
    """With points for commas, and without up to 31 zeros at the end."""
    labels = graph("StringConcat", _rejoined(graph, labels, ",", "."), [EDGE])
    for zeros in 16, 8, 4, 2, 1:
        labels = _rejoined(graph, labels, "0" * zeros + EDGE, EDGE)
    return _rejoined(graph, labels, EDGE, "")


def _look_up(graph: Graph, labels: Value, codes: Mapping[str, int | None]) -> Value:
    table = {word: BLANK if code is None else code for word, code in {"": None, **codes}.items()}
    entries = {"keys_strings": list(table), "values_int64s": list(table.values()), "default_int64": UNMATCHED}
    return graph("LabelEncoder", labels, domain="ai.onnx.ml", **entries)


def _level_codes(graph: Graph, schema: Schema) -> Value:
    """[row, category]: each label's level, or a negative number."""
    categories = [each for each in schema.columns if each.levels]
    spellings = [level_spellings(each, schema) for each in categories]
    as_written = [
        {level: code for code, level in enumerate(each.levels)} | own.exact
        for each, own in zip(categories, spellings, strict=True)
    ]
    columns = [graph("Unsqueeze", each.name, [1]) for each in categories]

    def match_the_rest(_: Value, codes: Value) -> Value:
        rest = graph("Where", graph("Equal", codes, UNMATCHED), graph("Concat", *columns, axis=1), [""])
        distinct, _, places = graph.several(3, "Unique", rest)
        places = graph("Reshape", places, graph("Shape", codes))
        # With a word among them, splitting always gives a first part.
        labels = graph("Unsqueeze", graph("Concat", distinct, ["word"], axis=0), [1])
        folded = _folded(graph, labels, schema)
        attempts: list[tuple[Value, list[Mapping[str, int | None]]]] = [
            (_rejoined(graph, labels, "", " "), [own.exact for own in spellings]),
            (folded, [own.folded for own in spellings]),
            (_as_decimals(graph, folded), [own.decimals for own in spellings]),
        ]
        for words, tables in attempts:
            found = graph("Concat", *(_look_up(graph, words, table) for table in tables), axis=1)
            codes = graph("Where", graph("Equal", codes, UNMATCHED), graph("GatherElements", found, places), codes)
        return codes

    codes = graph("Concat", *(_look_up(graph, *pair) for pair in zip(columns, as_written, strict=True)), axis=1)
    # Folding is slow, so it runs once if some label needs it, and otherwise not at all.
    unmatched = graph("ReduceSum", graph("Cast", graph("Equal", codes, UNMATCHED), to=INTEGER), keepdims=0)
    return graph.repeat(graph("Min", unmatched, 1), codes, INTEGER, match_the_rest)


def _encoded(graph: Graph, schema: Schema) -> list[Value]:
    """[column]"""
    if schema.level_counts.any():
        codes = graph("Cast", _level_codes(graph, schema), to=DOUBLE)
        codes = graph("Where", graph("Less", codes, 0.0), np.nan, codes)
    values, positions = [], count()
    for feature in schema.columns:
        value = graph("Gather", codes, next(positions), axis=1) if feature.levels else feature.name
        if feature.kind == "number":
            for blank in missing_numbers(schema):
                value = graph("Where", graph("Equal", value, blank), np.nan, value)
        values.append(value)
    return values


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
    values = with_features(graph, formula, _encoded(graph, formula.table))
    x = graph("Concat", *(graph("Unsqueeze", value, [1]) for value in values), axis=1)
    walk = Walk(graph, trees, x)
    scores = graph("Expand", formula.base, graph("Concat", walk.rows, [1], axis=0))
    scores = graph("Add", scores, walk.median()) if trees.by_median else walk.total(scores)
    if formula.lines:
        scores = graph("Add", scores, _lines(graph, formula, x))
    offset = schema.offset if formula.derived_offset is None else values[formula.derived_offset]
    return graph("Add", scores, graph("Unsqueeze", offset, [1])) if offset else scores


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
        mean = graph("Exp", graph("Clip", columns[0], "", LARGEST_LOG)) if target.transform else columns[0]
        return [graph.output(mean, "prediction", DOUBLE)]
    if formula.cutoff is None:
        is_best = graph("GreaterOrEqual", graph("Div", means, TIE), graph("ReduceMax", means, [1]))
        choice = graph("ArgMax", graph("Cast", is_best, to=DOUBLE), axis=1, keepdims=0)
    else:
        choice = graph("Cast", graph("GreaterOrEqual", columns[1], formula.cutoff * TIE), to=INTEGER)
    kind = helper.np_dtype_to_tensor_dtype(target.labels.dtype)
    shares = [graph.output(value, name, DOUBLE) for value, name in zip(columns, formula.outputs[1:], strict=True)]
    return [graph.output(graph("Gather", target.labels, choice), "prediction", kind), *shares]


def to_onnx(formula: Formula) -> bytes:
    if taken := [name for name in formula.inputs if name in formula.outputs]:
        raise UserError(f"ONNX cannot have an input and a result both named {taken[0]!r}. Rename the column and refit.")
    graph = Graph({*formula.inputs, *formula.outputs})
    outputs = _results(graph, formula, _link(graph, formula, _scores(graph, formula)))
    kinds = dict.fromkeys(formula.inputs, "number") | {each.name: each.kind for each in formula.table.columns}
    inputs = [column(name, STRING if kind == "category" else DOUBLE) for name, kind in kinds.items()]
    operator_sets = OPERATOR_SETS | {"": TEXT_OPERATOR_SET} if "category" in kinds.values() else OPERATOR_SETS
    opsets = [helper.make_opsetid(*each) for each in operator_sets.items()]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "treecli", inputs, outputs, graph.constants),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="treecli",
    )
    # Numbers, dates and times are all doubles, so the inputs alone do not say how to prepare a column.
    missing = sorted(MISSING_WORDS | {token.lower() for token in formula.schema.missing})
    helper.set_model_props(model, {"kinds": json.dumps(kinds), "missing": json.dumps(missing)})
    return model.SerializeToString()
