from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import mixed_table
from treecli.config.families import FAMILIES

QUICK = {
    "bagging": {"trees": 10},
    "forest": {"trees": 10},
    "adaboost": {"trees": 5},
    "gbm": {"learning_rate": 0.5, "bags": 2},
    "ebm": {"bags": 2, "interactions": 0},
    "bart": {"trees": 10, "chains": 1, "burn": 20, "draws": 20},
}


def quick_cv(frame, family, **settings):
    return treecli.cv(frame, "y", model=family, **QUICK.get(family, {}), **settings)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_folds_labels_do_not_reach_its_predictions(family):
    frame = mixed_table(180).assign(part=np.arange(180) % 2)
    changed = frame.assign(y=frame.y.where(frame.part == 1, 50 - 9 * frame.y))
    before, after = (quick_cv(each, family, fold_column="part").predictions for each in (frame, changed))
    assert before.prediction[before.fold == 1].equals(after.prediction[after.fold == 1])
    assert not before.prediction[before.fold == 2].equals(after.prediction[after.fold == 2])


def test_a_folds_labels_do_not_reach_its_cutoff():
    frame = mixed_table(300, classes=2).assign(part=np.arange(300) % 3)
    changed = frame.assign(y=frame.y.where(frame.part > 0, frame.y.map({"a": "b", "b": "a"})))
    before, after = (quick_cv(each, "linear", fold_column="part", costs={"b": 9}) for each in (frame, changed))
    assert before.folds.cutoff[0] == after.folds.cutoff[0] < 0.5
    assert before.folds.cutoff[1] != after.folds.cutoff[1]


@pytest.mark.parametrize("family", ["forest", "gbm", "cart"])
def test_groups_of_twins_do_not_flatter(family):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(50, 4)), columns=list("abcy")).reset_index(names="twin")
    frame = frame.loc[frame.index.repeat(12)].reset_index(drop=True)
    frame[list("abc")] += random.normal(0, 1e-4, (600, 3))
    leaky, grouped = (quick_cv(frame, family, folds=3, **{role: "twin"}) for role in ("drop", "group"))
    assert leaky.folds.r2.mean() > 0.6 and grouped.folds.r2.mean() < 0.1


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "bart"])
def test_a_class_of_one_row(family, caplog):
    frame = pd.DataFrame({"x": np.arange(61.0), "y": [1] * 30 + [2] * 30 + [5]})
    predictions = quick_cv(frame, family, task="classification").predictions
    assert "'5' is rare" in caplog.text
    assert predictions.actual.tolist() == frame.y.tolist() and (predictions.prediction == frame.y).mean() > 0.85
    assert np.allclose(predictions[["p_1", "p_2", "p_5"]].sum(axis=1), 1)


def test_one_class_is_an_error():
    with pytest.raises(treecli.UserError, match="one"):
        quick_cv(mixed_table(50).assign(y="a"), "linear")


def test_a_comparison_ranks_by_paired_differences(cli):
    mixed_table(300).to_csv("data.csv", index=False)
    outcome = cli("cv", "data.csv", "-t", "y", "-m", "cart,forest,linear", "-s", "trees=10", "-o", "run", "--plot")
    assert list(outcome.table) == ["model", "metric", "mean", "std"] and "Ranked by rmse" in outcome.err
    folds = pd.read_csv("run/folds.csv").pivot(index="fold", columns="model", values="rmse")
    ranking = pd.read_csv("run/ranking.csv", index_col="model")
    assert list(ranking.index) == list(folds.mean().sort_values().index) == list(outcome.table.model.unique())
    pooled, without = (folds**2).mean() ** 0.5, (((folds**2).sum() - folds**2) / 4) ** 0.5
    gaps = 4 * (without.cart - without[ranking.index[0]])  # they vary as the jackknife's pseudo-values do
    assert ranking.difference.cart == pytest.approx(pooled.cart - pooled[ranking.index[0]])
    assert ranking.difference_se.cart == pytest.approx(gaps.std() * (1 / 5 + 1 / 4) ** 0.5)
    predictions = pd.read_csv("run/predictions.csv")
    wide = predictions.pivot(index="row", columns="model", values="prediction")
    expected = wide.assign(target=predictions.groupby("row").actual.first()).corr()
    found = pd.read_csv("run/correlations.csv", index_col="model")
    assert np.allclose(found, expected.loc[found.index, found.index])
    assert cli("cv", "-c", "run/config.yaml", "--table", "folds").out == Path("run/folds.csv").read_text()


def test_the_out_of_bag_line_is_that_of_a_fit_to_all_rows():
    frame = mixed_table(200)
    expected = treecli.fit(frame, "y", model="forest", trees=10).metrics.value[0]
    assert treecli.cv(frame, "y", model="forest,linear", trees=10).out_of_bag() == {"forest": pytest.approx(expected)}


def test_a_metric_where_more_is_better_ranks_the_other_way():
    ranking = treecli.cv(mixed_table(200, classes=2), "y", model="cart,linear", metric="auc").ranking
    assert ranking["mean"][0] - ranking["mean"][1] == pytest.approx(ranking.difference[1]) and ranking.difference[1] > 0


def test_families_that_cannot_take_the_task_are_skipped(caplog):
    assert list(treecli.cv(mixed_table(90, classes=3), "y", model="bart,linear").results) == ["linear"]
    assert list(treecli.cv(mixed_table(90), "y", model="cart,linear", offset="noise").results) == ["linear"]
    assert "Skipped bart" in caplog.text and "Skipped cart" in caplog.text
    with pytest.raises(treecli.UserError, match="3 classes"):
        treecli.cv(mixed_table(90, classes=3), "y", model="bart")


def test_a_configs_holdout_and_valid_file_are_not_passed_over(caplog):
    result = treecli.cv(mixed_table(100), "y", config={"model": "linear", "data": {"holdout": 0.3}})
    assert len(result.predictions) == 70 and "keeps 30 rows out" in caplog.text
    treecli.cv(mixed_table(100), "y", config={"model": "linear", "data": {"valid": "other.csv"}})
    assert "does not read the config's `valid` file" in caplog.text
