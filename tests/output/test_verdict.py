"""The report's verdict quotes the measure that it judges by."""

import re

import numpy as np
import pandas as pd
import pytest

import treecli
from treecli.output.report import page


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    monkeypatch.setattr(page, "save_figure", lambda *_: None)


def rows(kind, seed):
    """Mostly one value, so that a good model misses by more, on average, than that value does."""
    random = np.random.default_rng(seed)
    x = random.integers(0, 2, 4000)
    counts = random.poisson(0.02 + 0.25 * x)
    y = {"counts": counts, "amounts": random.gamma(2, 1 + 3 * x), "events": np.where(counts, "yes", "no")}[kind]
    return pd.DataFrame({"x": x, "y": y})


@pytest.mark.parametrize(
    ("kind", "settings", "measure", "words"),
    [
        ("counts", {"task": "regression"}, "rmse", "root mean squared error"),
        ("counts", {"loss": "poisson"}, "deviance", "Poisson deviance"),
        ("counts", {"loss": "tweedie"}, "deviance", "Tweedie deviance"),
        ("amounts", {"loss": "gamma"}, "deviance", "gamma deviance"),
        ("amounts", {"loss": "quantile", "quantile": 0.9}, "pinball", "pinball loss"),
        ("amounts", {"loss": "huber"}, "mae", "mean absolute error"),
        ("amounts", {"transform": "log"}, "log_rmse", "on the log scale"),
        ("events", {}, "brier", "less error in its probabilities"),
        ("events", {"costs": {"yes": 10}}, "cost", "less cost"),
    ],
)
def test_better_stands_beside_figures_that_are_better(kind, settings, measure, words):
    model, new = treecli.fit(rows(kind, 0), "y", trees=30, learning_rate=0.3, **settings), rows(kind, 1)
    report = treecli.report(model, new, top=0)
    assert "better than a simple guess, " in report.verdict and words in report.verdict
    pairs = [tuple(map(float, pair)) for pair in re.findall(r"([\d.]+)(?: a row)?, against ([\d.]+)", report.verdict)]
    assert all(ours < guessed for ours, guessed in pairs)
    assert pairs[0][0] == pytest.approx(model.evaluate(new).set_index("metric")["value"][measure], rel=0.005)
    assert "picks the right class" not in report.verdict


def test_good_probabilities_that_save_no_cost_are_not_called_better():
    model = treecli.fit(rows("events", 0), "y", trees=30, learning_rate=0.3, costs={"no": 10})
    assert treecli.report(model, rows("events", 1), top=0).verdict.startswith("These rows do not show")
