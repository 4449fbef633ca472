"""How a fit ends: at its cap, or short of the total."""

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import mixed_table


def claims(rows, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4))
    counts = random.poisson(0.03 * np.exp(x[:, 0]))
    return pd.DataFrame(x).add_prefix("x").assign(y=counts * random.lognormal(8, 1, rows))


def test_tweedie_predicts_the_total_of_rare_large_claims():
    train = claims(4000, 0)
    model = treecli.fit(train, "y", loss="tweedie")
    assert model.predict(train)["prediction"].sum() == pytest.approx(train["y"].sum())
    assert model.predict(claims(20_000, 1))["prediction"].mean() == pytest.approx(train["y"].mean(), rel=0.15)


@pytest.mark.parametrize("family", ["gbm", "ebm"])
def test_a_fit_that_ends_at_its_cap_says_so(family, caplog):
    treecli.fit(mixed_table(), "y", model=family)
    assert "still improving" not in caplog.text
    treecli.fit(mixed_table(), "y", model=family, trees=30, early_stopping=10, learning_rate=0.01)
    assert "still improving when it reached its limit of 30 rounds" in caplog.text


def test_the_plain_algorithm_says_when_its_total_is_short(caplog):
    train = claims(4000, 0)
    share = treecli.fit(train, "y", loss="tweedie", trees=100).predict(train)["prediction"].sum() / train["y"].sum()
    assert f"predicts {share:.0%} of the training rows' total" in caplog.text
