"""A model as one JSON document, in the format that docs/methods/export.md describes."""

import json
import math
from typing import Any

from treecli.data.binning import Axis
from treecli.data.schema import Column, Schema
from treecli.features.arithmetic import Arithmetic, Rotation
from treecli.features.calendar import CalendarPart
from treecli.features.crosses import Cross
from treecli.features.expression import Expression
from treecli.features.stage import Transformer
from treecli.features.target_encoding import LevelEffect
from treecli.features.trend import Trend
from treecli.output.export.features import tolerances
from treecli.output.export.formula import Formula, require_size
from treecli.output.export.spellings import PADDING, level_spellings, replacements
from treecli.trees.ensemble import AS_MISSING, Ensemble, Node

VERSION, VERSION_WITH_FEATURES = 1, 2  # a model that needs nothing of the second keeps to the first
MOST_NODES = 10_000_000
LABEL_STEPS = (
    "Trim white space, and look the label up in its column's spellings.exact, where null means missing.",
    "Failing that, replace each pair of `replace` in turn, turn A-Z into a-z, trim the characters of `trim`, "
    "make each run of spaces one space, and look it up in spellings.folded.",
    "Failing that, also turn commas into points, drop the zeros at the end, and look it up in spellings.decimals.",
    "Failing that, it is missing.",
)


def _limit(value: float) -> float | str:
    """JSON has no number for infinity."""
    return value if math.isfinite(value) else "Infinity" if value > 0 else "-Infinity"


def _column(column: Column, schema: Schema) -> dict[str, Any]:
    written: dict[str, Any] = {"name": column.name, "kind": column.kind}
    if column.levels:
        written |= {"levels": column.levels, "spellings": level_spellings(column, schema)._asdict()}
    if column.unit:
        written["unit"] = column.unit
    return written


def _label_matching(schema: Schema) -> dict[str, Any] | None:
    if not schema.level_counts.any():
        return None
    return {"steps": LABEL_STEPS, "replace": list(replacements(schema.columns).items()), "trim": " " + PADDING}


def _axis(axis: Axis) -> dict[str, Any]:
    if axis.is_category:
        return {"column": axis.column, "level_cells": axis.level_cells.tolist()}
    return {"column": axis.column, "cuts": list(map(_limit, axis.cuts.tolist()))}


def _feature(transformer: Transformer, tolerances: list[float] | None) -> dict[str, Any]:
    match transformer:
        case Expression(derivation=derivation):
            inputs = {name: {"input": at} for at, name in enumerate(derivation.reads)}
            return {"expression": derivation.fold(inputs, _operation)}
        case Arithmetic():
            return {"expression": _operation(transformer.operator, {"input": 0}, {"input": 1})}
        case CalendarPart():
            return {"part": transformer.part, "is_category": transformer.is_category}
        case Rotation():
            return {key: getattr(transformer, key).tolist() for key in ("weights", "centres", "lows", "highs")}
        case LevelEffect():
            return {"effects": transformer.effects.tolist()}
        case Trend():
            return {"cuts": transformer.cuts.tolist(), "middles": transformer.middles.tolist()}
    assert isinstance(transformer, Cross)
    known = [list(map(_limit, each.tolist())) for each in transformer.known]
    return {"known": known, "tolerances": tolerances, "keys": transformer.keys.tolist()}


def _operation(operation: str, *operands: Any) -> dict[str, Any]:
    return {"operation": operation, "of": [None if each != each else each for each in operands]}


def _features(formula: Formula) -> dict[str, Any]:
    if not formula.transformers:
        return {}
    slack = tolerances(formula.transformers, formula.column_count)
    features = [
        {"name": formula.schema.columns[value].name, "kind": each.kind, "inputs": list(map(int, each.inputs))}
        | _feature(each, slack.get(value))
        for value, each in enumerate(formula.transformers, formula.column_count)
    ]
    return {"features": features, "derived_offset": formula.derived_offset}


class _Trees:
    def __init__(self, trees: Ensemble, schema: Schema) -> None:
        require_size(len(trees.nodes) + trees.values.size // 8, MOST_NODES, "JSON")
        self.trees, self.level_counts = trees, schema.level_counts
        self.rankings: dict[bytes, tuple[int, list[int | None]]] = {}

    def _split(self, split: Node) -> dict[str, Any]:
        written = {"column": int(split["feature"]), "threshold": _limit(float(split["threshold"]))}
        if split["by_level"]:
            ranks = self.trees.level_ranks[split["slot"] :][: self.level_counts[split["feature"]]]
            if (key := ranks.tobytes()) not in self.rankings:
                self.rankings[key] = len(self.rankings), [None if r == AS_MISSING else r for r in ranks.tolist()]
            written["ranking"] = self.rankings[key][0]
        return written

    def _node(self, index: int) -> dict[str, Any]:
        trees, node = self.trees, self.trees.nodes[index]
        if math.isnan(node["threshold"]):
            return {"value": trees.values[node["slot"]].tolist()}
        left, missing = int(node["left"]), "right" if node["missing_right"] else "left"
        written = self._split(node) | {"left": left, "right": left + 1, "missing": missing}
        if len(trees.surrogates):
            own = trees.surrogates[trees.surrogate_starts[index] : trees.surrogate_starts[index + 1]]
            written["surrogates"] = [self._split(each) | {"flipped": bool(each["flipped"])} for each in own]
        return written

    def document(self) -> dict[str, Any]:
        trees = self.trees
        spans = zip(trees.tree_weights, trees.tree_outputs.tolist(), trees.starts, trees.starts[1:], strict=False)
        written = [
            {"weight": weight, "output": output, "nodes": list(map(self._node, range(start, stop)))}
            for weight, output, start, stop in spans
        ]
        rankings = [ranks for _, ranks in self.rankings.values()]
        return {"combine": "median" if trees.by_median else "sum", "trees": written, "rankings": rankings}


def to_json(formula: Formula, family: str) -> str:
    schema, target = formula.table, formula.schema.target
    no_trees = {"combine": "sum", "trees": [], "rankings": []}
    document = {
        "format": "treecli-export",
        "version": VERSION_WITH_FEATURES if formula.transformers else VERSION,
        "family": family,
        "columns": [_column(column, schema) for column in schema.columns],
        **_features(formula),
        "label_matching": _label_matching(schema),
        "missing": schema.missing,
        "offset": schema.offset,
        "target": {"name": target.name, "classes": target.labels.tolist(), "transform": target.transform},
        "link": formula.link,
        "cutoff": formula.cutoff,
        "base": formula.base.tolist(),
        **(no_trees if formula.trees is None else _Trees(formula.trees, formula.schema).document()),
        "tables": [{"axes": list(map(_axis, axes)), "scores": scores.tolist()} for axes, scores in formula.tables],
        "lines": [line._asdict() | {"slopes": line.slopes.tolist()} for line in formula.lines],
    }
    return json.dumps(document, allow_nan=False, separators=(",", ":")) + "\n"
