"""Importance, effects and the report of models with features, which must speak of columns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.inspection.fitted import EVERY, SMALL
from tests.inspection.staged import dated_table, fit_after, staged, with_text
from tests.inspection.test_dependence import assert_is_mean_of_predictions, overwritten
from tests.inspection.test_permutation import both_ways
from treecli.data.texts import text_keys
from treecli.features.stage import FeatureStage
from treecli.inspection import permutation
from treecli.inspection.decoys import constant_in_groups, with_copies
from treecli.inspection.dependence import trees as tree_walks
from treecli.inspection.dependence.study import EffectOptions, Subject, leading_columns, study
from treecli.inspection.importance import permute_out_of_bag, shap_ranking
from treecli.inspection.permutation import draw_shuffles, increases, increases_by_overwriting
from treecli.inspection.shap.contributions import Explainer, Explanation
from treecli.model.tasks import task_of
from treecli.output.plots.contributions import dependence, waterfall
from treecli.runtime.errors import UserError
from treecli.runtime.parallel import use_threads
from treecli.trees.predict import find_leaves

COLUMNS = ["size", "count", "colour", "noise", "when"]
SOME = [(family, classes) for family, classes in EVERY if not classes or family in ("gbm", "forest", "ebm", "bart")]


@pytest.mark.parametrize(("family", "classes"), SOME)
def test_permutation_equals_overwriting(family, classes):
    fast, plain = both_ways(staged(family, classes)[0], dated_table(201, classes, seed=1))
    np.testing.assert_allclose(fast, plain, atol=1e-12)
    assert plain[:, 0].min() > 0


@pytest.mark.parametrize("family", ["gbm", "ebm"])
def test_permutation_of_a_few_rows_and_columns_at_a_time_on_any_threads(family, monkeypatch):
    monkeypatch.setattr(permutation, "VALUES_AT_A_TIME", 2 * 3 * 320)
    monkeypatch.setattr(permutation, "FEATURES_PER_BLOCK", 2000)
    with use_threads(1):
        fast, plain = both_ways(*staged(family))
    np.testing.assert_allclose(fast, plain, atol=1e-12)
    with use_threads(3):
        np.testing.assert_array_equal(both_ways(*staged(family))[0], fast)


def test_out_of_bag_permutation_equals_a_tree_by_tree_twin():
    model, frame = staged("forest")
    data, pipeline, trees = model.read(frame), model.predictor, model.learner.trees
    left_out = model.learner.out_of_bag(pipeline.stage.apply(data))
    is_open = np.unpackbits(left_out, axis=1, count=len(data), bitorder="little").T
    rows = data.take(judged := np.flatnonzero(is_open.any(axis=1)))

    def error(x):
        votes = trees.values[trees.nodes["slot"][find_leaves(trees, pipeline.features(x))], 0]
        return np.sqrt(np.mean((np.average(votes, axis=1, weights=is_open[judged]) - rows.y) ** 2))

    (donors,) = draw_shuffles(rows, 1, 5).donors
    shuffled = [np.where(np.arange(5)[:, None] == column, rows.x[:, donors], rows.x) for column in range(5)]
    found = permute_out_of_bag(pipeline, data, model.task.metric(), 1, 5)
    np.testing.assert_allclose(found.values, [error(x) - error(rows.x) for x in shuffled], atol=1e-12)


@pytest.mark.parametrize(("family", "classes"), SOME)
def test_dependence_equals_overwriting(family, classes):
    model, frame = staged(family, classes)
    for names in (["count"], ["when"], ["colour"], ["when", "size"], ["colour", "count"]):
        assert_is_mean_of_predictions(model, frame[:60], names, grid=5, blanks=True)


def test_dependence_over_many_words_of_points_and_many_calls(monkeypatch):
    monkeypatch.setattr(tree_walks, "NODES_PER_CALL", 50)
    model, frame = staged("gbm")
    assert len(assert_is_mean_of_predictions(model, frame[:150], ["size"], grid=130)) == 130
    assert_is_mean_of_predictions(model, frame[:20], ["size", "when"], grid=9)
    (effect,) = treecli.effects(model, frame, "size", grid=5, ice=True)
    expected = overwritten(model, frame, ["size"], effect.table)[:, :, 0].T
    np.testing.assert_allclose(effect.ice.prediction, expected.ravel(), atol=1e-12)


def test_a_band_is_of_the_draws_at_overwritten_rows():
    model, frame = staged("bart")
    table = treecli.pdp(model, frame, "count", interval=0.8)
    for line in table.to_dict("records"):
        draws = model.learner.draws(model.predictor.features(model.read(frame.assign(count=line["count"])).x))
        np.testing.assert_allclose([line["lower"], line["upper"]], np.quantile(draws.mean(axis=0), [0.1, 0.9]))


def test_a_lone_tree_has_steps_unless_it_reads_features_of_the_column():
    frame = dated_table(600)
    model = treecli.fit(frame, "y", model="cart", cp=0.005, xval=0)
    by_size, by_date = treecli.effects(model, frame, ["size", "when"], each=True)
    cuts = by_size.steps.grids[0].values
    assert by_date.steps is None and len(cuts) > 3
    between = treecli.pdp(model, frame, "size", values=(cuts[:-1] + cuts[1:]) / 2)
    np.testing.assert_allclose(by_size.steps.mean[:-1, 0], between["prediction"])


@pytest.mark.parametrize(
    ("spacing", "count", "cycle", "words"),
    [
        ("h", 24 * 400, "7D", "a Thursday at 12:00"),
        ("D", 400, "7D", "a Thursday,"),
        ("h", 24 * 20, "1D", "at 12:00"),
        ("10min", 6 * 24 * 3, "1h", "at 30 past the hour"),
        ("MS", 120, None, ""),
    ],
)
def test_a_dates_points_keep_step_with_its_cycles(spacing, count, cycle, words):
    frame = pd.DataFrame({"when": pd.date_range("2021-01-04", periods=count, freq=spacing), "y": np.arange(count) % 7})
    (effect,) = treecli.effects(treecli.fit(frame, "y", model="linear", task="regression"), frame, "when")
    points = pd.to_datetime(effect.table["when"], format="ISO8601")
    assert points.isin(frame["when"]).all() and 15 <= len(points) <= 50
    assert words in "".join(effect.remarks) and bool(effect.remarks) == bool(cycle)
    assert not cycle or (points.diff().dropna() % pd.Timedelta(cycle) == pd.Timedelta(0)).all()


MOVES = {
    "hour(when)": lambda date, hour: date.replace(hour=int(hour)),
    "weekday(when)": lambda date, day: (
        date + pd.Timedelta(days="MonTueWedThuFriSatSun".index(day) // 3 - date.weekday())
    ),
    "month(when)": lambda date, month: date + pd.DateOffset(months=int(month) - date.month),
}


@pytest.mark.parametrize("family", ["gbm", "ebm", "bart"])
@pytest.mark.parametrize("names", [*([name] for name in MOVES), ["hour(when)", "weekday(when)"]])
def test_a_part_of_a_date_moves_each_rows_own_date(family, names):
    model, frame = staged(family)
    frame = frame[:12].assign(when=[pd.Timestamp("2021-01-31 05:30"), pd.NaT, *frame["when"][2:12]])
    table, copies = treecli.pdp(model, frame, names), []
    for line in table.to_dict("records"):
        dates = frame["when"]
        for name in names:
            dates = dates.map(lambda date, name=name, line=line: MOVES[name](date, line[name]), na_action="ignore")
        copies.append(frame.assign(when=dates))
    expected = model.predict(pd.concat(copies))["prediction"].to_numpy().reshape(len(table), -1).mean(axis=1)
    np.testing.assert_allclose(table["prediction"], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["hour(size)"], {}, "needs a date"),
        (["hour(when)"], {"values": [24]}, "from 0 to 23"),
        (["hour(when)", "when"], {}, "cannot be set apart"),
        (["month(when)", "weekday(when)"], {}, "cannot be set apart"),
    ],
)
def test_parts_that_make_no_sense_are_refused(names, options, message):
    with pytest.raises(UserError, match=message):
        treecli.pdp(*staged("gbm"), names, **options)


def test_rivals_share_a_grid():
    (first, frame), (second, _) = staged("gbm"), staged("linear")
    for name in ("when", "weekday(when)"):
        both = treecli.pdp(first, frame, name, versus=second)
        np.testing.assert_array_equal(
            both.query("model == 'linear'").prediction, treecli.pdp(second, frame, name).prediction
        )


def test_rankings_and_the_report_name_columns():
    model, _ = staged("ebm")
    for method in ("own", "shap", "permutation"):
        assert sorted(treecli.importance(model, dated_table(seed=1), method=method)["feature"]) == sorted(COLUMNS)
    terms = treecli.importance(model, method="terms")
    assert terms["feature"].is_unique and {name for term in terms["feature"] for name in term.split(" & ")} == set(
        COLUMNS
    )
    assert terms["importance"].sum() == pytest.approx(sum(term.importance for term in model.learner.terms))
    page = treecli.report(model, dated_table(seed=1), top=1).html
    assert "<td>size - count</td><td>size, count</td>" in page


def test_the_report_draws_the_cycles_of_a_leading_date():
    model = treecli.fit(dated_table(1000), "y", trees=40)
    page = treecli.report(model, dated_table(seed=1), top=2).html
    assert "With hour(when), the average" in page and "With weekday(when), the average" in page


@pytest.mark.parametrize("family", ["gbm", "ebm", "bart", "cart"])
def test_a_column_that_no_feature_reads_has_no_effect(family):
    model, frame = staged(family)
    stage = FeatureStage.adding([], 5, (3,))
    model = replace(model, predictor=fit_after(stage, model.read(frame), family, **SMALL[family]))
    assert np.ptp(assert_is_mean_of_predictions(model, frame[:40], ["noise"], grid=3)["prediction"]) < 1e-12
    assert not both_ways(model, frame)[0][:, 3].any()
    assert not np.any(treecli.contributions(model, frame).get("noise", 0))
    assert treecli.contributions(staged(family)[0], frame[:0]).empty


@pytest.mark.parametrize("family", ["gbm", "ebm", "cart"])
def test_text_follows_its_cells(family):
    predictor, data, _ = with_text(family)
    shuffles, metric = draw_shuffles(data, 2, 1), task_of(data).metric()
    found = increases(predictor, shuffles, metric)
    np.testing.assert_allclose(found, increases_by_overwriting(predictor, shuffles, metric)[0], atol=1e-12)
    assert (
        found.mean(axis=0).argmax() == shap_ranking(predictor, data.schema, data.x, data.texts, 0).values.argmax() == 4
    )
    effect = study([Subject("model", predictor, data)], [0], EffectOptions(grid=3))
    for value, mean in zip(effect.grids[0].values, effect.first.mean[:, 0], strict=True):
        x = np.vstack([np.full(len(data), value), data.x[1:]])
        assert predictor.predict_rows(replace(data, x=x)).mean() == pytest.approx(mean)


def test_free_text_has_no_curve():
    predictor, data, _ = with_text()
    assert 4 not in leading_columns(predictor, data, 5)
    with pytest.raises(UserError, match="'remark' is free text"):
        study([Subject("model", predictor, data)], [4], EffectOptions())


@pytest.mark.parametrize("grouped", [False, True])
def test_a_decoy_of_text_has_the_same_texts(grouped):
    _, data, _ = with_text()
    data = data.with_groups(np.arange(len(data)) // 3) if grouped else data
    widened = with_copies(data, 0, 1)
    own, copy = text_keys(widened.x[4]), text_keys(widened.x[9])
    assert sorted(own) == sorted(copy) and (own != copy).mean() > 0.9 and not constant_in_groups(data)[4]
    assert widened.texts is data.texts and widened.schema.columns[9].kind == "text"


def test_pictures_show_text_as_text():
    predictor, data, strings = with_text()

    def explained(rows):
        parts = Explainer(predictor, data.schema).contributions(rows.x, texts=rows.texts)
        return Explanation(data.schema, parts, rows.row, rows.x, predictor.predict_rows(rows), rows.texts)

    def labels(figure):
        return [tick.get_text() for tick in figure.axes[0].get_yticklabels()]

    row = np.flatnonzero(text_keys(data.x[4]))[:1]
    assert any(
        text.startswith(f"remark = {strings[row[0]][:10]}") for text in labels(waterfall(explained(data.take(row))))
    )
    assert labels(dependence(explained(data), 4)) == ["(blank)", "(some text)"]
