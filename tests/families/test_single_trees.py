"""What cart and chaid must both get right."""

import operator
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import encoded, mixed_table
from treecli.config.resolve import resolve_config
from treecli.families.training import Training
from treecli.validation.cross_predict import refit
from treecli.validation.fitting import fit_whole

pytestmark = pytest.mark.parametrize("family", ["cart", "chaid"])

SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def follows(rule, table):
    """Which rows a printed rule takes, read as a user would."""
    name, condition = rule.split(" ", 1)
    if condition.startswith("in {"):
        return table[name].isin(condition[4 : condition.index("}")].split(", "))
    read = pd.Timestamp if table[name].dtype.kind == "M" else float
    limits = (limit.split(" ", 1) for limit in condition.split(" and "))
    return np.logical_and.reduce([SIGNS[sign](table[name], read(value)) for sign, value in limits])


def predict_by_rules(model, table):
    reached, predicted = {1: np.ones(len(table), dtype=bool)}, np.full(len(table), np.nan)
    for node in treecli.show(model, "nodes")[1:].itertuples():
        reached[node.node] = reached[node.parent] & follows(node.rule, table)
        predicted[reached[node.node]] = node.value if node.leaf else np.nan
    return predicted


@pytest.mark.parametrize(
    "values",
    [
        (20240101, 20240102),
        (0, 1e-9),
        (1.0, np.nextafter(1.0, 2)),
        (0.3, 0.1 + 0.2),
        (9.71, 9.74),
        (1e308, 1.7e308),
        tuple(pd.to_datetime(["2024-03-01 10:07:01", "2024-03-01 10:07:03"])),
    ],
)
def test_close_values_split_and_the_printed_threshold_parts_them(family, values):
    table = pd.DataFrame({"x": values * 20, "y": [0.5, 7.25] * 20})
    model = treecli.fit(table, "y", model=family, task="regression")
    assert list(model.predict(table)["prediction"]) == list(table["y"]) == list(predict_by_rules(model, table))


def test_printed_rules_route_rows_on_the_thresholds_as_the_model_does(family):
    table = mixed_table(600).dropna().round({"size": 1, "noise": 2}).assign(count=lambda t: t["count"] * 0.7)
    model = treecli.fit(table, "y", model=family, **({"cp": 0.001} if family == "cart" else {}))
    printed = [float(value) for value in re.findall(r"[<>]=? (\S+)", " ".join(treecli.show(model, "nodes")["rule"]))]
    edges = np.concatenate([printed, np.nextafter(printed, 9), np.nextafter(printed, -9)])
    random = np.random.default_rng(0)
    probes = table.sample(3000, replace=True, random_state=0, ignore_index=True)
    probes = probes.assign(**{name: random.choice(edges, 3000) for name in ("size", "count", "noise")})
    by_rules = predict_by_rules(model, probes)
    named = ~np.isnan(by_rules)  # no rule names a level that never reached its node
    assert named.mean() > 0.8
    np.testing.assert_array_equal(by_rules[named], model.predict(probes)["prediction"][named])


@pytest.mark.parametrize(("scale", "shift"), [(1e12, 0), (1e-12, 0), (1e-170, 0), (1e170, 0), (1, 1e12)])
def test_rescaling_the_target_changes_no_split(family, scale, shift):
    table = mixed_table().assign(y=lambda t: (t["y"] * 64).round() / 64)
    plain, scaled = (treecli.fit(t, "y", model=family) for t in (table, table.assign(y=table["y"] * scale + shift)))
    assert list(treecli.show(plain, "nodes")["rule"]) == list(treecli.show(scaled, "nodes")["rule"])
    back = (scaled.predict(table)["prediction"] - shift) / scale
    np.testing.assert_allclose(back, plain.predict(table)["prediction"], atol=2e-4 if shift else 1e-12)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_rows_of_no_weight_and_the_weights_unit_change_nothing(family, classes):
    table = mixed_table(classes=classes).assign(w=np.random.default_rng(1).uniform(1, 3, 400))
    padded = pd.concat([table.assign(w=table["w"] * 0.003), table.head(10).assign(size=1e9, w=0.0)])
    one, other = (treecli.fit(each, "y", model=family, weight="w") for each in (table, padded))
    pd.testing.assert_frame_equal(one.predict(table), other.predict(table))
    pd.testing.assert_frame_equal(one.metrics, other.metrics)


def test_held_out_predictions_are_those_of_trees_that_did_not_see_the_fold(family):
    table = mixed_table().assign(fold=np.arange(400) % 4)
    settings = {"model": family, "fold_column": "fold", **({"cp": 0} if family == "cart" else {})}
    data, config = encoded(table, "y", **settings), resolve_config(None, settings)
    held_out = fit_whole(Training(data, 1), config).held_out.values
    for fold in range(4):
        tree = refit(config, Training(data.take(np.flatnonzero(data.fold != fold)), 1)).predictor
        np.testing.assert_allclose(held_out[fold::4], tree.predict(data.x)[fold::4], rtol=1e-12)


def test_a_folds_labels_do_not_reach_its_predictions(family):
    table = mixed_table().assign(fold=np.arange(400) % 4)
    changed = table.assign(y=table["y"].where(table["fold"] != 0, -table["y"]))
    settings = {"model": family, "fold_column": "fold", **({"rule": "1se"} if family == "cart" else {})}
    one, other = (treecli.cv(each, "y", **settings).predictions["prediction"][::4] for each in (table, changed))
    assert list(one) == list(other)


def test_groups_stay_together_in_the_trees_own_folds(family):
    random = np.random.default_rng(0)
    group = np.arange(1000) % 50
    x = random.normal(size=(50, 6))[group] + random.normal(0, 1e-4, (1000, 6))
    table = pd.DataFrame(x, columns=list("abcdef")).assign(y=random.normal(size=50)[group], g=group)
    leaky, honest = (treecli.fit(table, "y", model=family, **role) for role in ({"drop": ["g"]}, {"group": "g"}))
    assert leaky.assessments[0].metrics["r2"] > 0.7
    assert honest.assessments[0].metrics["r2"] < 0


def test_time_runs_forward_in_the_trees_own_folds(family):
    moment = np.arange(440)
    table = pd.DataFrame({"x": moment, "t": moment, "y": moment * 1.0})
    leaky, honest = (treecli.fit(table, "y", model=family, **role) for role in ({"drop": ["t"]}, {"time": "t"}))
    assert honest.assessments[0].rows == 400
    assert honest.assessments[0].metrics["mae"] > 20 > leaky.assessments[0].metrics["mae"]


def test_the_model_file_is_the_same_at_any_thread_count_and_predicts_alike(family, tmp_path):
    table = mixed_table(classes=3)
    for threads in (1, 2, 4):
        model = treecli.fit(table, "y", model=family, threads=threads)
        model.save(tmp_path / f"{threads}.treecli")
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    pd.testing.assert_frame_equal(treecli.load(tmp_path / "1.treecli").predict(table), model.predict(table))


def test_training_rows_end_where_the_nodes_count_them(family):
    table = mixed_table()
    model = treecli.fit(table, "y", model=family)
    leaves = treecli.show(model, "nodes").query("leaf").set_index("value").sort_index()
    reached = table["y"].groupby(model.predict(table)["prediction"])
    assert list(reached.size()) == list(leaves["n"])
    np.testing.assert_allclose(reached.mean(), leaves.index)


def test_a_file_whose_two_forms_of_the_tree_differ_is_refused(family, tmp_path):
    model = treecli.fit(mixed_table(), "y", model=family)
    tree = model.predictor.tree
    edited = replace(model.predictor, tree=tree._replace(values=tree.values + 1))
    replace(model, predictor=edited).save(tmp_path / "model")
    with pytest.raises(treecli.UserError, match="damaged"):
        treecli.load(tmp_path / "model")


@pytest.mark.parametrize("rows", [2, 5])
def test_a_tiny_table_gives_a_root_and_says_why(family, rows, caplog):
    table = pd.DataFrame({"x": np.arange(rows), "y": np.arange(rows) + 0.5})
    model = treecli.fit(table, "y", model=family, task="regression")
    assert set(model.predict(table)["prediction"]) == {table["y"].mean()}
    assert "no split" in caplog.text
    assert "min_split=20" in caplog.text
    assert treecli.show(model, "splits").empty
