"""The shortcuts against overwriting a column and predicting again."""

import numpy as np
import pytest

import treecli
from tests.support import bundled, mixed_table
from treecli.inspection import permutation
from treecli.inspection.importance import permute_out_of_bag
from treecli.inspection.permutation import draw_shuffles, increases, increases_by_overwriting
from treecli.model.tasks import task_of
from treecli.runtime.parallel import use_threads
from treecli.trees.predict import find_leaves

RECIPES = {
    "gbm": {"trees": 15},
    "forest": {"trees": 10},
    "adaboost": {"trees": 10},
    "cart": {"xval": 0},
    "ebm": {"trees": 10, "interactions": 3},
    "linear": {},
}


def both_ways(model, frame):
    rows = model.read(frame)
    shuffles, metric = (
        draw_shuffles(rows, 3, 1),
        task_of(rows).metric("brier" if rows.schema.class_count else None),
    )
    return increases(model.predictor, shuffles, metric), increases_by_overwriting(model.predictor, shuffles, metric)[0]


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("family", RECIPES)
def test_equals_overwriting(family, classes):
    model = treecli.fit(mixed_table(300, classes), "y", model=family, **RECIPES[family])
    fast, plain = both_ways(model, mixed_table(301, classes, seed=1))
    np.testing.assert_allclose(fast, plain, atol=1e-12)
    assert plain.mean(axis=0).argmax() == 0


@pytest.mark.parametrize("family", ["gbm", "forest", "ebm"])
def test_equals_overwriting_a_few_columns_at_a_time(family, monkeypatch):
    monkeypatch.setattr(permutation, "VALUES_AT_A_TIME", 3 * 3 * 300)
    frame = bundled("friedman")
    model = treecli.fit(frame[:600], "y", model=family, **RECIPES[family])
    np.testing.assert_allclose(*both_ways(model, frame[600:900]), atol=1e-12)


def test_equals_overwriting_with_weights_and_offsets():
    random = np.random.default_rng(0)
    frame = mixed_table().assign(w=random.random(400), exposure=random.normal(size=400))
    frame["y"] = random.poisson(np.exp(frame["y"] / 4 + frame["exposure"]))
    model = treecli.fit(frame, "y", trees=10, loss="poisson", weight="w", offset="exposure")
    np.testing.assert_allclose(*both_ways(model, frame), atol=1e-10)


def test_out_of_bag_equals_a_tree_by_tree_twin():
    frame = mixed_table(203)
    model = treecli.fit(frame, "y", model="forest", trees=4)  # so few that some rows are in every bag
    data, trees = model.read(frame), model.predictor.trees
    left_out = model.predictor.out_of_bag(data)
    is_open = np.unpackbits(left_out, axis=1, count=len(data), bitorder="little").T
    judged = np.flatnonzero(is_open.any(axis=1))
    rows = data.take(judged)

    def error(x):
        votes = trees.values[trees.nodes["slot"][find_leaves(trees, x)], 0]
        return np.sqrt(np.mean((np.average(votes, axis=1, weights=is_open[judged]) - rows.y) ** 2))

    (donors,) = draw_shuffles(rows, 1, 5).donors
    shuffled = [np.where(np.arange(4)[:, None] == column, rows.x[:, donors], rows.x) for column in range(4)]
    found = permute_out_of_bag(model.predictor, data, model.task.metric(), 1, 5)
    assert len(judged) < len(data)
    assert error(rows.x) == pytest.approx(model.assessments[0].metrics["rmse"])
    np.testing.assert_allclose(found.values, [error(x.copy()) - error(rows.x) for x in shuffled], atol=1e-12)


def test_threads_change_nothing():
    model = treecli.fit(mixed_table(), "y", trees=10)
    with use_threads(1):
        alone = both_ways(model, mixed_table(700, seed=1))[0]
    with use_threads(3):
        np.testing.assert_array_equal(both_ways(model, mixed_table(700, seed=1))[0], alone)
