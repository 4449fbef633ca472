"""The printed error holds on new rows. `benchmarks/honesty.py` is the long form."""

import numpy as np
import pandas as pd
import pytest

import treecli
from benchmarks.honesty import LAYOUTS, Case, run_case, summarise
from tests.support import bundled, encoded, mixed_table
from treecli.config.families import FAMILIES
from treecli.data.splits import make_holdout, measuring_splits

# Smaller models where their size has no bearing on which rows judge them.
SMALL = {
    "bagging": {"trees": 60},
    "forest": {"trees": 60},
    "adaboost": {"trees": 20},
    "bart": {"trees": 30, "effort": "low"},
    "ebm": {"effort": "low"},
}


def noise(rows, seed, columns=5):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.normal(size=(rows, columns + 1)), columns=[*"abcdefghijklmnopqrst"[:columns], "y"])


def first_error(model):
    return model.assessments[0].metrics


@pytest.mark.parametrize("family", FAMILIES)
def test_the_simulation_finds_no_flattery(family):
    kinds = [(False, True), (True, False)]  # noise in classes, and a signal in numbers
    cases = [Case(family, 150, layout, *kind, seed) for layout in LAYOUTS for kind in kinds for seed in range(4)]
    results = pd.DataFrame(run_case(case, **SMALL.get(family, {})) for case in cases)
    found = summarise(results, ["family"]).iloc[0]
    # The limits are the promised ones, widened by two standard errors of a mean of sixteen tables.
    assert found["auc on noise"] <= 0.53 + 0.03
    assert found["false verdicts"] <= 1 / 16
    assert found["excess"] >= -0.02 - 0.04
    assert 0.86 - 0.01 <= found["coverage"] <= 0.94 + 0.01


@pytest.mark.parametrize(("family", "settings"), [("gbm", {}), ("gbm", {"bags": 1}), ("ebm", {"bags": 7})])
def test_stopping_on_noise_earns_no_credit(family, settings):
    tables = (noise(300 if settings.get("bags") == 1 else 60, seed) for seed in range(30))
    models = (treecli.fit(table.assign(y=table.y > 0), "y", model=family, **settings) for table in tables)
    assert np.mean([first_error(model)["auc"] for model in models]) < 0.54


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_heeds_the_fold_column(family):
    frame = noise(60, 0).loc[np.arange(300) // 5].reset_index(drop=True)
    frame += np.random.default_rng(1).normal(0, 1e-3, frame.shape)  # near twins, which only the folds tie together
    model = treecli.fit(
        frame.assign(part=frame.index // 60), "y", model=family, fold_column="part", **SMALL.get(family, {})
    )
    assert model.assessments[0].rows == 300
    assert first_error(model)["r2"] < 0.1


def test_a_holdout_takes_whole_folds():
    data = encoded(mixed_table(200).assign(part=np.arange(200) % 10), "y", fold_column="part")
    train, test = make_holdout(data, 0.2, 0)
    assert len(test) == 40 and not set(data.fold[train]) & set(data.fold[test])


def test_leaving_one_out_gives_the_press_statistic():
    frame = bundled("boston")[::4]
    x = np.column_stack([np.ones(len(frame)), frame.drop(columns="medv")])
    hat = x @ np.linalg.pinv(x)
    misses = (frame.medv - hat @ frame.medv) / (1 - np.diag(hat))
    found = treecli.cv(frame, "medv", model="linear", l2=0, folds=len(frame)).summary.set_index("metric")["mean"]
    assert found["rmse"] == pytest.approx(np.mean(misses**2) ** 0.5, rel=1e-3)
    assert found["r2"] == pytest.approx(1 - np.mean(misses**2) / frame.medv.var(ddof=0), rel=1e-3)


def test_rows_in_time_order_are_measured_on_several_stretches(cli):
    frame = mixed_table(100).assign(day=np.arange(100))
    splits = measuring_splits(encoded(frame, "y", time="day"), 5, 0)
    assert [(split.train.max(), *split.test[[0, -1]]) for split in splits] == [
        (start - 1, start, start + 9) for start in (90, 80, 70, 60, 50)
    ]
    frame.to_csv("days.csv", index=False)
    assert "the latest 50 rows" in cli("fit", "days.csv", "-t", "y", "--time", "day").err


def test_a_large_table_is_measured_on_one_fold():
    model = treecli.fit(noise(25_000, 0), "y", model="linear")
    assert (model.assessments[0].part, model.assessments[0].rows) == ("valid", 5000)


def test_a_fit_with_no_held_out_rows_says_how_to_get_some(cli):
    mixed_table().to_csv("data.csv", index=False)
    assert "--holdout 0.2" in cli("fit", "data.csv", "-t", "y", "-s", "trees=5").err


def test_no_row_chooses_the_cutoff_that_scores_it():
    tables = [noise(80, seed) for seed in range(40)]
    costs = [
        first_error(treecli.fit(t.assign(y=t.y > 0), "y", model="linear", costs={"True": 1}))["cost"] for t in tables
    ]
    assert np.mean(costs) > 0.47  # a cutoff chosen by the rows themselves shows 0.42


def test_the_error_after_selecting_among_noise_is_that_of_noise():
    selections = [
        treecli.select(treecli.fit(table := noise(80, seed, 20), "y", model="linear"), table) for seed in range(8)
    ]
    assert np.mean([each.errors.set_index("metric")["after"]["r2"] for each in selections]) < 0


def test_bart_takes_intervals_from_held_out_groups():
    random, group = np.random.default_rng(0), np.arange(3000) // 10
    frame = pd.DataFrame(random.normal(size=(300, 4))[group], columns=[*"abcy"]).assign(group=group)
    frame["y"] += random.normal(0, 0.1, 3000)
    models = (treecli.fit(frame[:600], "y", model="bart", group="group", effort="low", xval=xval) for xval in (5, 0))
    by_residuals, by_posterior = (model.predict(frame[600:], interval=0.9) for model in models)
    assert frame.y[600:].between(by_residuals.lower, by_residuals.upper).mean() > 0.86
    assert frame.y[600:].between(by_posterior.lower, by_posterior.upper).mean() < 0.8


def test_no_fold_chooses_the_subtree_that_scores_it():
    by_others, by_all = [], []
    for seed in range(10):
        frame = mixed_table(150, seed=seed)
        model = treecli.fit(frame, "y", model="cart", cp=0, rule="min")
        pruned = treecli.prune(treecli.fit(frame, "y", model="cart", cp=0), frame, rule="min")
        assert first_error(pruned) == pytest.approx(first_error(model))
        by_others.append(1 - first_error(model)["r2"])
        by_all.append(treecli.show(model, "cp")["xerror"].min())
    assert np.mean(by_others) > 1.005 * np.mean(by_all)


def test_two_given_folds_cannot_spare_one():
    frame = mixed_table(100).assign(part=np.arange(100) % 2)
    for command, settings in (treecli.fit, {"holdout": 0.2}), (treecli.tune, {"trials": 2}):
        with pytest.raises(treecli.UserError, match="makes only two"):
            command(frame, "y", model="linear", fold_column="part", **settings)


def test_copies_that_given_folds_part_are_mentioned(caplog):
    frame = pd.concat([noise(100, 0)] * 2, ignore_index=True)
    treecli.fit(frame.assign(part=frame.index % 5), "y", model="linear", fold_column="part")
    assert "copies" not in caplog.text
    treecli.fit(frame.assign(part=frame.index % 3), "y", model="linear", fold_column="part")
    assert "100 rows are copies of rows in other folds" in caplog.text


@pytest.mark.parametrize("moments", [2, 3, 5])
@pytest.mark.parametrize("family", ["forest", "ebm"])
def test_columns_are_ranked_on_a_few_moments(cli, family, moments):
    mixed_table(200).assign(wave=np.arange(200) % moments).to_csv("waves.csv", index=False)
    cli("fit", "waves.csv", "-t", "y", "--time", "wave", "-m", family, "-o", "run")
    assert cli("importance", "run").table["feature"][0] != "noise"
    if family == "forest":
        assert "keep" in set(cli("importance", "run", "--select", "drop").table["verdict"])
