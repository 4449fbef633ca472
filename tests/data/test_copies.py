"""Rows entered more than once stay together; rows that agree by chance do not."""

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import FIXTURES, bundled, encoded
from treecli.data.splits import make_folds, make_holdout


def noise(rows, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 4)).round(3), columns=list("abcy"))


def assert_grouped_as(data, labels):
    pairs = set(zip(data.group, labels, strict=True))
    assert len(pairs) == len(set(data.group)) == len(set(labels))


@pytest.mark.parametrize(
    "taken",
    [
        np.tile(np.arange(200), 2),
        np.arange(200).repeat(3),
        np.arange(30).repeat(20),
        np.random.default_rng(1).integers(0, 200, 200),
        np.r_[np.arange(200), 7],
    ],
    ids=["twice", "thrice", "twenty times", "bootstrap", "one copy"],
)
def test_copies_stay_on_one_side_of_every_split(taken):
    data = encoded(noise(200).iloc[taken].assign(id=[f"r{row}" for row in range(len(taken))]), "y")
    assert_grouped_as(data, taken)
    for train, test in [*make_folds(data, 5, 1), make_holdout(data, 0.3, 1)]:
        assert not set(taken[train]) & set(taken[test])


@pytest.mark.parametrize(("minority", "times"), [(40, 10), (5, 80)])
def test_an_oversampled_class_is_copies(minority, times):
    frame = noise(400).assign(y=np.where(np.arange(400) < minority, "rare", "usual"))
    taken = np.r_[np.arange(400), np.random.default_rng(0).integers(0, minority, minority * times)]
    assert_grouped_as(encoded(frame.iloc[taken], "y"), taken)


def test_an_oversampled_class_of_common_codes_is_copies():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.zipf(1.2, (3000, 8)) % 500).rename(columns=str)
    frame["y"] = (frame < 10).sum(axis=1) > 4
    taken = np.r_[np.arange(3000), random.choice(np.flatnonzero(frame["y"]), 2000)]
    assert_grouped_as(encoded(frame.iloc[taken], "y"), taken)


def test_discrete_rows_entered_twice_are_paired():
    cells = pd.MultiIndex.from_product([range(4)] * 4, names=list("abcd")).to_frame(index=False)
    frame = cells.assign(y=np.random.default_rng(0).choice(["p", "q"], len(cells)))
    assert_grouped_as(encoded(pd.concat([frame, frame]), "y"), np.tile(np.arange(len(frame)), 2))


def chance_tables():
    random = np.random.default_rng(0)
    titanic = pd.read_csv(FIXTURES / "rpart" / "titanic.csv")
    yield "titanic", titanic.loc[titanic.index.repeat(titanic.iloc[:, -1])].iloc[:, :-1]
    yield "slid", bundled("slid-complete")
    yield "counts", pd.DataFrame(random.poisson(random.gamma(2, 1, (5000, 1)), (5000, 6)) + 0.5)
    yield "sparse", pd.DataFrame(random.random((5000, 40)) < 0.04).astype(int)
    yield "zeros", noise(1000).mul(random.random(1000) < 0.7, axis=0)
    yield "one-hot", pd.get_dummies(random.integers(0, 60, 500)).assign(y=random.integers(0, 2, 500))
    code = random.integers(0, 50, 2000)
    yield "price list", pd.DataFrame({"code": code, "shelf": code * 7 % 50, "y": code * 1.5})
    yield "shops", pd.DataFrame({"shop": [f"s{row % 500}" for row in range(2000)], "y": np.arange(2000) % 2})
    team = random.zipf(1.3, 8000) % 2000
    tool = (team * 31 + random.zipf(1.5, 8000)) % 3000
    yield "nested", pd.DataFrame({"team": team, "unit": team // 9, "tool": tool, "y": random.random(8000) < 0.9})


@pytest.mark.parametrize("frame", [pytest.param(frame, id=name) for name, frame in chance_tables()])
def test_rows_that_agree_by_chance_are_not_copies(frame):
    frame = frame.rename(columns=str)
    assert frame.duplicated().sum() > 50
    assert encoded(frame, frame.columns[-1]).group is None


def test_groups_that_share_copies_become_one():
    frame = noise(200).assign(site=np.arange(200) // 10)
    frame.iloc[[10, 25, 190], :4] = frame.iloc[[0, 15, 100], :4].to_numpy()
    assert_grouped_as(encoded(frame, "y", group="site"), frame["site"].replace({1: 0, 2: 0, 19: 10}))


def test_copies_do_not_join_all_groups_into_one():
    frame = pd.concat([noise(100)] * 2).assign(site=np.random.default_rng(0).integers(0, 8, 200))
    assert_grouped_as(encoded(frame, "y", group="site"), frame["site"])


@pytest.mark.parametrize("role", ["time", "fold_column"])
def test_times_and_folds_decide_by_themselves(role):
    assert encoded(pd.concat([noise(100)] * 2).assign(part=np.arange(200) % 4), "y", **{role: "part"}).group is None


def test_copied_noise_is_not_learnt_and_its_run_splits_alike(cli):
    frame = pd.concat([noise(100)] * 3)
    frame.to_csv("copies.csv", index=False)
    assert "200 rows are copies" in cli("fit", "copies.csv", "-t", "y", "-m", "forest", "-o", "run").err
    run = treecli.Run("run")
    assert run.model.metrics.set_index(["data", "metric"])["value"]["oob", "r2"] < 0.1
    assert_grouped_as(run.rows(), frame.index)
    assert run.model.predictor.predict_out_of_bag(run.rows()) is not None


def test_intervals_hold_on_a_table_entered_twice():
    boston, held = bundled("boston"), []
    for part in range(3):
        new, known = boston[boston.index % 3 == part], boston[boston.index % 3 != part]
        limits = treecli.fit(pd.concat([known, known]), "medv", model="forest").predict(new, interval=0.9)
        held += list(new["medv"].between(limits["lower"], limits["upper"]))
    assert 0.85 < np.mean(held) < 0.96
