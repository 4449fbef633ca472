"""Exports compute derived columns and a stage's features as `predict` does."""

import itertools
import json
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import get_args

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.output.export.engines import assert_agrees
from tests.output.export.staged import arithmetic, cross, rotation, staged
from tests.output.export.test_agreement import SMALL, new_rows
from tests.support import mixed_table
from treecli.data.schema import Column
from treecli.features.calendar import LEVELS, CalendarPart, Part
from treecli.features.stage import FeatureStage, Transformer
from treecli.features.target_encoding import LevelEffect
from treecli.features.trend import Trend
from treecli.model.abilities import TreePredictor
from treecli.model.pipeline import after_stage
from treecli.trees.ensemble import NODE, make_ensemble

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def with_moments(table, seed):
    minutes = np.random.default_rng(seed).integers(0, 3_000_000, len(table))
    moments = pd.Series(pd.Timestamp("1967-01-01") + pd.to_timedelta(minutes, unit="min"))
    return table.assign(moment=moments.astype(str).mask(minutes % 17 == 0))


def every_kind(family, classes):
    """The values are size, count, colour, noise, moment, the derived ratio, and then what is made."""
    makers = [
        lambda _: CalendarPart((4,), (1.0,), "weekday", True),
        lambda _: CalendarPart((4,), (1.0,), "hour", False),
        lambda _: arithmetic(0, "/", 1),
        lambda _: arithmetic(7, "/", 1),
        lambda _: arithmetic(5, "*", 0),
        partial(rotation, inputs=(0, 3, 8)),
        partial(cross, inputs=(1, 2)),
        partial(cross, inputs=(2, 6), skip=1),
    ]
    table, derive = with_moments(mixed_table(300, classes), 0), "ratio = (size - 1) / sqrt(count)"
    return staged(table, makers, family, (0, 2), derive, **SMALL[family]), with_moments(new_rows(), 1)


CASES |= {f"{family}-0": partial(every_kind, family, 0) for family in SMALL}
CASES |= {f"{family}-3": partial(every_kind, family, 3) for family in ("gbm", "linear")}


def revealing(model, transformers, rows):
    """A model whose prediction moves with any change in a feature: a stump for each value that it has in `rows`."""
    stage = FeatureStage.adding(transformers, len(model.schema.columns))
    values = stage.values(model.read(rows.assign(y=0.5)).x, None)[-len(transformers) :]
    columns, nodes, ranks = stage.columns(model.schema), [], np.arange(2**15, dtype=np.int16)
    for feature, own in enumerate(values, stage.column_count):
        for value in np.unique(own[np.isfinite(own)]):
            for threshold in value, np.nextafter(value, np.inf):
                if value == 0 and threshold:
                    threshold = 1e-200
                nodes += [(threshold, feature, 1, 0, 0, False, bool(columns[feature].levels))]
                nodes += [(np.nan, 0, 1, 0, 0, False, False), (np.nan, 0, 2, 1, 0, False, False)]
    starts = np.arange(0, len(nodes) + 1, 3)
    trees = make_ensemble(np.array(nodes, dtype=NODE), starts, np.array([[0.0], [1.0]]), ranks, np.zeros(1))
    trees = trees._replace(tree_weights=np.random.default_rng(0).uniform(1, 2, len(starts) - 1))
    return replace(model, predictor=after_stage(stage, TreePredictor("identity", trees))), rows


def of_columns(rows, **settings):
    table = rows.replace([np.inf, -np.inf], np.nan).assign(y=np.arange(len(rows)) / 7)
    return treecli.fit(table, "y", model="cart", xval=0, max_depth=1, features=list(rows), **settings)


@case
def the_calendar():
    days = ["0001-01-01", "1600-02-29", "1899-12-31", "1900-03-01", "1969-12-31", "2000-02-29", "2000-12-31"]
    days += ["2023-01-01", "2024-12-31", "2100-02-28", "2100-03-01", *(f"2025-{m:02}-28" for m in range(1, 13))]
    moments = [f"{day} {clock}" for day in days for clock in ("00:00:00", "07:13:00", "23:59:59")]
    rows = pd.DataFrame({"moment": [*moments, "9999-12-31 23:59:59", None]})
    parts = [CalendarPart((0,), (1.0,), part, False) for part in get_args(Part)]
    return revealing(of_columns(rows), parts + [CalendarPart((0,), (1.0,), part, True) for part in LEVELS], rows)


@case
def trends_and_level_effects():
    rows = pd.DataFrame({"day": [-np.inf, 1, 10, 15, 20, 30, 99, np.nan], "shop": [*"abcabca", None]})
    trend = Trend((0,), (1.0,), np.array([10.0, 20, 30]), np.array([5.0, 15, 25, 35]))
    return revealing(of_columns(rows), [trend, LevelEffect((1,), (1.0,), np.array([0.1, -2, 0.3, 1e-9]))], rows)


@case
def a_default_gbm():
    table = with_moments(mixed_table(150), 0).assign(y=lambda rows: rows.y + rows.noise * rows["count"])
    model = treecli.fit(table, "y", bags=2, learning_rate=0.5)
    assert {"arithmetic", "rotation", "calendar"} <= set(treecli.show(model, "features").kind)
    return model, with_moments(new_rows(), 1)


@case
def the_ends_of_arithmetic():
    ends = [0, 3, -7, 0.1, 1e200, -1.5e308, 1.2e308, 1e-200, np.inf, -np.inf, np.nan]
    rows = pd.DataFrame(itertools.product(ends, ends), columns=["a", "b"], dtype=float)
    model = of_columns(rows.clip(-9, 9))
    transformers = [arithmetic(0, operator, 1) for operator in "-*/"]
    return revealing(model, transformers, rows)


@case
def whole_numbers_are_divided_as_doubles():
    rows = pd.DataFrame({"a": [7, 1, 2**40, -3, 0] * 4, "b": [2, 3, 2**40, 0] * 5})
    return revealing(of_columns(rows), [arithmetic(0, "/", 1), arithmetic(0, "*", 1)], rows)


@case
def a_long_rotation_keeps_its_order():
    values = np.random.default_rng(0).normal(size=(70, 25))
    rows = pd.DataFrame(values.T).add_prefix("n")
    transformer = replace(rotation(values, tuple(range(70))), centres=np.zeros(70))
    model = of_columns(rows)
    rows.iloc[:4, :9] = np.array([[np.nan], [np.inf], [-np.inf], [5e-324]])
    return revealing(model, [transformer], rows)


@case
def crosses_of_numbers():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"a": [*random.normal(size=56), 0, -0.0, np.inf, np.nan], "b": random.integers(0, 3, 60)})
    known = rows[20:].to_numpy().T
    return revealing(of_columns(rows), [cross(known, (0,)), cross(known, (1, 0), skip=1)], rows)


@case
def crosses_of_thousands_of_levels():
    random = np.random.default_rng(0)
    shop, item = random.integers(0, 300, 6000), random.integers(0, 12, 6000)
    table = pd.DataFrame({"shop": [f"s{each}" for each in shop], "item": item, "y": np.sin(shop * item)})
    model = staged(table, [partial(cross, inputs=(0, 1), skip=1)], "gbm", trees=12, bags=2, max_depth=3)
    assert len(model.feature_schema.columns[2].levels) > 2000
    return model, pd.concat([table[:150], table[:20].assign(shop="new"), table[:20].assign(item=40)])


@case
def a_cross_of_logarithms():
    values = np.random.default_rng(0).uniform(0.5, 2, 200)
    table = pd.DataFrame({"a": values.repeat(3), "y": np.sin(values.repeat(3) * 1000)})
    model = staged(table, [partial(cross, inputs=(1,))], "linear", derive="l=log(a)")
    return model, pd.DataFrame({"a": [*values, *(values[:9] + 1e-9), -1]})


@case
def every_operation():
    derive = ["a = -size * 2 + 1/3", "b = log(count) - abs(a)", "c = 1 / (2 / count) + sqrt(size)", "d = size"]
    derive += ["e = count / 0 + 1", "f = noise + 1 / 0", "g = 0 * size + 0 / count - noise"]
    features = ["b", "c", "d", "e", "f", "g", "colour"]
    return treecli.fit(mixed_table(), "y", model="linear", derive=derive, features=features), new_rows()


@case
def the_longest_expression():
    derive = "long = " + " + ".join(["size"] * 101)
    return treecli.fit(mixed_table(), "y", model="linear", derive=derive), new_rows()


@case
def derived_target_offset_and_category():
    table = with_moments(mixed_table(), 0).assign(start="1960-01-01", y=lambda rows: rows.y.abs().round())
    derive = {"claims": "y * 2", "o'f\"f": "log(noise + 1)", "half": "count / 2", "age": "moment - start"}
    roles = {"offset": "o'f\"f", "categorical": "half", "drop": ["noise", "count", "start", "moment"]}
    model = treecli.fit(table, "claims", derive=derive, loss="poisson", trees=20, **roles)
    rows = with_moments(new_rows(), 1).assign(start="1961-02-03", noise=0.4)
    return model, rows.assign(count=rows["count"] + 1)


@cache
def prepared(name):
    model, rows = CASES[name]()
    return model, rows, model.predict(rows).reset_index(drop=True)


@pytest.mark.parametrize("name", CASES)
def test_the_export_agrees_with_predict(name, engine):
    model, rows, expected = prepared(name)
    assert expected.iloc[:, -1].nunique() > 3
    assert_agrees(engine(model, rows), expected)


def test_a_row_whose_offset_is_not_finite_gets_no_prediction(engine):
    model, rows, _ = prepared("derived_target_offset_and_category")
    assert engine(model, rows[:2].assign(noise=[-1, 1.0])).prediction.isna().tolist() == [True, False]


def test_a_cross_is_spelled_once_for_each_bag_however_many_trees_cut_it():
    model, _, _ = prepared("crosses_of_thousands_of_levels")
    nodes, levels = model.learner.trees.nodes, len(model.feature_schema.columns[2].levels)
    assert (nodes["feature"] == 2).sum() > 50
    assert len(treecli.export(model, "sql")) < 30 * levels


@dataclass(frozen=True, eq=False)
class Initial(Transformer):
    kind = "spelling"

    factor: float = 1.0

    def columns(self, inputs):
        return [Column("initial")]

    def transform(self, inputs, texts):
        return inputs[0][None] * self.factor

    def check(self, inputs):
        pass


@pytest.mark.parametrize("form", ["sql", "onnx", "json"])
def test_a_transformer_without_a_spelling_is_refused_only_if_it_is_used(form):
    pytest.importorskip("onnx")
    used = staged(mixed_table(), [lambda _: Initial((2,), (1.0,))], "cart", (2,), xval=0)
    with pytest.raises(treecli.UserError, match=r"spelling features of 'colour'.*drop='colour'.*categorical='colour'"):
        treecli.export(used, form)
    unused = staged(mixed_table(), [lambda _: Initial((2,), (1.0,), 0.0)], "gbm", trees=1, max_depth=1)
    assert treecli.export(unused, form) == treecli.export(replace(unused, predictor=unused.learner), form)


def test_json_changes_its_version_only_with_features():
    plain = json.loads(treecli.export(treecli.fit(mixed_table(), "y", model="linear"), "json"))
    assert plain["version"] == 1 and "features" not in plain
    document = json.loads(treecli.export(prepared("derived_target_offset_and_category")[0], "json"))
    assert document["version"] == 2
    assert [each["name"] for each in document["columns"]] == ["size", "colour", "count", "noise", "moment", "start"]
