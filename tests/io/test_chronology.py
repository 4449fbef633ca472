"""Rows in time order, dates beyond training, and groups that recur."""

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.io.tables import score, train
from treecli.data.splits import make_folds

DAYS = pd.Series(pd.date_range("2024-01-01", periods=120))


def series(when, name="when"):
    random = np.random.default_rng(0)
    return pd.DataFrame({name: list(when), "x": random.normal(size=len(when)), "y": random.normal(size=len(when))})


ORDERS = {
    "rising": DAYS,
    "falling": DAYS[::-1],
    "many rows a day": DAYS[:4].repeat(30),
    "stacked": pd.concat([DAYS, DAYS[30:], DAYS[10:]]),
    "short series": pd.concat([DAYS[:6]] * 20),
    "yyyymmdd": DAYS.dt.strftime("%Y%m%d").astype(int),
}


@pytest.mark.parametrize("order", ORDERS)
def test_rows_in_date_order_are_offered_time(order, notes):
    frame = series(ORDERS[order])
    train(frame.sample(frac=1, random_state=0))
    train(frame, time="when")
    train(frame.assign(part=np.arange(len(frame)) % 3), fold_column="part")
    assert "--time" not in notes.text
    train(frame)
    assert "--time 'when'" in notes.text


def test_a_sorted_amount_is_no_date(notes):
    train(series(np.arange(1600, 1900, 3), "area"))
    assert "--time" not in notes.text
    train(series(np.arange(1600, 1900, 3), "year"))
    assert "--time 'year'" in notes.text


@pytest.mark.parametrize(
    ("when", "settings", "last"),
    [(DAYS, {}, "2024-04-09"), (range(120), {"time": "when", "features": ["when", "x"]}, "99")],
)
def test_dates_beyond_training_are_counted(when, settings, last, notes):
    frame = series(when)
    schema = train(frame[:100], **settings).schema
    score(frame[:100], schema)
    assert "beyond" not in notes.text
    score(frame, schema)
    assert f"'when' 20 (after {last})" in notes.text


def panel():
    frame = series(DAYS[:40].repeat(6)).assign(store=np.tile(np.arange(6), 40))
    return frame.assign(y=frame["y"] + 10 * (frame["store"] % 3))


def test_recurring_groups_are_a_feature_and_time_decides(notes):
    data = train(panel(), time="when", group="store")
    assert data.group is None and data.schema.columns[data.schema.find("store")].kind == "category"
    assert all(data.time[earlier].max() < data.time[later].min() for earlier, later in make_folds(data, 5, 1))
    assert "'store' recur" in notes.text and data.schema.timeline == "when"
    assert train(panel(), time="when", group="store", drop=["store", "when"]).schema.names == ["x"]


def test_passing_groups_stay_together(notes):
    data = train(series(DAYS).assign(visit=np.arange(120) // 7, part=0), time="when", group="visit", drop=["part"])
    assert data.schema.names == ["when", "x"] and len(set(data.group)) == 18
    assert all(f"'{name}' (" in notes.text for name in ("visit", "part"))


def test_a_saved_model_of_recurring_groups_splits_its_rows_alike(cli):
    panel().to_csv("sales.csv", index=False)
    cli("fit", "sales.csv", "-t", "y", "-m", "cart", "--time", "when", "--group", "store", "-o", "run")
    run = treecli.Run("run")
    assert run.rows().group is None
    assert len(run.evaluation_rows().resampling(run.config)) == 5
    assert run.model.metrics.set_index(["data", "metric"])["value"]["valid", "r2"] > 0.8  # about 0 without the store
