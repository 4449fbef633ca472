"""Running exports in other programs. Each function gives a frame like that of `predict`."""

import bisect
import json
import math
import operator
import re
import sqlite3
from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timedelta
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import treecli
from treecli.output.export import sql_trees


def in_sqlite(query, frame, table="data"):
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql(table, database, index=False)
        return pd.read_sql(query, database)


def in_duckdb(query, frame, table="data"):
    with pytest.importorskip("duckdb").connect(config={"threads": 1}) as database:
        database.register(table, frame)
        return database.execute(query).df()


class Database(NamedTuple):
    dialect: str | None
    run: Callable
    large_from: int = sql_trees.LEAST_NODES

    def score(self, model, frame, table="data", **options):
        with patch.object(sql_trees, "LEAST_NODES", self.large_from):
            return self.run(treecli.export(model, "sql", table=table, dialect=self.dialect), frame, table, **options)


def plain_inputs(model, frame):
    """Numbers and text, with dates as days and times as hours."""
    inputs = {}
    for column in (*model.schema.columns, *(model.schema.sources or ())):
        if (cells := frame.get(column.name)) is None:
            continue
        if column.levels:
            inputs[column.name] = np.array(["" if pd.isna(cell) else str(cell) for cell in cells], dtype=object)
        elif column.kind == "number":
            inputs[column.name] = cells.to_numpy(float)
        else:
            inputs[column.name] = np.array([column.parse(cell) for cell in cells.fillna("")])
    offset = model.schema.offset
    return inputs | ({offset: frame[offset].to_numpy(float)} if offset in frame else {})


def in_onnxruntime(model, frame):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    onnx.checker.check_model(written := treecli.export(model, "onnx"), full_check=True)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(written, options, providers=["CPUExecutionProvider"])
    inputs = plain_inputs(model, frame)
    results = session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})
    return pd.DataFrame({output.name: values for output, values in zip(session.get_outputs(), results, strict=True)})


# From here on: a reader of the JSON format, written from docs/methods/export.md.


def _level(matching, spellings, label):
    if label.strip() in spellings["exact"]:
        return spellings["exact"][label.strip()]
    for old, new in matching["replace"]:
        label = label.replace(old, new)
    label = re.sub(" +", " ", label.encode().lower().decode().strip(matching["trim"]))
    return spellings["folded"].get(label, spellings["decimals"].get(label.replace(",", ".").rstrip("0")))


OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
OPERATIONS |= {"negate": operator.neg, "log": math.log, "sqrt": math.sqrt, "abs": abs}


def _evaluate(expression, inputs):
    if not isinstance(expression, dict):
        return expression
    if "input" in expression:
        return inputs[expression["input"]]
    if None in (operands := [_evaluate(each, inputs) for each in expression["of"]]):
        return None
    try:
        result = OPERATIONS[expression["operation"]](*map(float, operands))
    except (ValueError, ZeroDivisionError):
        return None
    return result if math.isfinite(result) else None


def _calendar(feature, days):
    if days is None or not -719_162 <= days < 2_932_897:
        return None
    moment, part = datetime(1970, 1, 1) + timedelta(milliseconds=round(days * 86_400_000)), feature["part"]
    parts = {"weekday": moment.weekday(), "day_of_year": moment.timetuple().tm_yday}
    return parts[part] if part in parts else getattr(moment, part) - (feature["is_category"] and part == "month")


def _cross(feature, inputs):
    key = 0
    for value, known, tolerance in zip(inputs, feature["known"], feature["tolerances"], strict=True):
        gaps = [] if value is None else [0 if value == float(each) else abs(value - float(each)) for each in known]
        key = key * (len(known) + 1) + (gaps.index(min(gaps)) + 1 if gaps and min(gaps) <= tolerance else 0)
    return feature["keys"].index(key) if key in feature["keys"] else None


def _with_features(document, row):
    for feature in document.get("features", ()):
        inputs = [row[at] for at in feature["inputs"]]
        if feature["kind"] == "rotation":
            total = 0.0
            for at, value in enumerate(inputs):
                if value is not None:
                    held = min(max(value, feature["lows"][at]), feature["highs"][at])
                    total += feature["weights"][at] * (held - feature["centres"][at])
            row.append(total)
        elif feature["kind"] == "target encoding":
            row.append(feature["effects"][0 if inputs[0] is None else 1 + inputs[0]])
        elif feature["kind"] == "trend":
            period = sum(cut <= (inputs[0] or 0) for cut in feature["cuts"])
            row.append(None if inputs[0] is None else feature["middles"][period])
        elif feature["kind"] == "calendar":
            row.append(_calendar(feature, *inputs))
        else:
            row.append(_cross(feature, inputs) if "keys" in feature else _evaluate(feature["expression"], inputs))
    return row


def _goes_right(document, node, row):
    for split in node, *node.get("surrogates", ()):
        value = row[split["column"]]
        if value is not None and "ranking" in split:
            value = document["rankings"][split["ranking"]][value]
        if value is not None:
            return (value >= float(split["threshold"])) != split.get("flipped", False)
    return node["missing"] == "right"


def _leaf(document, nodes, row):
    node = nodes[0]
    while "value" not in node:
        node = nodes[node["right" if _goes_right(document, node, row) else "left"]]
    return np.array(node["value"])


def _cell(axis, value):
    if value is None:
        return 0
    return 1 + bisect.bisect_right(axis["cuts"], value, key=float) if "cuts" in axis else axis["level_cells"][value]


def _scores(document, row):
    scores = np.array(document["base"])
    leaves = [(_leaf(document, tree["nodes"], row), tree) for tree in document["trees"]]
    if document["combine"] == "median":
        votes, weights = np.array(sorted((leaf[0], tree["weight"]) for leaf, tree in leaves)).T
        return scores + votes[np.argmax(weights.cumsum() >= weights.sum() / 2)]
    for leaf, tree in leaves:
        scores[tree["output"] :][: len(leaf)] += tree["weight"] * leaf
    for table in document["tables"]:
        found = table["scores"]
        for axis in table["axes"]:
            found = found[_cell(axis, row[axis["column"]])]
        scores += found
    for line in document["lines"]:
        if (value := row[line["column"]]) is not None:
            value = {-math.inf: line["lowest"], math.inf: line["highest"]}.get(value, value)
            scores += np.array(line["slopes"]) * np.clip((float(value) - line["centre"]) / line["spread"], -1e50, 1e50)
    return scores


def from_json(model, frame):
    document, inputs = json.loads(treecli.export(model, "json")), plain_inputs(model, frame)
    columns = []
    for column in document["columns"]:
        cells = inputs[column["name"]]
        if "levels" in column:
            columns.append([_level(document["label_matching"], column["spellings"], cell) for cell in cells])
        else:
            columns.append([None if math.isnan(cell) else cell for cell in cells])
    rows = [_with_features(document, list(row)) for row in zip(*columns, strict=True)]
    means = np.array([_scores(document, row) for row in rows])
    if (offset := document.get("derived_offset")) is not None:
        means += np.array([[row[offset]] for row in rows], dtype=float)
    means += inputs[document["offset"]][:, None] if document["offset"] else 0
    if document["link"] == "log":
        means = np.exp(np.minimum(means, 700))
    elif document["link"] != "identity":
        means = means * [0, 1] if document["link"] == "logit" else means
        means = np.exp(means - means.max(axis=1, keepdims=True))
        means /= means.sum(axis=1, keepdims=True)
    if not (classes := document["target"]["classes"]):
        means = np.exp(np.minimum(means, 600)) if document["target"]["transform"] else means
        return pd.DataFrame({"prediction": means[:, 0]})
    chosen = means.argmax(axis=1) if document["cutoff"] is None else (means[:, 1] >= document["cutoff"]) * 1
    shares = {f"p_{name}": means[:, index] for index, name in enumerate(classes)}
    return pd.DataFrame({"prediction": np.array(classes)[chosen], **shares})


EMBEDDED = {
    "plain in sqlite": Database(None, in_sqlite),
    "plain in duckdb": Database(None, in_duckdb),
    "sqlite": Database("sqlite", in_sqlite),
    "duckdb": Database("duckdb", in_duckdb),
    "duckdb as lists": Database("duckdb", in_duckdb, large_from=0),
}
OTHER_ENGINES = {"onnx": in_onnxruntime, "json": from_json}
DATABASES = [*EMBEDDED, "postgres"]
ENGINES = [*DATABASES, *OTHER_ENGINES]


def assert_agrees(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        if expected[name].dtype == float:
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-10, atol=1e-12)
        else:
            assert found[name].tolist() == expected[name].tolist()
