import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import bundled, mixed_table
from treecli.config.families.cart import Cart
from treecli.config.settings import settings_of

CHANGES = {
    "cp": 0.05,
    "min_split": 100,
    "min_leaf": 40,
    "max_depth": 2,
    "max_leaves": 3,
    "criterion": "entropy",
    "risk": "brier",
    "xval": 3,
    "rule": "1se",
    "surrogates": 0,
    "competitors": 1,
}


def fit(table, target="y", **settings):
    return treecli.fit(table, target, model="cart", **settings)


@pytest.mark.parametrize("name", settings_of(Cart))
def test_every_parameter_has_an_effect(name):
    table = mixed_table(classes=3)
    one, other = fit(table, cp=0.002), fit(table, **({"cp": 0.002} | {name: CHANGES[name]}))
    assert any(not treecli.show(one, part).equals(treecli.show(other, part)) for part in ("cp", "splits"))


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_whole_weights_are_repeated_rows(classes):
    table = mixed_table(150, classes).dropna().assign(w=lambda t: np.arange(len(t)) % 3 + 1)
    settings = {"min_split": 2, "min_leaf": 1, "xval": 0}
    weighted, repeated = (
        fit(table, weight="w", **settings),
        fit(table.loc[table.index.repeat(table["w"])], drop=["w"], **settings),
    )
    pd.testing.assert_frame_equal(treecli.show(weighted, "cp"), treecli.show(repeated, "cp"))
    pd.testing.assert_frame_equal(weighted.predict(table), repeated.predict(table))


def test_ties_keep_the_earliest_column():
    table = mixed_table().dropna()
    table = table.assign(mirror=-table["size"], copy=table["size"] * 3)
    assert not fit(table, cp=0.001).predictor.importances()["primary"][-2:].any()


def test_a_rare_class_leaves_a_root_unless_pruning_weighs_probabilities(caplog):
    x = np.arange(2000)
    table = pd.DataFrame({"x": x, "y": np.where(x % np.where(x < 1000, 100, 4) == 1, "ill", "well")})
    assert len(treecli.show(fit(table), "nodes")) == 1
    assert "risk=brier" in caplog.text
    model = fit(table, risk="brier")
    assert list(model.predict(table)["p_ill"][[100, 1900]]) == pytest.approx([0.01, 0.25], abs=0.002)
    brier = {each.part: each.metrics["brier"] for each in model.assessments}
    last, at_root = treecli.show(model, "cp").iloc[-1], 0.13 * 0.87
    assert [last["xerror"] * at_root, last["rel_error"] * at_root] == pytest.approx([brier["valid"], brier["train"]])


def test_a_weak_split_survives_when_its_descendants_pay():
    a, b = np.arange(403) % 2, np.arange(403) // 2 % 2
    table = pd.DataFrame({"a": a, "b": b, "y": (a ^ b) * 1.5})
    model = fit(table, task="regression")
    assert treecli.show(model, "splits")["share"][0] < 0.001
    assert list(model.predict(table)["prediction"]) == list(table["y"])


def test_surrogates_route_blanks_and_the_majority_takes_the_rest():
    x = np.arange(100.0)
    table = pd.DataFrame({"x": x, "twin": -x, "y": np.where(x < 30, "low", "high")})
    blanks = pd.DataFrame({"x": np.nan, "twin": [-5, -95, np.nan]})
    assert list(fit(table).predict(blanks)["prediction"]) == ["low", "high", "high"]
    assert list(fit(table, surrogates=0).predict(blanks)["prediction"]) == ["high"] * 3


def test_a_large_tree_outgrows_its_first_arrays():
    table = bundled("ames")
    model = fit(table, "Sale_Price", cp=0, min_split=2, xval=2, max_depth=60)
    assert len(model.predictor.trees.values) > 2000
    assert model.assessments[-1].metrics["r2"] == pytest.approx(1, abs=1e-5)
    model.check()


def test_forward_folds_give_an_error_on_the_scale_of_all_the_rows():
    table = mixed_table(600).assign(t=np.arange(600))
    model = fit(table, time="t", xval=2)
    relative = model.assessments[0].metrics["rmse"] ** 2 / table["y"].var(ddof=0)
    assert treecli.show(model, "cp")["xerror"].iloc[-1] == pytest.approx(relative)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"xval": 1}, "at least 2"),
        ({"xval": 0, "rule": "min"}, "needs cross-validated"),
        ({"criterion": "gini", "task": "regression"}, "gini|regression"),
        ({"criterion": "squared", "risk": "brier"}, "Leave one out"),
    ],
)
def test_settings_that_make_no_sense_are_refused(settings, message):
    with pytest.raises(treecli.UserError, match=message):
        fit(mixed_table(), **settings)


def rules(model):
    return set(treecli.show(model, "nodes")["rule"]) - {"root"}


@pytest.mark.parametrize("value", ["yes", 1.0, np.arange(200.0), np.array(list("abcd") * 50)])
@pytest.mark.parametrize("labels", [["n", "p"], [7.5, 2.5]])
@pytest.mark.parametrize("features", [["member"], ["z", "member"]])
def test_being_blank_can_decide(value, labels, features):
    random = np.random.default_rng(0)
    is_member = random.random(200) < 0.4
    table = pd.DataFrame({"member": value, "z": random.normal(size=200), "y": np.array(labels)[is_member * 1]})
    table["member"] = table["member"].where(is_member)
    model = fit(table, features=features)
    assert rules(model) == {"member is blank", "member is not blank"}
    assert list(model.predict(table)["prediction"]) == list(table["y"])
    assert treecli.show(model, "cp")["xerror"].iloc[-1] == pytest.approx(0)
    model.check()


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_tick_is_as_good_as_yes_and_no(classes):
    table = mixed_table(300, classes).dropna().assign(count=lambda rows: np.where(rows["count"] < 3, "yes", "no"))
    ticked = table.assign(count=table["count"].where(table["count"] == "yes"))
    spelled, blank = (fit(rows[["size", "colour", "count", "y"]], cp=0.001, min_leaf=3) for rows in (table, ticked))
    assert "count is blank" in rules(blank)
    pd.testing.assert_frame_equal(treecli.show(spelled, "cp").iloc[:, :3], treecli.show(blank, "cp").iloc[:, :3])


def test_blanks_that_say_nothing_are_not_split_on():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(3000, 6))).add_prefix("x").mask(random.random((3000, 6)) < 0.3)
    assert not any("blank" in rule for rule in rules(fit(table.assign(y=random.normal(size=3000)), cp=0, xval=0)))


@pytest.mark.parametrize("weight", [1e-3, 1.5, 1000])
def test_equal_weights_leave_the_standard_errors_as_they_are(weight):
    table = mixed_table()
    plain, weighted = fit(table, rule="1se"), fit(table.assign(w=weight), weight="w", rule="1se")
    pd.testing.assert_frame_equal(treecli.show(plain, "cp"), treecli.show(weighted, "cp"))


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_unequal_weights_of_any_scale_give_standard_errors_near_those_of_a_mean_of_one(unit):
    table = mixed_table().assign(w=np.random.default_rng(0).lognormal(size=400))
    usual, scaled = (
        treecli.show(fit(table.assign(w=table.w / table.w.mean() * each), weight="w"), "cp")["xstd"]
        for each in (1, unit)
    )
    np.testing.assert_allclose(scaled, usual / (2 if unit > 1 else 1) ** 0.5)
