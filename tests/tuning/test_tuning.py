import itertools
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import encoded, mixed_table
from treecli.config.families import FAMILIES
from treecli.config.resolve import resolve_config
from treecli.output.journal import Journal
from treecli.validation.resampling import search_split

TABLE, VALID = mixed_table(300), mixed_table(100, seed=1)
RIDGE = {"model": "linear", "space": {"l2": {"low": 0.01, "high": 1e4, "log": True}}}
QUICK = {
    "bagging": {"trees": 15},
    "forest": {"trees": 15},
    "adaboost": {"trees": 5},
    "gbm": {"learning_rate": 0.5, "bags": 2},
    "ebm": {"bags": 3, "interactions": 0},
    "bart": {"trees": 10, "chains": 1, "burn": 20, "draws": 20},
}


def timeless(trials):
    return trials.drop(columns="seconds").sort_values("trial", kind="stable").reset_index(drop=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_a_space_and_its_best_config_repeats_the_model(family):
    tuning = treecli.tune(TABLE, "y", model=family, trials=3, folds=2, **QUICK.get(family, {}))
    names = [dimension.name for dimension in tuning.space]
    assert not set(names) & set(QUICK.get(family, ())) and len(tuning.trials) == 3
    assert tuning.trials[names].iloc[0].isna().all()  # the defaults go first
    assert treecli.fit(TABLE, config=tuning.config).predict(VALID).equals(tuning.model.predict(VALID))
    assert (tuning.model.assessments[0].part, tuning.model.assessments[0].rows) == ("test", 60)


def test_a_grid_scores_as_cv_does_with_every_tree_count_from_one_fit():
    space = {"max_depth": [1, 3], "trees": [5, 40, 20]}
    tuning = treecli.tune(TABLE, "y", valid=VALID, method="grid", space=space, all_folds=True, folds=3)
    expected = {
        (depth, trees): treecli.cv(TABLE, "y", max_depth=depth, trees=trees, folds=3).summary["mean"][0]
        for depth, trees in itertools.product(*space.values())
    }
    assert tuning.trials.set_index(["max_depth", "trees"]).rmse.to_dict() == pytest.approx(expected)
    assert len(tuning.progress.trials) == 2
    assert tuple(tuning.parameters.values()) == min(expected, key=expected.get)


def test_accuracy_is_read_off_the_curve_too():
    frame = mixed_table(300, classes=3)
    tuning = treecli.tune(frame, "y", valid=frame, metric="accuracy", space={"trees": {"low": 1, "high": 30}})
    scores = treecli.cv(frame, "y", **tuning.parameters).summary.set_index("metric")["mean"]
    assert tuning.trials.accuracy.tolist() == pytest.approx([scores.accuracy])


def test_forests_are_scored_out_of_bag():
    trials = treecli.tune(
        TABLE, "y", valid=VALID, model="forest", trees=20, method="grid", space={"mtry": [1, 4]}
    ).trials
    expected = [treecli.fit(TABLE, "y", model="forest", trees=20, mtry=mtry).metrics.value[0] for mtry in (1, 4)]
    assert trials.rmse.tolist() == pytest.approx(expected)


@pytest.mark.parametrize("method", ["tpe", "grid", "staged"])
def test_each_method_finds_the_good_corner_and_stops_hopeless_trials(method):
    space = {"max_depth": [1, 2, 8], "min_leaf": [5, 40, 100], "cp": [0.0001, 0.1, 0.5]}
    tuning = treecli.tune(mixed_table(600), "y", model="cart", method=method, space=space)
    assert tuning.parameters == {"max_depth": 8, "min_leaf": 5, "cp": 0.0001}
    assert tuning.trials.folds.mean() < 4 and not tuning.trials.duplicated(list(space)).any()
    assert len(tuning.trials) == 27 if method == "grid" else len(tuning.trials) <= 27


def test_staged_varies_one_parameter_of_the_best_at_a_time():
    space = {"max_depth": [1, 2, 8], "min_leaf": [5, 40, 100]}
    trials = treecli.tune(mixed_table(1000), "y", model="cart", method="staged", space=space).trials
    assert trials[list(space)].to_numpy().tolist()[:5] == [[2, 40], [1, 40], [8, 40], [8, 5], [8, 100]]


def test_threads_change_nothing():
    one, three = (treecli.tune(TABLE, "y", trials=14, folds=3, threads=n, **QUICK["gbm"]) for n in (1, 3))
    assert timeless(one.trials).equals(timeless(three.trials))
    assert one.model.predict(VALID).equals(three.model.predict(VALID))


def test_the_trials_never_see_the_rows_that_measure_the_winner():
    sealed = search_split(encoded(TABLE, "y"), resolve_config(None, {}).seed).test
    changed = TABLE.assign(y=TABLE.y + 100 * TABLE.index.isin(sealed))
    before, after = (treecli.tune(frame, "y", trials=10, **RIDGE) for frame in (TABLE, changed))
    assert timeless(before.trials).equals(timeless(after.trials))
    rest = treecli.fit(TABLE.drop(index=sealed), config=before.config)
    assert before.model.metrics.value[0] == pytest.approx(rest.evaluate(TABLE.loc[sealed]).value[0])
    assert after.model.metrics.value[0] > 90
    assert before.model.predict(VALID, interval=0.9).eval("upper - lower").between(2, 8).all()


def test_groups_govern_the_trials_and_the_test_rows():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 4)), columns=list("abcy")).reset_index(names="twin")
    tuning = treecli.tune(frame.loc[frame.index.repeat(6)], "y", model="forest", trees=20, trials=5, group="twin")
    assert tuning.trials.rmse.min() > 0.8 * frame.y.std() and tuning.model.assessments[0].metrics["r2"] < 0.15


def test_the_best_trial_meets_the_defaults_at_full_effort():
    tuning = treecli.tune(TABLE, "y", valid=VALID, trials=13, folds=2, all_folds=True, **QUICK["gbm"])
    plain = treecli.fit(TABLE, "y", **QUICK["gbm"])
    ahead = tuning.trials[tuning.trials.rmse < tuning.trials.rmse[0]].nsmallest(1, "rmse").trial
    assert len(ahead) and set(tuning.final_losses) == {1, *ahead}
    assert tuning.final_losses[1] == pytest.approx(plain.metrics.value[0])
    assert tuning.final_losses[tuning.winner] <= tuning.final_losses[1]


def test_the_guard_compares_on_a_fold_where_time_order_leaves_no_held_out_rows():
    frame = TABLE.assign(day=np.arange(300))
    settings = QUICK["gbm"] | {"bags": 1, "time": "day"}  # a lone bag holds out only the search's test rows
    tuning = treecli.tune(frame, "y", trials=13, folds=3, **settings)
    earlier = treecli.fit(frame[:180], "y", **settings)
    assert tuning.final_losses[1] == pytest.approx(earlier.evaluate(frame[180:240]).value[0])


@pytest.mark.parametrize(("family", "limit"), [("gbm", 50), ("linear", 10)])
def test_a_time_limit_ends_the_search(family, limit, monkeypatch):
    """The clock moves on at each look, so the machine's speed plays no part."""
    ticks = itertools.count()
    for name in "time", "perf_counter":
        monkeypatch.setattr(time, name, lambda: next(ticks) / 100)
    tuning = treecli.tune(TABLE, "y", model=family, time_limit=limit, threads=1, **QUICK.get(family, {}))
    assert limit / 2 < time.time() <= limit and len(tuning.trials) > 5


@pytest.mark.parametrize("family", ["gbm", "forest"])
def test_no_time_at_all_still_gives_the_model_of_fit(family, caplog):
    tuning = treecli.tune(TABLE, "y", model=family, time_limit=1e-6)
    assert "not tuned" in caplog.text and tuning.trials.empty
    assert tuning.model.predict(VALID).equals(treecli.fit(TABLE, "y", model=family).predict(VALID))


@pytest.mark.parametrize("method", ["tpe", "staged"])
def test_an_interrupted_search_resumes_to_the_same_result(cli, monkeypatch, method):
    TABLE.to_csv("data.csv", index=False)
    call = ("tune", "data.csv", "-t", "y", "-m", "cart", "--trials", "17", "--method", method)
    cli(*call, "-o", "whole", "--plot")
    save, saved = Journal.save, []

    def interrupting(journal, progress):
        save(journal, progress)
        saved.append(len(progress.trials))
        if len(saved) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(Journal, "save", interrupting)
    cli(*call, status=130)
    assert "differ" in cli("tune", "--resume", "--seed", "2", status=2).err
    cli("tune", "--resume")
    (folder,) = Path("runs").iterdir()
    assert saved == sorted(set(saved))  # no trial ran twice
    assert timeless(pd.read_csv(folder / "trials.csv")).equals(timeless(pd.read_csv("whole/trials.csv")))
    assert (folder / "model.treecli").read_bytes() == Path("whole/model.treecli").read_bytes()
    assert Path("whole/trials.png").exists()


def test_resuming_nothing_starts_afresh_if_it_can(cli):
    TABLE.to_csv("data.csv", index=False)
    assert "no search to resume" in cli("tune", "--resume", status=2).err
    assert len(cli("tune", "data.csv", "-t", "y", "-m", "linear", "--trials", "2", "--resume").table) == 2


def test_a_parameter_set_to_its_default_is_not_searched(cli):
    TABLE.to_csv("data.csv", index=False)
    assert "cp" not in cli("tune", "data.csv", "-t", "y", "-m", "cart", "-s", "cp=0.01", "--trials", "2").table


def test_a_trial_that_fails_does_not_end_the_search(caplog):
    trials = treecli.tune(TABLE, "y", trees=5, method="grid", space={"loss": ["squared", "poisson", "huber"]}).trials
    assert trials.state[1] == "failed" and trials.rmse.notna().tolist() == [True, False, True]
    assert "1 trial failed" in caplog.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--space", "max_dept=1,2"], "Did you mean 'max_depth'"),
        (["--space", "max_depth=0,2"], "max_depth must be"),
        (["--space", "l2={low: 5, high: 1}"], "less than its `high`"),
        (["--space", "l2={low: 0, high: 1, log: true}"], "above 0"),
        (["--space", "l2={low: 1}"], "is written"),
        (["--space", "growth={low: 1, high: 2}"], "no number"),
        (["--space", "l2=[]"], "needs a list"),
        (["--space", "l2=1,2", "-s", "l2=3"], "Keep one"),
        (["--space", "quantile=0.1,0.2"], "No values in the tuning space go together"),
        (["-m", "linear", "-s", "l2=3"], "Nothing is left to tune"),
        (["--metric", "auc"], "no metric 'auc'"),
    ],
)
def test_mistakes_are_named_and_leave_nothing_behind(cli, flags, message):
    TABLE.to_csv("data.csv", index=False)
    assert message in cli("tune", "data.csv", "-t", "y", *flags, status=2).err
    assert not Path("runs").exists()
