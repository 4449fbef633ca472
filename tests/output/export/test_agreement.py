"""Every export gives what `predict` gives."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.output.export.engines import assert_agrees
from tests.support import mixed_table
from treecli.model.abilities import TreePredictor
from treecli.trees.ensemble import NODE, make_ensemble

SMALL = {
    "cart": {"cp": 0.002, "xval": 0},
    "chaid": {},
    "forest": {"trees": 4},
    "adaboost": {"trees": 18},
    "gbm": {"trees": 12, "max_depth": 3},
    "ebm": {"trees": 15, "interactions": 2, "pair_bins": 8},
    "bart": {"trees": 4, "chains": 1, "burn": 10, "draws": 10},
    "linear": {},
}
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def new_rows():
    rows = mixed_table(80, seed=1).drop(columns="y").astype({"count": float})
    rows.loc[:9, "colour"] = "unseen"
    rows.loc[5:14, ["count", "noise"]] = np.nan
    rows.loc[8:11, "size"] = np.nan
    rows.loc[20:21, "size"] = [np.inf, -np.inf]
    return rows


def of_family(family, classes):
    return lambda: (treecli.fit(mixed_table(300, classes), "y", model=family, **SMALL[family]), new_rows())


CASES |= {
    f"{name}-{count}": of_family(name, count) for name in SMALL for count in (0, 2, 3)[: 1 if name == "bart" else 3]
}


@case
def splits_on_being_blank():
    table = mixed_table().assign(y=lambda rows: rows.y + 30 * rows["size"].isna() - 20 * rows["colour"].isna())
    model = treecli.fit(table, "y", model="cart", cp=0.001)
    assert {"size is blank", "colour is blank"} <= set(treecli.show(model, "nodes")["rule"])
    return model, new_rows()


@case
def log_target():
    table = mixed_table().assign(y=lambda rows: np.exp(rows.y))
    return treecli.fit(table, "y", transform="log", trees=5), new_rows()


@case
def poisson_with_offset():
    table = mixed_table().assign(y=lambda rows: rows.y.abs().round(), exposure=lambda rows: rows.noise - 1)
    return treecli.fit(table, "y", loss="poisson", offset="exposure", trees=5), new_rows().assign(exposure=0.7)


@case
def stored_cutoff_and_whole_labels():
    table = mixed_table().assign(y=lambda rows: np.where(rows.y > 0, 7, -1))
    return replace(treecli.fit(table, "y", trees=5), cutoff=0.3), new_rows()


@case
def flag_labels_and_tied_votes():
    table = mixed_table().assign(y=lambda rows: rows.noise.rank() % 2 == 0).head(40)
    model = treecli.fit(table, "y", model="forest", trees=70, min_split=2)
    votes = model.predictor.trees._replace(values=np.eye(2)[model.predictor.trees.values.argmax(axis=1)])
    model = replace(model, predictor=replace(model.predictor, trees=votes))  # smoothed leaves never tie
    rows = mixed_table(2000, seed=2)
    rows = rows[np.isclose(model.predict(rows)["p_True"], 0.5)]
    assert len(rows) > 5
    return model, rows


@case
def fractional_labels():
    table = mixed_table().assign(y=lambda rows: np.where(rows.y > 0, 0.1, 2.5))
    return treecli.fit(table, "y", task="classification", trees=5), new_rows()


def far_out(classes, **settings):
    """Scores whose exponentials, and values whose products, leave the range of a double."""
    table = mixed_table(classes=classes)
    model = treecli.fit(table if classes else table.assign(y=np.exp(table.y)), "y", model="linear", **settings)
    sizes = [1e3, 1e6, 1e60, 1.7e308, 5e-324, 1e-310]
    return model, new_rows()[:12].assign(size=[*sizes, *np.negative(sizes)])


CASES |= {
    "far_out-0": lambda: far_out(0, transform="log"),
    "far_out-2": lambda: far_out(2),
    "far_out-3": lambda: far_out(3),
}


@case
def awkward_text():
    names = {"size": "o'neil\" --", "colour": "a.b; DROP TABLE data", "count": "_1", "noise": "x0"}
    levels = {"red": "it's", "green": 'say "\\', "blue": "é\n%", "a": "'); --", "b": '"b"'}
    table = mixed_table(classes=2).replace(levels).rename(columns=names)
    return treecli.fit(table, "y", trees=5), new_rows().replace(levels).rename(columns=names)


@case
def neighbouring_doubles():
    values = np.append(np.random.default_rng(0).normal(size=30), [0, 1e-9, 20240101, 1e12])
    table = pd.DataFrame({"x": np.append(values, np.nextafter(values, np.inf)), "y": np.repeat([0.5, 9.5], 34)})
    table = table.assign(y=table.y + np.arange(68)).query("x == 0 or abs(x) > 1e-300")
    model = treecli.fit(table, "y", model="cart", cp=0, min_split=2, min_leaf=1, xval=0)
    assert model.predict(table).prediction.nunique() > 50
    return model, table


@case
def dates_and_times():
    moments = pd.Timestamp("1899-06-01") + pd.to_timedelta(np.arange(120) * 15_013, unit="h")
    table = pd.DataFrame({form: moments.strftime(form) for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%H:%M")})
    table = table.set_axis(["day", "moment", "clock"], axis=1).assign(y=np.random.default_rng(0).normal(size=120))
    table.loc[:3, "day"] = None
    model = treecli.fit(table, "y", model="linear")
    assert [column.kind for column in model.schema.columns] == ["date", "date", "time"]
    return model, table


@case
def many_levels():
    codes = np.random.default_rng(0).integers(0, 150, 1500)
    table = pd.DataFrame({"shop": [f"s{code}" for code in codes], "y": np.sin(codes)})
    rows = pd.DataFrame({"shop": [None, *(f"s{code}" for code in range(160))]})
    return treecli.fit(table, "y", trees=6), rows


@case
def oblivious_trees():
    return treecli.fit(mixed_table(), "y", trees=30, growth="oblivious", max_depth=4), new_rows()


@case
def no_split():
    return treecli.fit(mixed_table(), "y", model="cart", cp=0.99), new_rows()


def with_trees(lefts, thresholds, copies):
    """A model of one column `x` with copies of a tree that is given by hand."""
    model = treecli.fit(pd.DataFrame({"x": np.arange(30.0), "y": np.arange(30.0)}), "y", model="linear")
    nodes = np.zeros(len(lefts), dtype=NODE)
    nodes["left"], nodes["threshold"], nodes["slot"] = lefts, thresholds, np.arange(len(lefts))
    values, starts = np.arange(len(lefts), dtype=float)[:, None], np.arange(copies + 1) * len(lefts)
    trees = make_ensemble(np.tile(nodes, copies), starts, values, np.empty(0, np.int16), np.zeros(1))
    return replace(model, predictor=TreePredictor("identity", trees)), pd.DataFrame({"x": np.linspace(-5, 1205, 61)})


@case
def thousands_of_trees():
    model, rows = with_trees([1, 1, 2], [600, np.nan, np.nan], 2100)
    return model, rows[::20]


@case
def a_chain_of_1200_splits():
    index = np.arange(2401)
    is_split = (index % 2 == 0) & (index < 2400)
    return with_trees(index + is_split, np.where(is_split, index / 2, np.nan), 1)


@case
def a_full_tree_of_depth_10():
    index = np.arange(2047)
    width = 2 ** np.floor(np.log2(index + 1))
    thresholds = np.where(index < 1023, (index + 1.5 - width) / width * 1200, np.nan)
    return with_trees(np.where(index < 1023, 2 * index + 1, index), thresholds, 1)


@cache
def prepared(name):
    model, rows = CASES[name]()
    return model, rows, model.predict(rows)


@pytest.mark.parametrize("name", CASES)
def test_the_export_agrees_with_predict(name, engine):
    model, rows, expected = prepared(name)
    assert_agrees(engine(model, rows), expected)


@pytest.mark.parametrize("name", CASES)
def test_postgres_agrees_on_a_table_of_text(name, on_postgres):
    model, rows, expected = prepared(name)
    assert_agrees(on_postgres.score(model, rows, types=dict.fromkeys(rows, "text")), expected)
