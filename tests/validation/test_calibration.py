"""Intervals and cutoffs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import encoded, mixed_table
from treecli.model.assessment import Costs
from treecli.model.predictions import Predictions
from treecli.validation.calibration import choose_cutoff


def fanning(rows, seed):
    """Skewed noise that grows tenfold with the mean."""
    random = np.random.default_rng(seed)
    x = random.uniform(1, 10, rows)
    return pd.DataFrame({"x": x, "y": 10 * x + x * random.exponential(size=rows)})


def covered(model, frame, level):
    limits = model.predict(frame, interval=level)
    return (limits.lower <= frame.y) & (frame.y <= limits.upper)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "linear", "calibrate": True},
        {"model": "linear", "holdout": 0.5},
        {"model": "linear", "transform": "log", "calibrate": True},
        {"model": "forest", "trees": 40},
        {"model": "gbm", "learning_rate": 0.3},
    ],
    ids=str,
)
def test_intervals_cover_at_any_level_and_any_size_of_prediction(settings):
    model, new = treecli.fit(fanning(4000, 0), "y", **settings), fanning(6000, 1)
    for level, slack in (0.5, 0.05), (0.9, 0.025), (0.985, 0.01):
        assert covered(model, new, level).mean() == pytest.approx(level, abs=slack)
    by_size = covered(model, new, 0.9).groupby(pd.qcut(new.x, 4)).mean()
    assert by_size.between(0.84, 0.96).all()


def test_limits_follow_the_rows_that_weigh_most():
    random = np.random.default_rng(0)
    is_calm = np.arange(4000) % 2 == 0
    frame = pd.DataFrame({"x": random.random(4000), "y": random.normal(0, np.where(is_calm, 1, 20))})
    model = treecli.fit(frame.assign(w=np.where(is_calm, 1e4, 1)), "y", model="linear", weight="w", calibrate=True)
    limits = model.predict(frame, interval=0.9)
    assert (limits.lower.mean(), limits.upper.mean()) == pytest.approx((-1.645, 1.645), abs=0.12)


def test_a_target_that_is_never_negative_gets_no_negative_limit():
    frame = fanning(500, 0).assign(y=lambda f: np.random.default_rng(0).poisson(f.x**2 / 8).astype(float))
    assert treecli.fit(frame, "y", model="forest", trees=20).predict(frame, interval=0.99).lower.min() == 0


def test_a_posterior_gives_its_own_interval():
    frame = fanning(150, 0)
    model = treecli.fit(frame, "y", model="bart", transform="log", trees=10, chains=1, burn=30, draws=30)
    expected = np.exp(model.predictor.interval(model.read(frame).x, 0.8, predictive=True))
    assert np.array_equal(model.predict(frame, interval=0.8)[["lower", "upper"]], expected)


def test_calibrating_on_the_command_line(cli):
    fanning(60, 0).to_csv("data.csv", index=False)
    training = ("data.csv", "-t", "y", "-m", "linear")
    cli("fit", *training, "-s", "xval=0", "-o", "bare")
    assert "Fit it with --calibrate" in cli("predict", "bare", "data.csv", "--interval", "0.9", status=2).err
    headline = cli("fit", *training, "--calibrate", "-o", "run").table.iloc[0]
    cli("cv", *training, "-o", "folds")
    misses = pd.read_csv("folds/predictions.csv").eval("actual - prediction")
    assert headline.tolist() == ["cv", "rmse", pytest.approx((misses**2).mean() ** 0.5)]
    assert list(cli("predict", "run", "data.csv", "--interval", "0.9").table) == ["prediction", "lower", "upper"]
    assert "such as 0.9" in cli("predict", "run", "data.csv", "--interval", "90", status=2).err
    assert "may cover less" in cli("predict", "run", "data.csv", "--interval", "0.999").err
    cli("evaluate", "run", "data.csv", "--plot")
    assert Path("run/residuals.png").stat().st_size > 5000


def test_edited_residuals_are_refused(tmp_path):
    model = treecli.fit(fanning(300, 0), "y", model="linear", calibrate=True)
    replace(model, residuals=replace(model.residuals, centres=np.zeros(1))).save(tmp_path / "model")
    with pytest.raises(treecli.UserError, match="damaged"):
        treecli.load(tmp_path / "model")


@pytest.mark.parametrize("seed", range(12))
def test_no_cutoff_costs_less_than_the_chosen_one(seed):
    random = np.random.default_rng(seed)
    frame = mixed_table(40, classes=2, seed=seed).assign(w=random.uniform(0.5, 2, 40))
    data, costs = encoded(frame, "y", weight="w"), Costs(1, 10 ** random.uniform(-1.5, 1.5))
    chance = np.clip(0.4 * data.y + random.uniform(-0.1, 0.8, 40), 0, 1).round(1)

    def cost(cutoff):
        return (data.weight * ((chance >= cutoff) != data.y) * np.where(data.y, costs.miss, 1)).sum()

    chosen = choose_cutoff(Predictions("cv", data, np.column_stack([1 - chance, chance])), costs)
    assert cost(chosen) == pytest.approx(min(map(cost, np.linspace(0, 1, 201))))


def test_true_probabilities_are_cut_near_the_ratio_of_costs():
    random = np.random.default_rng(0)
    x = random.normal(0, 2, 20_000)
    frame = pd.DataFrame({"x": x, "y": np.where(random.logistic(size=len(x)) < x, "yes", "no")})
    assert treecli.fit(frame, "y", model="linear", costs={"yes": 4}).cutoff == pytest.approx(0.2, abs=0.04)


def test_the_stored_cutoff_is_used_unless_overridden(cli):
    frame = mixed_table(400, classes=2)
    frame.to_csv("data.csv", index=False)
    cli("fit", "data.csv", "-t", "y", "-m", "forest", "-s", "trees=30", "--costs", "b:8,a:2", "-o", "run")
    stored = treecli.load("run").cutoff
    assert stored < 0.5
    for flags, cutoff in ((), stored), (("--cutoff", "0.7"), 0.7):
        rows = cli("predict", "run", "data.csv", *flags).table
        assert ((rows.prediction == "b") == (rows.p_b >= cutoff)).all()
        scores = cli("evaluate", "run", "data.csv", *flags).table.set_index("metric").value
        assert scores.cutoff == cutoff
        assert scores.cost == pytest.approx(((rows.prediction != frame.y) * frame.y.map({"a": 2, "b": 8})).mean())
        assert scores.recall == pytest.approx((rows.prediction[frame.y == "b"] == "b").mean())
    cli("evaluate", "run", "data.csv", "--plot", "-o", "pictures")
    assert {path.name for path in Path("pictures").glob("*.png")} == {"roc.png", "calibration.png"}


def test_validation_rows_do_not_choose_the_cutoff():
    train, valid = mixed_table(300, classes=2), mixed_table(300, classes=2, seed=1)
    cutoffs = {treecli.fit(train, "y", model="linear", costs={"b": 5}, valid=each).cutoff for each in (valid, None)}
    assert len(cutoffs) == 1


@pytest.mark.parametrize(("classes", "message"), [(0, "two classes"), (3, "two classes"), (2, "no class 'z'")])
def test_wrong_costs_are_refused(classes, message):
    with pytest.raises(treecli.UserError, match=message):
        treecli.fit(mixed_table(60, classes), "y", model="linear", costs={"z": 2})
