"""Overwriting a column of the rows equals overwriting it in the table and predicting."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import mixed_table
from treecli.inspection.dependence.derived import following_sources
from treecli.model.pipeline import Pipeline

DERIVE = ["step = size * noise", "ratio = step / count", "twice = 2 * ratio", "half = count / 2", "o = log(hours)"]


@cache
def fitted():
    table = mixed_table().assign(y=lambda rows: rows.y.abs().round(), hours=lambda rows: rows.noise + 1)
    table = table.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(400) * 37 % 90, unit="D"))
    table.loc[::9, "y"] = np.nan
    settings = {"drop": ["noise", "step"], "categorical": "half", "offset": "o", "loss": "poisson"}
    model = treecli.fit(table, "y", trees=40, derive=DERIVE, **settings)
    return model, table.dropna(subset="y")[5:50], model.read(table).take(np.arange(5, 50))


def overwritten(model, rows, values):
    positions = list(map(model.schema.find, values))
    predictor, rows = following_sources(model.predictor, rows, positions)
    predictor.check(rows.schema)
    x = rows.x.copy()
    x[positions] = np.array([*values.values()])[:, None]
    return predictor.predict(x, rows.offset)[:, 0]


@pytest.mark.parametrize(
    "values", [{"size": 0.7}, {"count": 0}, {"count": 3, "size": -1}, {"count": 9}, {"hours": 4, "size": 1}]
)
def test_derived_columns_follow_their_sources(values):
    model, table, rows = fitted()
    assert isinstance(model.predictor, Pipeline)
    np.testing.assert_allclose(overwritten(model, rows, values), model.predict(table.assign(**values)).prediction)


def test_an_overwritten_derived_column_stays_and_later_ones_follow_it():
    model, _, rows = fitted()
    x = rows.x.copy()
    for name, value in {"size": 1.0, "ratio": 0.25, "twice": 0.5}.items():
        x[model.schema.find(name)] = value
    expected = model.predictor.predict(x, rows.offset)[:, 0]
    np.testing.assert_array_equal(overwritten(model, rows, {"size": 1.0, "ratio": 0.25}), expected)


def test_nothing_changes_for_a_column_that_nothing_follows():
    model, _, rows = fitted()
    predictor, same = following_sources(model.predictor, rows, [model.schema.find("twice")])
    assert predictor is model.predictor and same is rows


@pytest.mark.parametrize("column", ["size", "count", "hours"])
def test_pdp_of_a_source_equals_overwriting_it_in_the_frame(column):
    model, table, _ = fitted()
    found = treecli.pdp(model, table, column, grid=5)
    expected = [model.predict(table.assign(**{column: value})).prediction.mean() for value in found[column]]
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(found.prediction, expected)
