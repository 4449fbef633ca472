import numpy as np
import pandas as pd
import pytest

import treecli
from tests.families.forest.test_forest import TEN_ROWS, fitted, metric, near_copies
from tests.support import bundled, encoded, mixed_table
from treecli.families.forest.adaboost import best_temperature, running_medians
from treecli.trees.ensemble import leaf_mask
from treecli.trees.predict import find_leaves, weighted_median


def leaf_values(trees, x):
    return trees.values[trees.nodes["slot"][find_leaves(trees, x)]]


def test_three_stumps_learn_the_ten_rows():
    model = treecli.fit(TEN_ROWS, "y", model="adaboost", trees=3, max_depth=1, temperature=1)
    assert list(model.log["train_error"]) == pytest.approx([0.3, 0.3, 0])
    # By hand, the weighted errors are 3/10, 3/14 and 4/22.
    assert model.predictor.trees.tree_weights == pytest.approx(np.log([7 / 3, 11 / 3, 9 / 2]))


@pytest.mark.parametrize("resample", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_boosted_stumps_get_all_ten_rows_right(resample, seed):
    model = treecli.fit(TEN_ROWS, "y", model="adaboost", trees=30, max_depth=1, resample=resample, seed=seed)
    assert metric(model, "train", "accuracy") == 1


def test_samme_equals_a_plain_implementation():
    random = np.random.default_rng(0)
    x, weight = random.integers(0, 30, (3, 200)), random.uniform(1, 2, 200)
    y = ((x[0] + x[1] + random.integers(0, 15, 200)) // 19) % 3
    frame = pd.DataFrame(x.T).add_prefix("x").assign(y=np.array(list("abc"))[y], w=weight)
    model = treecli.fit(
        frame, "y", model="adaboost", weight="w", trees=15, max_depth=1, learning_rate=0.7, temperature=2
    )
    votes, cuts = np.zeros((200, 3)), [column < limit for column in x for limit in range(1, 30)]
    for _ in range(15):
        sums = np.array([[np.bincount(y[side], weight[side], 3) for side in (left, ~left)] for left in cuts])
        best = ((sums**2).sum(axis=2) / sums.sum(axis=2)).sum(axis=1).argmax()
        chosen = np.where(cuts[best], *sums[best].argmax(axis=1))
        error = np.average(chosen != y, weights=weight)
        vote = 0.7 * np.log((1 - error) / error * 2)
        votes[np.arange(200), chosen] += vote
        weight = weight * np.exp(vote * (chosen != y))
    odds = np.exp(votes / 2)
    assert model.predict(frame).iloc[:, 1:].to_numpy() == pytest.approx(odds / odds.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("loss", "shape"), [("linear", lambda e: e), ("square", np.square), ("exponential", lambda e: 1 - np.exp(-e))]
)
def test_r2_follows_drucker(loss, shape):
    data = encoded(mixed_table(), "y")
    fit = fitted(data, family="adaboost", trees=10, max_depth=4, loss=loss)
    trees, weight = fit.predictor.trees, np.ones(len(data))
    answers, leaves = leaf_values(trees, data.x)[:, :, 0], find_leaves(trees, data.x)
    for tree in range(10):
        rows = leaves[:, tree] == leaves[0, tree]
        assert answers[0, tree] == pytest.approx(np.average(data.y[rows], weights=weight[rows]))
        errors = np.abs(answers[:, tree] - data.y)
        losses = shape(errors / errors.max())
        beta = 1 / (1 / np.average(losses, weights=weight) - 1)
        assert trees.tree_weights[tree] == pytest.approx(-np.log(beta))
        weight *= beta ** (1 - losses)
    assert fit.curves.get("train").values[-1] == pytest.approx(np.sqrt(np.mean((fit.fitted[:, 0] - data.y) ** 2)))


def test_running_medians_equal_fresh_ones():
    random = np.random.default_rng(0)
    votes, weights, medians = (
        random.integers(0, 9, (40, 25)) * 1.0,
        random.exponential(size=25) ** 3,
        np.empty((25, 40)),
    )
    running_medians(votes, np.argsort(votes, axis=1), weights, np.empty(25, dtype=np.int64), medians)
    assert np.array_equal(medians, [weighted_median(votes[:, :count], weights[:count]) for count in range(1, 26)])


def test_covers_count_the_rows_and_not_their_boosted_weights():
    data = encoded(mixed_table(classes=2), "y")
    trees = fitted(data, family="adaboost", trees=9, resample=True, temperature=1).predictor.trees
    reached = np.bincount(find_leaves(trees, data.x).ravel(), minlength=len(trees.nodes))
    assert np.array_equal(trees.nodes["cover"] * leaf_mask(trees.nodes), reached)
    assert (trees.nodes["cover"][trees.starts[:-1]] == len(data)).all()


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("rate", [3, 100])
def test_outputs_stay_finite_at_high_rates(classes, rate):
    frame = mixed_table(150, classes)
    model = treecli.fit(frame, "y", model="adaboost", trees=40, learning_rate=rate)
    model.check()
    assert np.isfinite(model.predict(frame).select_dtypes(float)).all(axis=None) and np.isfinite(model.log).all(
        axis=None
    )


def test_perfect_and_useless_trees_end_the_run_with_a_reason(cli):
    separable = TEN_ROWS.assign(y=TEN_ROWS.x > 5).to_csv(index=False)
    assert "fits every row" in cli("fit", "-", "-t", "y", "-m", "adaboost", stdin=separable).err
    xor = pd.DataFrame([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]] * 5, columns=["a", "b", "y"]).to_csv(index=False)
    assert "no better than chance" in cli("fit", "-", "-t", "y", "-m", "adaboost", "-s", "max_depth=1", stdin=xor).err


def test_the_temperature_is_recovered():
    random = np.random.default_rng(0)
    scores = random.normal(0, 2, (20_000, 1))
    y = random.random(20_000) < 1 / (1 + np.exp(-scores[:, 0]))
    assert best_temperature("logit", scores * 8, y, np.ones(20_000)) == pytest.approx(8, rel=0.05)


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_about_as_sure_as_they_are_right(classes):
    frame = mixed_table(4000, classes)
    predicted = treecli.fit(frame[:1500], "y", model="adaboost", trees=40).predict(frame[1500:])
    accuracy = np.mean(predicted["prediction"].to_numpy() == frame.y[1500:].to_numpy())
    assert predicted.iloc[:, 1:].max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


def test_the_inner_folds_keep_groups_together():
    frame = near_copies().assign(y=lambda rows: rows.y > 0)
    assert metric(treecli.fit(frame, "y", model="adaboost", trees=20, group="g"), "valid", "logloss") > 0.6


def test_loss_is_for_numbers_only():
    with pytest.raises(treecli.UserError):
        treecli.fit(bundled("iris"), "Species", model="adaboost", loss="square")
