import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import bundled, mixed_table
from treecli.model.abilities import Additive


def terms(model):
    return model.predictor.tables(model.schema)["terms"]


def design(frame):
    """The matrix of `mixed_table`, spelled out."""
    numbers = frame[["size", "count", "noise"]]
    standard = ((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0)
    levels = pd.get_dummies(frame["colour"], dummy_na=True)
    return np.column_stack([np.ones(len(frame)), standard, frame["size"].isna(), levels]).astype(float)


def test_least_squares_on_boston_is_that_of_lm():
    model = treecli.fit(bundled("boston"), "medv", model="linear", features=["lstat"], l2=0)
    assert list(terms(model)["coefficient"]) == pytest.approx([34.55384, -0.95005], abs=1e-5)


@pytest.mark.parametrize("l2", [0.01, 30])
def test_ridge_equals_the_normal_equations(l2):
    frame = mixed_table()
    x = design(frame)
    coefficients = np.linalg.solve(x.T @ x + l2 * np.diag(np.arange(x.shape[1]) > 0), x.T @ frame.y)
    predicted = treecli.fit(frame, "y", model="linear", l2=l2).predict(frame)["prediction"]
    assert list(predicted) == pytest.approx(x @ coefficients, abs=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
def test_classes_equal_plain_gradient_descent(classes):
    frame = mixed_table(200, classes)
    x, y = design(frame), pd.get_dummies(frame.y).to_numpy(float)
    coefficients, is_free = np.zeros((x.shape[1], classes)), np.arange(classes) >= (classes == 2)
    for _ in range(5000):
        odds = np.exp(x @ coefficients)
        chances = odds / odds.sum(axis=1, keepdims=True)
        downhill = x.T @ (y - chances) - 5 * coefficients * (np.arange(x.shape[1]) > 0)[:, None]
        coefficients += downhill * is_free / len(x)
    predicted = treecli.fit(frame, "y", model="linear", l2=5).predict(frame)
    assert predicted.iloc[:, 1:].to_numpy() == pytest.approx(chances, abs=1e-6)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_terms_are_centred_and_add_up(classes, tmp_path):
    frame = mixed_table(classes=classes)
    treecli.fit(frame, "y", model="linear").save(tmp_path / "model")
    model = treecli.load(tmp_path / "model")
    predictor, x = model.predictor, model.read(frame).x
    assert isinstance(predictor, Additive)
    assert predictor.term_scores(x).mean(axis=0) == pytest.approx(0, abs=1e-9)
    assert predictor.intercept + predictor.term_scores(x).sum(axis=1) == pytest.approx(predictor.scores(x))


def test_the_table_of_coefficients_gives_the_predictions():
    frame = mixed_table()
    model = treecli.fit(frame, "y", model="linear")
    total = 0
    for term, kind, level, coefficient in terms(model).itertuples(index=False):
        values = frame[term] if term else frame.y
        factors = {
            "intercept": 1,
            "slope": values.astype(object).fillna(0),
            "level": values == level,
            "missing": values.isna(),
        }
        total = total + coefficient * factors[kind]
    assert list(total) == pytest.approx(list(model.predict(frame)["prediction"]))


def test_weights_are_repeated_rows():
    frame = mixed_table().assign(w=np.arange(400) % 3 + 1)
    weighted = treecli.fit(frame, "y", model="linear", weight="w", l2=0)
    repeated = treecli.fit(frame.loc[frame.index.repeat(frame.w)], "y", model="linear", drop=["w"], l2=0)
    assert list(weighted.predict(frame)["prediction"]) == pytest.approx(
        list(repeated.predict(frame)["prediction"]), abs=1e-5
    )


def test_an_offset_is_a_term_with_a_coefficient_of_one():
    frame = mixed_table().assign(shift=np.arange(400.0))
    plain = treecli.fit(frame, "y", model="linear", drop=["shift"]).predict(frame)["prediction"]
    shifted = treecli.fit(frame.assign(y=frame.y + frame["shift"]), "y", model="linear", offset="shift")
    assert list(shifted.predict(frame)["prediction"]) == pytest.approx(list(plain + frame["shift"]))
    with pytest.raises(treecli.UserError, match="offset"):
        treecli.fit(mixed_table(classes=3), "y", model="linear", offset="noise")


@pytest.mark.parametrize("unit", [1e-200, 1e-12, 1e12, 1e200])
def test_units_change_nothing(unit):
    frame = mixed_table()
    scaled = frame.assign(y=frame.y * unit, size=frame["size"] * unit)
    usual, other = (treecli.fit(rows, "y", model="linear").predict(rows)["prediction"] for rows in (frame, scaled))
    assert list(other / unit) == pytest.approx(list(usual))


def test_infinite_unseen_and_missing_values():
    frame = mixed_table()
    frame.loc[0, "noise"] = np.inf
    model = treecli.fit(frame, "y", model="linear")
    highest = frame["noise"][1:].max()
    rows = frame.iloc[[1] * 4].assign(noise=[np.inf, highest, np.nan, frame["noise"].clip(upper=highest).mean()])
    predicted = model.predict(rows.assign(colour="mauve"))["prediction"].to_numpy()
    assert predicted[[0, 2]] == pytest.approx(predicted[[1, 3]])


def test_separable_classes_without_a_penalty_stay_finite():
    frame = pd.DataFrame({"x": range(20), "y": list("ab") * 10}).assign(z=[0, 1] * 10)
    predicted = treecli.fit(frame, "y", model="linear", l2=0).predict(frame.assign(x=[*range(19), 1e308]))
    assert list(predicted["prediction"][:19]) == list(frame.y[:19]) and np.isfinite(predicted["p_b"]).all()


def test_many_levels_and_more_columns_than_rows():
    random = np.random.default_rng(0)
    level, effects = np.arange(20_000) % 5000, random.normal(size=5000)
    frame = pd.DataFrame({"c": [f"c{each}" for each in level], "y": (effects - effects.mean())[level]})
    predicted = treecli.fit(frame, "y", model="linear").predict(frame)["prediction"]
    assert predicted.to_numpy() == pytest.approx(frame.y.to_numpy() * 4 / (4 + 1), abs=1e-6)

    x, y = random.normal(size=(150, 600)), random.normal(size=150)
    x, wide = (x - x.mean(axis=0)) / x.std(axis=0), pd.DataFrame(x).add_prefix("x").assign(y=y)
    expected = y.mean() + x @ x.T @ np.linalg.solve(x @ x.T + 50 * np.eye(150), y - y.mean())
    assert list(treecli.fit(wide, "y", model="linear", l2=50).predict(wide)["prediction"]) == pytest.approx(
        expected, abs=1e-5
    )


def test_a_design_too_large_to_write_out_gives_the_same_model(monkeypatch):
    frame = mixed_table()
    small = treecli.fit(frame, "y", model="linear").predict(frame)
    monkeypatch.setattr("treecli.families.linear.solver.MOST_WRITTEN", 0)
    pd.testing.assert_frame_equal(treecli.fit(frame, "y", model="linear").predict(frame), small, atol=1e-6)
