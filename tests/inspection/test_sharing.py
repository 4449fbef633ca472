"""Contributions of columns that reach a model through features."""

from dataclasses import replace
from itertools import product
from math import comb

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.inspection.staged import cross, fit_after, rotation, staged
from tests.inspection.test_contributions import leaf_chances
from tests.inspection.test_staged import COLUMNS, SOME
from tests.support import encoded, mixed_table
from treecli.features.arithmetic import Arithmetic
from treecli.features.stage import BACKGROUND_SIZE, FeatureStage
from treecli.inspection.shap.contributions import Explainer
from treecli.inspection.shap.main_effects import main_effects
from treecli.inspection.shap.tree_shap import mean_scores
from treecli.trees.ensemble import AS_MISSING


@pytest.mark.parametrize(("family", "classes"), SOME)
def test_contributions_are_of_columns_and_add_up(family, classes):
    model, frame = staged(family, classes)
    x = model.read(frame).x
    found, scores = Explainer(model.predictor, model.schema).contributions(x), model.predictor.scores(x)
    np.testing.assert_allclose(found.scores, scores[:, -found.scores.shape[1] :], atol=1e-9)
    assert len(set(found.names)) == len(found.names)
    assert {name for term in found.names for name in term.split(" & ")} == set(COLUMNS)


@pytest.mark.parametrize("family", ["gbm", "ebm"])
def test_a_row_is_explained_alike_in_any_company_and_from_a_file(family, tmp_path):
    model, frame = staged(family)
    model.save(tmp_path / "model.treecli")
    table = treecli.contributions(model, pd.concat([frame] * 3), threads=3)
    assert table[-1:].equals(treecli.contributions(tmp_path / "model.treecli", frame[-1:], threads=1))


@pytest.mark.parametrize(("family", "classes"), [("gbm", 0), ("gbm", 3), ("forest", 3)])
def test_a_main_effect_is_the_mean_score_with_one_feature_known(family, classes):
    model, frame = staged(family, classes)
    trees, x = model.learner.trees, model.predictor.features(model.read(frame[:12]).x)
    levels = model.feature_schema.level_counts
    effects = main_effects(trees, levels == 0, levels)
    assert len(effects) > 3 and np.isnan(x[list(effects)]).any()
    for (feature, effect), row in product(effects.items(), range(x.shape[1])):
        expected = trees.base - mean_scores(trees)
        for tree, first in enumerate(trees.tree_outputs):
            for value, chance in leaf_chances(trees, tree, x, row, {feature}):
                expected[first : first + len(value)] += trees.tree_weights[tree] * chance * value
        np.testing.assert_allclose(effect.at(x[feature])[row], expected, atol=1e-9)


def test_a_ranked_category_has_the_main_effect_of_its_ranks():
    frame = mixed_table().drop(columns="colour")
    frame["count"] = frame["count"].mask(frame["noise"] < 0.1)
    trees = treecli.fit(frame, "y", trees=20, max_depth=4).predictor.trees
    nodes, ranks = trees.nodes.copy(), np.array([3, 0, AS_MISSING, 5, 1, 4, 2], dtype=np.int16)
    nodes["by_level"] = nodes["feature"] == 1
    nodes["slot"][nodes["by_level"]] = 0
    wanted, ranked = np.array([False, True, False]), trees._replace(nodes=nodes, level_ranks=ranks)
    expected = main_effects(trees, wanted, np.zeros(3, dtype=int))[1].at(np.array([3, 0, np.nan, 5, 1, 4, 2, np.nan]))
    found = main_effects(ranked, wanted, np.array([0, 7, 0]))[1].at(np.append(np.arange(7), np.nan))
    assert np.ptp(expected) > 0.1
    np.testing.assert_allclose(found, expected, atol=1e-12)


def interventional(predictor, x, background):
    """[row, column]: Shapley values of the scores, an unknown column taking the background's values."""
    count, values = len(x), np.zeros(x.shape[::-1])
    for known in map(np.array, product((False, True), repeat=count)):
        mixed = np.where(known[:, None, None], x[:, :, None], background[:, None, :])
        worth = predictor.scores(mixed.reshape(count, -1)).reshape(x.shape[1], -1).mean(axis=1)
        for column, is_in in enumerate(known):
            values[:, column] += (1 if is_in else -1) * worth / (count * comb(count - 1, known.sum() - is_in))
    return values


def truth(name, rows=3000):
    """Rows in which a and b bear on the target and c does not, and features that include all three."""
    random = np.random.default_rng(0)
    a, b, c = random.integers(1, 5, (3, rows)) if name == "xor" else random.uniform(1, 3, (3, rows))
    y = {"sum": a + b, "curve": (a + b - 4) ** 2, "difference": a - b, "ratio": a / b, "xor": (a + b) % 2}[name]
    frame = pd.DataFrame({"a": a, "b": b, "c": c})
    frame = frame.map("level {}".format) if name == "xor" else frame
    data = encoded(frame.assign(y=y + random.normal(0, 0.05, rows)), "y")
    if name == "xor":
        return data, [cross((0, 1, 2), (0.5, 0.5, 0.0), data.x)]
    if name in ("sum", "curve"):
        return data, [rotation((0, 1, 2), (1, 1, 0.01))]
    return data, [Arithmetic((0, 1), (0.5, 0.5), "/" if name == "ratio" else "-"), Arithmetic((0, 2), (1.0, 0.0), "*")]


@pytest.mark.parametrize("name", ["sum", "curve", "difference", "ratio", "xor"])
def test_columns_get_nearly_their_interventional_shapley_values(name):
    data, transformers = truth(name)
    predictor = fit_after(FeatureStage.adding(transformers, 3), data, trees=60, learning_rate=0.15, max_depth=4)
    x = data.x[:, :60].copy()
    expected = interventional(predictor, x, data.x[:, -500:])
    found = Explainer(predictor, data.schema).contributions(x).values[:, :, 0]
    size = np.sqrt(np.mean(expected[:, :2] ** 2))
    assert np.sqrt(np.mean((found - expected)[:, :2] ** 2)) < 0.2 * size
    assert np.abs(found[:, 2]).mean() < 0.04 * size


def test_the_background_follows_the_weights_and_survives_a_later_stage():
    data, transformers = truth("ratio", 400)
    data = replace(data, weight=np.where(data.x[0] > 2, 1000.0, 1.0))
    stage = FeatureStage.adding(transformers[:1], 3, (2,)).with_background(data)
    assert stage.typical(0).min() > 2 > stage.typical(1).min() and not len(stage.typical(2))
    later = FeatureStage.adding([Arithmetic((2, 0), (0.5, 0.5), "*")], 3).with_background(stage.apply(data))
    both = stage.then(later)
    both.check(data.schema)
    np.testing.assert_array_equal(both.typical(3), both.with_background(data).typical(3))
    assert len(both.typical(3)) == len(both.typical(1)) == BACKGROUND_SIZE


def test_a_background_of_no_levels_is_refused():
    data, transformers = truth("xor", 100)
    stage = FeatureStage.adding(transformers, 3).with_background(data)
    for wrong in (np.full(BACKGROUND_SIZE, 4.0), np.zeros(3)):
        with pytest.raises(ValueError, match="background"):
            replace(stage, background=(wrong,)).check(data.schema)
