"""One row from a dict, and rows in stretches, against `predict` of a whole frame."""

import copy

import numpy as np
import pandas as pd
import pytest

import treecli
from treecli.model import model as model_module


def table(classes=0, rows=300):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "Floor Area": random.normal(size=rows),
            "age": np.where(random.random(rows) < 0.2, np.nan, random.integers(9, size=rows)),
            "town": random.choice(["Ames", "Boone", "1", None], rows),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=rows), "D"),
            "new": random.random(rows) < 0.5,
            "base": random.random(rows),
        }
    )
    y = frame["Floor Area"] + frame["age"].fillna(9) / 4 + (frame["town"] == "Ames") + frame["sold"].dt.month / 6
    return frame.assign(y=pd.qcut(y, classes, labels=False).map("c{}".format) if classes else y)


ODD_CELLS = [
    *({"town": cell} for cell in (" ames ", "Nowhere", 1, 1.0, "", np.nan, "unknown")),
    *({"age": cell} for cell in (None, "3", "NA", 8, np.float32(2), True, pd.NA)),
    *({"sold": cell} for cell in ("2021-03-04", "25/12/2020", None)),
    {"Floor Area": None},
    {"new": "yes"},
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("classes", "settings", "asked"),
    [
        (0, {"holdout": 0.3}, {"interval": 0.8}),
        (0, {"offset": "base"}, {}),
        (0, {"derive": ["twice=age * 2"]}, {}),
        (2, {}, {"cutoff": 0.2}),
        (3, {}, {"missing": ["8", "Boone"]}),
    ],
)
def test_one_row_equals_predict(classes, settings, asked):
    frame = table(classes)
    model, rows = treecli.fit(frame, "y", trees=20, **settings), frame.head(12).to_dict("records")
    assert [model.predict_one(row, **asked) for row in rows] == model.predict(frame.head(12), **asked).to_dict(
        "records"
    )
    for cells in ODD_CELLS:
        row = {name.lower().replace(" ", "_"): cell for name, cell in reversed((rows[0] | cells).items())}
        assert [model.predict_one(row, **asked)] == model.predict(pd.DataFrame([row]), **asked).to_dict("records"), (
            cells
        )
    assert copy.deepcopy(model).predict_one(rows[0]) == model.predict_one(rows[0])


def test_one_row_is_refused_as_a_table_is():
    model, row = treecli.fit(table(), "y", trees=2), table().iloc[0].to_dict()
    for bad, words in ({"age": 1}, "lacks the columns"), (row | {"age": "old"}, "'old'"), ([1], "must be a dict"):
        with pytest.raises(treecli.UserError, match=words):
            model.predict_one(bad)


def test_stretches_change_neither_predictions_nor_metrics(monkeypatch):
    frame = table(5, 600)
    model, rows = treecli.fit(frame[:300], "y", trees=2, max_depth=2, weight="base"), frame[300:].query("y != 'c1'")

    def results():
        return model.predict(rows, keep=["town"]), model.evaluate(rows), model.evaluate(rows, table="confusion")

    expected = results()
    monkeypatch.setattr(model_module, "PREDICTIONS_AT_A_TIME", 170)
    monkeypatch.setattr(model_module, "MOST_PREDICTIONS_HELD", 170)
    assert max(map(len, model.predict_batches(rows))) == 34
    for found, whole in zip(results(), expected, strict=True):
        pd.testing.assert_frame_equal(found, whole, rtol=1e-12)
