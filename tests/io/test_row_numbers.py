"""Row numbers are left out by their values, whatever their name."""

import numpy as np
import pandas as pd
import pytest

from tests.io.tables import train

ROWS = 300
RANDOM = np.random.default_rng(0)
DAYS = pd.date_range("2020-01-01", periods=ROWS)


def table(values, name="No"):
    random = np.random.default_rng(1)
    return pd.DataFrame({name: values, "x": random.normal(size=len(values)), "y": random.normal(size=len(values))})


NUMBERINGS = {
    "from 1": np.arange(1, ROWS + 1),
    "ten rows": np.arange(10),
    "falling": -np.arange(ROWS),
    "shuffled": RANDOM.permutation(ROWS),
    "a tenth of the rows": RANDOM.permutation(10 * ROWS)[:ROWS],
    "in tens": 10 * np.arange(ROWS),
    "policies": 20240001 + np.arange(ROWS),
    "two files": np.r_[np.arange(200), np.arange(100)],
    "a blank": np.r_[np.nan, np.arange(ROWS)],
}
MEASUREMENTS = {
    "years": np.arange(1900, 2020),
    "yyyymmdd": DAYS.strftime("%Y%m%d").astype(int),
    "yyyymm": pd.date_range("1990", periods=ROWS, freq="MS").strftime("%Y%m").astype(int),
    "dates": DAYS,
    "prices": np.sort(RANDOM.choice(500_000, ROWS, replace=False)),
    "ages": RANDOM.integers(18, 90, ROWS),
    "weeks of three stores": np.tile(np.arange(100), 3),
    "days of the year": pd.date_range("2021", periods=500).day_of_year,
    "halves": np.arange(ROWS) / 2,
}


@pytest.mark.parametrize("kind", NUMBERINGS)
def test_a_row_number_is_left_out_with_a_note(kind, saved, notes):
    frame = table(NUMBERINGS[kind])
    for source in (frame, saved(frame.to_csv(index=False))):
        assert train(source).schema.names == ["x"]
    assert "Left out as identifiers: 'No'" in notes.text


@pytest.mark.parametrize("kind", MEASUREMENTS)
def test_measurements_and_dates_stay(kind):
    assert train(table(MEASUREMENTS[kind])).schema.names == ["No", "x"]


def test_a_row_number_stays_if_asked_for_or_alone():
    frame = table(np.arange(ROWS))
    assert train(frame, features=["No", "x"]).schema.names == ["No", "x"]
    assert train(frame, drop=["x"]).schema.names == ["No"]
    assert train(frame.assign(id=frame["No"]), drop=["x"]).schema.names == ["No"]
    assert train(frame, time="No").time is not None


@pytest.mark.parametrize("taken", [np.tile(np.arange(ROWS), 2), RANDOM.integers(0, ROWS, ROWS)])
def test_copies_may_repeat_their_numbers_or_have_new_ones(taken):
    frame = table(np.arange(ROWS)).iloc[taken]
    for numbered in (frame, frame.assign(row=np.arange(len(frame)))):
        data = train(numbered)
        assert data.schema.names == ["x"] and len(set(data.group)) == len(set(taken))


def test_the_settings_of_an_experiment_stay():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"heat": random.permutation(60) + 20, "x": random.random(60), "y": random.random(60)})
    assert train(frame).schema.names == ["heat", "x"]
    assert train(frame.sort_values("heat")).schema.names == ["x"]
