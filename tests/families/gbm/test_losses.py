import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import encoded, mixed_table
from treecli.config.families.gbm import Gbm
from treecli.config.losses import LOSSES
from treecli.families.gbm.losses import LOSS, SOFTMAX
from treecli.families.gbm.objective import make_objective
from treecli.runtime.jit import elementary


def test_exp_and_log_match_numpy():
    x = np.random.default_rng(0).uniform(-700, 700, 300)
    np.testing.assert_allclose([elementary.exp(value) for value in x], np.exp(x), rtol=1e-12)
    np.testing.assert_allclose([elementary.log(value) for value in np.exp(x / 50)], x / 50, atol=1e-12)


@pytest.mark.parametrize("loss", LOSSES)
def test_derivatives_match_differences(loss):
    random = np.random.default_rng(0)
    frame = mixed_table(30, classes={"logistic": 2, "softmax": 3}.get(loss, 0)).assign(w=random.uniform(1, 2, 30))
    data = encoded(frame.assign(y=np.exp(frame.y / 3)) if LOSSES[loss].link == "log" else frame, "y", weight="w")
    objective = make_objective(data, Gbm(loss=loss))
    rows = objective.rows(data)
    rows.scores[:] += random.normal(0, 0.3, rows.scores.shape)

    def each_rows_loss(output, shift):
        rows.scores[output] += shift
        losses = objective.refresh(rows, 1)[:, LOSS]
        rows.scores[output] -= shift
        return losses

    for output in range(len(rows.scores)):
        below, above, here = (each_rows_loss(output, shift) for shift in (-1e-4, 1e-4, 0))
        np.testing.assert_allclose(rows.gradients[output], (above - below) / 2e-4, atol=1e-6)
        if loss not in ("absolute", "quantile", "huber"):  # these use a bound on the hessian
            doubling = 2 if objective.derivatives.kind == SOFTMAX else 1
            np.testing.assert_allclose(rows.hessians[output], doubling * (above - 2 * here + below) / 1e-8, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "share"), [({"loss": "absolute"}, 0.5), ({"loss": "quantile", "quantile": 0.9}, 0.9)]
)
def test_leaves_are_quantiles(settings, share):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.repeat([0, 1], 201)}).assign(y=lambda f: 50 * f.x + random.exponential(5, 402))
    predicted = treecli.fit(frame, "y", trees=1, learning_rate=1, **settings).predict(frame)["prediction"]
    expected = frame.groupby("x").y.transform(lambda y: np.quantile(y, share, method="inverted_cdf"))
    np.testing.assert_allclose(predicted, expected)


@pytest.mark.parametrize("booster", ["tree", "linear"])
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_an_offset_turns_counts_into_rates(loss, booster):
    random = np.random.default_rng(0)
    exposure, x = random.uniform(20, 200, 3000), random.integers(0, 2, 3000)
    frame = pd.DataFrame({"x": x, "log_exposure": np.log(exposure), "y": random.poisson(exposure * (1 + 2 * x))})
    model = treecli.fit(frame, "y", loss=loss, offset="log_exposure", booster=booster, trees=100)
    rates = model.predict(pd.DataFrame({"x": [0, 1], "log_exposure": 0.0}))["prediction"]
    np.testing.assert_allclose(rates, [1, 3], rtol=0.01)


def test_huber_shrugs_off_outliers():
    clean = mixed_table(600)
    dirty = clean.assign(y=clean.y + 300 * (np.arange(600) % 40 == 0))
    errors = [
        treecli.fit(dirty, "y", loss=loss, trees=60, min_leaf=10).evaluate(clean).value[0]
        for loss in ("huber", "squared")
    ]
    assert errors[0] < errors[1] / 5


def distant_groups():
    level = np.repeat([0, 1, 2], [210, 60, 30])
    y = np.array([10, 500, 20_000])[level] + np.random.default_rng(0).normal(size=300)
    return pd.DataFrame({"size": level, "name": np.array(list("abc"))[level], "y": y})


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "huber"},
        {"loss": "huber", "features": ["size"], "monotone": {"size": 1}},
        {"loss": "huber", "trees": 200},
        {"loss": "huber", "booster": "linear", "features": ["name"], "l2": 0},
        {"loss": "absolute"},
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_robust_losses_reach_distant_groups(settings, sign):
    frame = distant_groups()
    frame = frame.assign(y=sign * frame.y, size=sign * frame["size"])
    predicted = treecli.fit(frame, "y", **settings).predict(frame)["prediction"]
    np.testing.assert_allclose(predicted, frame.groupby("name").y.transform("median"), atol=1)


def test_hubers_long_steps_stay_monotone_and_do_not_depend_on_threads():
    random = np.random.default_rng(0)
    x = random.random((40_000, 4))
    frame = (
        pd.DataFrame(x)
        .add_prefix("x")
        .assign(y=x[:, 1] + np.array([0] * 7 + [900, 300, 5000])[(10 * x[:, 0]).astype(int)])
    )
    one, two = (treecli.fit(frame, "y", loss="huber", trees=30, monotone={"x0": 1}, threads=n) for n in (1, 2))
    grid = pd.DataFrame({"x0": np.linspace(0, 1, 200), "x1": 0.5, "x2": 0.5, "x3": 0.5})
    assert one.predict(grid)["prediction"].is_monotonic_increasing and one.predict(grid).equals(two.predict(grid))


def test_the_linear_booster_converges_to_least_squares():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 3)) + random.normal(size=(200, 1))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=x @ [1, -2, 0] + 5 + random.normal(size=200))
    design = np.column_stack([np.ones(200), x])
    predicted = treecli.fit(frame, "y", booster="linear", l2=0, trees=300).predict(frame)["prediction"]
    np.testing.assert_allclose(predicted, design @ np.linalg.lstsq(design, frame.y)[0], atol=1e-6)
    assert treecli.fit(frame, "y", booster="linear", l1=50).predictor.slopes[2, 0] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "poisson"}, "0 or more"),
        ({"quantile": 0.9}, "no effect unless loss=quantile"),
        ({"booster": "linear", "max_depth": 3}, "no effect with booster=linear"),
        ({"monotone": {"colour": 1}}, "levels have no order"),
        ({"monotone": {"sise": 1}}, "Did you mean 'size'"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(treecli.UserError, match=message):
        treecli.fit(mixed_table(50), "y", **settings)
