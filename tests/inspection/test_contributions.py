from itertools import combinations, product
from math import comb

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.inspection.fitted import EVERY, fitted
from tests.support import mixed_table
from treecli.api.explain import explanations
from treecli.inspection.shap.contributions import MOST_SAMPLED, Explainer, Sampler
from treecli.inspection.shap.median_shap import median_shap
from treecli.inspection.shap.tree_shap import mean_scores, tree_shap
from treecli.output.plots.contributions import dependence
from treecli.trees.ensemble import goes_right
from treecli.trees.predict import weighted_median


def leaf_chances(trees, tree, x, row, known, at=0):
    """The leaves that a row may reach when only some features are known, with their chances."""
    root = trees.starts[tree]
    node = trees.nodes[root + at]
    left = int(node["left"])
    if left == at:
        return [(trees.values[node["slot"]], 1.0)]
    if node["feature"] in known:
        return leaf_chances(trees, tree, x, row, known, left + int(goes_right(trees, root + at, x, row)))
    covers = trees.nodes["cover"][root + left : root + left + 2].astype(float)
    parts = covers / covers.sum() if covers.any() else [0.5, 0.5]
    sides = [leaf_chances(trees, tree, x, row, known, left + side) for side in (0, 1)]
    return [(value, chance * part) for part, leaves in zip(parts, sides, strict=True) for value, chance in leaves]


def expected_sum(trees, x, row, known):
    scores = trees.base.copy()
    for tree, first in enumerate(trees.tree_outputs):
        for value, chance in leaf_chances(trees, tree, x, row, known):
            scores[first : first + len(value)] += trees.tree_weights[tree] * chance * value
    return scores


def expected_median(trees, x, row, known):
    outcomes = list(product(*(leaf_chances(trees, tree, x, row, known) for tree in range(len(trees.depths)))))
    votes = np.array([[value[0] for value, _ in outcome] for outcome in outcomes])
    chances = np.array([np.prod([chance for _, chance in outcome]) for outcome in outcomes])
    return trees.base + chances @ weighted_median(votes, trees.tree_weights)


def brute_force(worth, trees, x, row):
    """Shapley's formula over every subset of the features: the base, and [feature, output]."""
    count = len(x)
    subsets = [frozenset(each) for size in range(count + 1) for each in combinations(range(count), size)]
    worths = {subset: worth(trees, x, row, subset) for subset in subsets}
    values = [
        sum((worths[s | {j}] - worths[s]) / (count * comb(count - 1, len(s))) for s in subsets if j not in s)
        for j in range(count)
    ]
    return worths[frozenset()], np.array(values)


def assert_matches_brute_force(trees, x, rows):
    values = tree_shap(trees, x, np.arange(len(trees.base)))
    for row in rows:
        base, expected = brute_force(expected_sum, trees, x, row)
        np.testing.assert_allclose(values[row], expected, atol=1e-11)
        np.testing.assert_allclose(mean_scores(trees), base, atol=1e-11)


@pytest.mark.parametrize(
    ("family", "classes"),
    [("cart", 0), ("chaid", 3), ("forest", 3), ("adaboost", 3), ("gbm", 0), ("gbm", 3), ("bart", 0)],
)
def test_tree_shap_equals_brute_force(family, classes):
    model, frame = fitted(family, classes)
    blanks = [frame[name].isna().argmax() for name in ("size", "colour")]
    assert_matches_brute_force(model.predictor.trees, model.read(frame).x, [*blanks, 199])


def test_tree_shap_is_exact_on_long_paths_of_many_features():
    frame = pd.DataFrame(np.random.default_rng(0).random((150, 8)), columns=list("abcdefgy"))
    model = treecli.fit(frame, "y", model="forest", trees=1, min_split=2)
    assert model.predictor.trees.depths[0] > 10
    assert_matches_brute_force(model.predictor.trees, model.read(frame).x, [0, 70])


def test_sampled_values_approach_the_exact_ones():
    frame = mixed_table(200)
    model = treecli.fit(frame, "y", model="adaboost", trees=3, max_depth=2)
    trees, x = model.predictor.trees, model.read(frame[:3]).x
    assert trees.by_median and len(trees.depths) == 3
    bases, values = median_shap(trees, x, samples=2000)
    for row in range(3):
        base, expected = brute_force(expected_median, trees, x, row)
        np.testing.assert_allclose(values[row], expected, atol=0.1)  # three standard errors
        np.testing.assert_allclose(bases[row], base, atol=0.1)


def on_named_scale(scale, predicted):
    """What `predict` gave, on the scale that `explain` names."""
    shares = predicted.filter(regex="^p_").to_numpy()
    if scale.startswith("softmax"):
        return np.log(shares) - np.log(shares).mean(axis=1, keepdims=True)
    if scale.startswith("log-odds"):
        return np.log(shares[:, 1:] / shares[:, :1])
    if scale.startswith("probability"):
        return shares if shares.shape[1] > 2 else shares[:, 1:]
    return np.log(predicted[["prediction"]]) if scale.startswith("log(") else predicted[["prediction"]]


def assert_sums_to_prediction(model, frame):
    table = treecli.contributions(model, frame)
    scale, scores = table.attrs["scale"], table.prediction.to_numpy().reshape(len(frame), -1)
    np.testing.assert_allclose(table.loc[:, "base":].drop(columns="prediction").sum(axis=1), scores.ravel(), atol=1e-12)
    if scale.startswith("probit"):
        expected = model.predictor.score_draws(model.read(frame).x).mean(axis=1, keepdims=True)
    else:
        expected = on_named_scale(scale, model.predict(frame))
    centre = scores.mean(axis=1, keepdims=True) if scale.startswith("softmax") else 0
    np.testing.assert_allclose(scores - centre, expected, atol=1e-8)
    return table


@pytest.mark.parametrize(("family", "classes"), EVERY)
def test_contributions_sum_to_the_prediction_on_the_named_scale(family, classes):
    model, frame = fitted(family, classes)
    table = assert_sums_to_prediction(model, frame)
    assert ("class" in table) == (classes > 2) and table.base.nunique() <= max(classes, 1)
    alone = treecli.contributions(model, frame[-1:])
    pd.testing.assert_frame_equal(alone, table.loc[[len(frame) - 1]], atol=1e-12)


def test_log_targets_and_offsets():
    frame = mixed_table(200).assign(y=lambda table: np.exp(table.y / 4), exposure=np.linspace(-1, 1, 200))
    logged = assert_sums_to_prediction(treecli.fit(frame, "y", transform="log", trees=5), frame)
    counted = assert_sums_to_prediction(treecli.fit(frame, "y", loss="poisson", offset="exposure", trees=5), frame)
    assert (logged.attrs["scale"], counted.attrs["scale"]) == ("log(y)", "log(mean y)")
    assert counted.exposure.equals(frame.exposure)


def test_an_additive_model_gives_its_own_terms():
    model, frame = fitted("ebm")
    x = model.read(frame).x
    table, parts = treecli.contributions(model, frame), Explainer(model.predictor, model.schema).contributions(x)
    for term in model.predictor.terms:
        np.testing.assert_array_equal(table[term.name(model.schema)], term.look_up(x)[:, 0])
    assert len(parts.names) > len(x)
    np.testing.assert_allclose(parts.by_column(len(x)).sum(axis=1), parts.values.sum(axis=1), atol=1e-12)


def test_a_tree_without_splits_has_only_a_base():
    frame = mixed_table(100)
    table = treecli.contributions(treecli.fit(frame, "y", model="cart", cp=0.99, xval=0), frame)
    np.testing.assert_allclose(table.base, frame.y.mean())
    assert not table.drop(columns=["base", "prediction"]).to_numpy().any()


def test_long_tables_stream_and_threads_change_nothing():
    model, frame = fitted("gbm")[0], mixed_table(7000)
    table = treecli.contributions(model, frame, threads=1)
    assert table.equals(treecli.contributions(model, frame, threads=3)) and table.index.equals(frame.index)
    assert treecli.contributions(model, frame, row=6500).equals(table[6499:6500])
    sampler = Sampler()
    for _, found in explanations(treecli.Run(model), frame, (), None, 32, None):
        sampler.add(found)
    sample = sampler.sample
    assert len(set(sample.row)) == MOST_SAMPLED and abs(sample.row.mean() - 3500) < 150
    np.testing.assert_array_equal(sample.parts.scores[:, 0], table.prediction[sample.row])
    np.testing.assert_array_equal(sample.x[0], frame["size"][sample.row])


def test_every_classs_dots_lie_beside_their_own_level():
    model, frame = fitted("gbm", 3)
    ((_, found),) = explanations(treecli.Run(model), frame, (), None, 32, None)
    every = dependence(found, model.schema.find("colour")).axes
    names = [tick.get_text() for tick in every[0].get_yticklabels()]
    for axes in every:
        places = axes.collections[0].get_offsets()[:, 1].round().astype(int)
        assert [names[place] for place in places] == list(frame.colour.fillna("(blank)"))
