import numpy as np
import pandas as pd
import pytest

from treecli.features.target_encoding import level_effects, ordered_effects


def rows(spread, seed=0):
    random = np.random.default_rng(seed)
    levels, truth = random.integers(0, 400, 4000), random.normal(0, spread, 400)
    y = truth[levels] + random.normal(size=4000)
    return levels, y - y.mean(), truth


def test_shrunken_effects_are_nearer_the_truth_than_the_levels_means():
    levels, y, truth = rows(0.3)
    errors = [
        np.mean((each - truth) ** 2)
        for each in (level_effects(levels, 400, -y, np.ones(4000)), pd.Series(y).groupby(levels).mean())
    ]
    assert errors[0] == pytest.approx(1 / (1 / 0.3**2 + 10), rel=0.2)  # the posterior variance at ten rows a level
    assert errors[0] < 0.6 * errors[1]


def test_a_rows_ordered_effect_comes_from_earlier_rows_alone():
    levels, y, _ = rows(1)
    by_row, by_level = ordered_effects(levels, 400, -y, np.ones(4000), np.arange(4000))
    earlier = pd.Series(y).groupby(levels).cumsum() - y
    assert (np.sign(by_row) == np.sign(earlier.round(12))).all()
    assert by_level == pytest.approx(level_effects(levels, 400, -y, np.ones(4000)))
