import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import bundled, encoded
from treecli.config.families.gbm import Gbm
from treecli.families.features import choose_features
from treecli.features.calendar import calendar_part

FAMILIES = {
    "cart": {},
    "chaid": {},
    "forest": {"trees": 30},
    "adaboost": {"trees": 30},
    "gbm": {"effort": "low"},
    "ebm": {"effort": "low"},
    "bart": {"effort": "low"},
    "linear": {},
}


def hourly(days=60, slope=0.0, seed=0):
    when = pd.Series(pd.date_range("2023-01-02", periods=24 * days, freq="h"))
    level = 3 * when.dt.hour.between(7, 18) + 2 * (when.dt.day_of_week < 5) + slope * np.arange(len(when)) / len(when)
    return pd.DataFrame({"when": when, "y": level + np.random.default_rng(seed).normal(0, 0.3, len(when))})


def made(frame, **settings):
    data = encoded(frame, "y", **settings)
    return choose_features(data, Gbm(), 1).stage.schema(data.schema).names


@pytest.mark.parametrize("part", ["minute", "hour", "weekday", "day", "month", "day_of_year", "year"])
def test_parts_are_those_of_pandas(part):
    moments = pd.to_datetime(np.random.default_rng(0).integers(-2e8, 2e8, 3000) * 20, unit="s")
    days = ((moments - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    np.testing.assert_array_equal(calendar_part(part, days), getattr(moments, part.replace("weekday", "day_of_week")))
    assert np.isnan(calendar_part(part, np.array([np.nan, np.inf, -1e300]))).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_forecasts_a_daily_and_weekly_cycle(family):
    frame = hourly()
    model = treecli.fit(frame[:1100], "y", model=family, time="when", **FAMILIES[family])
    assert np.std(model.predict(frame[1100:]).prediction - frame.y[1100:]) < 0.5 * frame.y.std()


def test_a_tree_prints_its_parts_readably():
    text = treecli.show(treecli.fit(hourly(), "y", model="cart", max_depth=3))
    assert "hour(when) < 7 " in text and "weekday(when) in {Sat, Sun}" in text


def test_a_part_must_have_come_round():
    assert made(hourly(days=5)) == ["hour(when)"]
    assert made(hourly(days=30)) == ["hour(when)", "weekday(when)"]


@pytest.mark.parametrize("settings", [{}, {"time": "when"}])
def test_a_trend_is_kept_only_if_later_rows_favour_it(settings):
    assert not {"when", "trend(when)"} & set(made(hourly(), **settings))
    assert {"when", "trend(when)"} & set(made(hourly(slope=4), **settings))


def test_a_line_carries_its_trend_forward():
    frame = hourly(slope=10)
    model = treecli.fit(frame[:1000], "y", model="linear", time="when")
    assert abs(np.mean(model.predict(frame[1000:]).prediction - frame.y[1000:])) < 0.1


def test_the_future_is_not_the_last_days_over_again():
    frame = hourly(days=200, slope=2)
    frame.loc[24 * 158 : 24 * 160 - 1, "y"] -= 3  # a storm as training ends
    model = treecli.fit(frame[: 24 * 160], "y", time="when", effort="low")
    assert abs(np.mean(model.predict(frame[24 * 160 :]).prediction - frame.y[24 * 160 :])) < 1


def test_irregular_dates_stay_whole_and_give_their_difference():
    random = np.random.default_rng(0)
    start = pd.Timestamp("2010-01-01") + pd.to_timedelta(np.sort(random.integers(0, 4000, 300)), unit="D")
    stay = random.integers(1, 30, 300)
    frame = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(stay, unit="D"), "y": stay * 2.5})
    assert {"start", "end", "end - start"} <= set(made(frame))
    assert treecli.fit(frame, "y", model="cart").assessments[0].metrics["r2"] > 0.9


def test_a_monotone_date_has_no_parts():
    model = treecli.fit(frame := hourly(slope=4), "y", monotone={"when": 1}, effort="low")
    assert (np.diff(model.predict(frame).prediction) >= 0).all()


def test_a_tree_on_features_can_be_pruned_and_reloaded(tmp_path):
    births = bundled("births")
    pruned = treecli.prune(treecli.fit(births, "births", model="cart"), births, leaves=2)
    pruned.save(tmp_path / "model")
    is_weekend = pd.to_datetime(births.date).dt.day_of_week >= 5
    expected = births.births.groupby(is_weekend).transform("mean")
    np.testing.assert_allclose(treecli.predict(tmp_path / "model", births).prediction, expected)
