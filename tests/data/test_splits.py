import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import encoded, mixed_table
from treecli.data.splits import make_folds, make_holdout


def table(rows=200):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": random.random(rows),
            "site": random.integers(0, 23, rows),
            "day": random.integers(0, 40, rows),
            "y": random.permutation(np.repeat(["a", "b", "c"], [rows * 7 // 10, rows // 4, rows // 20])),
        }
    )


def test_folds_share_out_the_rows_and_each_class_evenly():
    data = encoded(table(), "y")
    folds = make_folds(data, 5, seed=1)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(200))
    for train, test in folds:
        assert sorted([*train, *test]) == list(range(200))
        assert np.bincount(data.y[test].astype(int)).tolist() == [28, 10, 2]
    assert np.bincount(data.y[make_holdout(data, 0.2, 1).test].astype(int)).tolist() == [28, 10, 2]


def test_groups_stay_together():
    data = encoded(table(), "y", group="site")
    for train, test in [*make_folds(data, 5, 1), make_holdout(data, 0.3, 1)]:
        assert len(test) > 20 and not set(data.group[train]) & set(data.group[test])


@pytest.mark.parametrize("group", [None, "site"])
def test_time_runs_forward(group):
    frame = table().assign(day=lambda f: f.day % 3 + 2 * f.site)
    data = encoded(frame, "y", time="day", group=group)
    folds = make_folds(data, 4, 1)
    assert np.all(np.diff([len(fold.train) for fold in folds]) > 0)
    for train, test in [*folds, make_holdout(data, 0.2, 1)]:
        assert data.time[train].max() < data.time[test].min()
        assert group is None or not set(data.group[train]) & set(data.group[test])


def test_repeats_deal_afresh_and_the_seed_decides():
    def folds(seed):
        predictions = treecli.cv(table(), "y", model="linear", repeats=2, seed=seed).predictions
        return predictions.pivot(index="row", columns="repeat", values="fold")

    assert (folds(1)[1] != folds(1)[2]).mean() > 0.6
    assert folds(1).equals(folds(1)) and not folds(1).equals(folds(2))


def test_a_fold_column_gives_the_errors_of_separate_fits():
    frame = mixed_table(150).assign(part=np.arange(150) % 3)
    result = treecli.cv(frame, "y", model="linear", fold_column="part")
    expected = [
        treecli.fit(frame[frame.part != part], "y", model="linear", drop="part").evaluate(frame[frame.part == part])
        for part in range(3)
    ]
    rmses = [scores.value[0] for scores in expected]
    assert result.folds.rmse.tolist() == pytest.approx(rmses)
    assert result.summary.iloc[0, 2:].tolist() == pytest.approx(
        [np.mean(np.square(rmses)) ** 0.5, np.std(rmses, ddof=1)]
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"folds": 24, "group": "site"}, "too few groups"), ({"repeats": 2, "time": "day"}, "same folds again")],
)
def test_folds_that_cannot_be_are_refused(settings, message):
    with pytest.raises(treecli.UserError, match=message):
        treecli.cv(table(), "y", model="linear", **settings)
