import math

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import FIXTURES, mixed_table
from treecli.config.families.chaid import Chaid
from treecli.config.settings import settings_of
from treecli.runtime import stats

CHANGES = {
    "alpha_merge": 1e-6,
    "alpha_split": 1e-9,
    "max_depth": 1,
    "min_split": 150,
    "min_leaf": 40,
    "max_bins": 3,
    "frequency_weights": True,
    "xval": 3,
}


def fit(table, target="y", **settings):
    return treecli.fit(table, target, model="chaid", **settings)


def rules(model):
    return list(treecli.show(model, "nodes")["rule"][1:])


def counted(yes_of_100):
    """100 rows for each value of x, so many of which are "yes"."""
    rows = [(x, "yes" if row < yes else "no") for x, yes in yes_of_100.items() for row in range(100)]
    return pd.DataFrame(rows, columns=["x", "y"])


def test_tails_equal_those_of_r():
    for row in pd.read_csv(FIXTURES / "chaid" / "tails.csv").itertuples():
        assert stats.log_chi_square_tail(row.statistic, row.between) == pytest.approx(row.chi_square, rel=1e-9)
        assert stats.log_f_tail(row.statistic, row.between, row.within) == pytest.approx(row.f, rel=1e-7)


def test_counts_of_groupings():
    free = [stats.log_free_groupings(10, groups, np.empty(10)) for groups in (2, 3, 5, 10)]
    assert np.exp(free) == pytest.approx([511, 9330, 42525, 1])
    ordered = [stats.log_ordered_groupings(5, groups, floats) for floats in (False, True) for groups in (2, 3, 5)]
    assert np.exp(ordered) == pytest.approx([4, 6, 1, 7, 12, 1])


def test_like_levels_merge_and_the_p_value_is_adjusted():
    model = fit(counted({"a": 10, "b": 50, "c": 12, "d": 90, "e": 52}))
    assert sorted(rules(model)) == ["x in {a, c}", "x in {b, e}", "x in {d}"]
    observed = np.array([[22, 178], [102, 98], [90, 10]])
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / 500
    chi_square = ((observed - expected) ** 2 / expected).sum()
    split = treecli.show(model, "splits").iloc[0]
    assert [split["chi_square"], split["df"]] == pytest.approx([chi_square, 2])
    p_value = math.exp(-chi_square / 2)  # the tail at two degrees of freedom
    assert [split["p_value"], split["adjusted_p"]] == pytest.approx([p_value, 25 * p_value], rel=1e-9, abs=0)


def test_numbers_merge_only_with_their_neighbours():
    model = fit(counted({1: 10, 2: 12, 3: 90, 4: 11}))
    assert rules(model) == ["x < 2.5", "x >= 2.5 and < 3.5", "x >= 3.5"]


@pytest.mark.parametrize(
    ("blank", "expected", "predicted"),
    [
        (48, ["x < 1.5", "x >= 1.5 and < 2.5 or missing", "x >= 2.5"], 0.49),
        (70, ["x is missing", "x < 1.5", "x >= 1.5 and < 2.5", "x >= 2.5"], 0.7),
    ],
)
def test_missing_values_join_any_group_or_stand_alone(blank, expected, predicted):
    model = fit(counted({1: 10, 2: 50, 3: 90, np.nan: blank}))
    assert rules(model) == expected
    found = model.predict(pd.DataFrame({"x": [np.nan, -1e300, 1e300]}))
    assert list(found["p_yes"]) == pytest.approx([predicted, 0.1, 0.9])


def test_blanks_and_unseen_levels_follow_the_heaviest_branch_if_training_had_none():
    model = fit(counted({"a": 10, "b": 80, "c": 80, "d": 45}))
    assert list(model.predict(pd.DataFrame({"x": [None, "z"]}))["p_yes"]) == pytest.approx([0.8, 0.8])


def test_a_numeric_target_gets_the_f_of_an_analysis_of_variance():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": np.repeat(list("abc"), 30), "y": np.repeat([0, 2, 4], 30) + random.normal(size=90)})
    means = table.groupby("x")["y"].transform("mean")
    statistic = (((means - means.mean()) ** 2).sum() / 2) / (((table["y"] - means) ** 2).sum() / 87)
    split = treecli.show(fit(table), "splits").iloc[0]
    assert [split["f"], split["p_value"]] == pytest.approx(
        [statistic, (1 + 2 * statistic / 87) ** -43.5], rel=1e-9, abs=0
    )


@pytest.mark.parametrize("levels", [8, 400])
def test_noise_is_seldom_split(levels):
    random = np.random.default_rng(levels)
    codes = [f"c{code % levels}" for code in range(2000)]
    tables = (pd.DataFrame({"x": codes, "y": random.choice(list("abc"), 2000)}) for _ in range(30))
    assert sum(bool(rules(fit(table, xval=0))) for table in tables) <= 4


def test_thousands_of_levels_are_pooled_and_merged():
    codes = np.arange(40_000) % 5000
    table = pd.DataFrame({"x": [f"c{code}" for code in codes], "y": np.array(list("abc"))[codes % 3]})
    assert list(fit(table, xval=0).predict(table)["prediction"]) == list(table["y"])


def test_frequency_weights_are_repeated_rows():
    table = pd.read_csv(FIXTURES / "rpart" / "titanic.csv")
    weighted = fit(table, "Survived", weight="Freq", frequency_weights=True, xval=0)
    repeated = fit(table.loc[table.index.repeat(table["Freq"])], "Survived", drop=["Freq"], xval=0)
    assert rules(weighted) == rules(repeated)
    assert rules(weighted)[0].startswith("Sex")
    np.testing.assert_allclose(*(treecli.show(each, "splits")["chi_square"] for each in (weighted, repeated)))


def test_no_leaf_is_smaller_than_min_leaf():
    assert treecli.show(fit(mixed_table(), min_leaf=45), "nodes")["n"].min() >= 45


@pytest.mark.parametrize("name", settings_of(Chaid))
def test_every_parameter_has_an_effect(name):
    table = mixed_table().assign(w=9)
    assert not fit(table, weight="w").metrics.equals(fit(table, weight="w", **{name: CHANGES[name]}).metrics)
