import pickle

import numpy as np
import pyarrow as pa
import pytest

pytest.importorskip("sklearn")

from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import treecli
from tests.support import bundled, mixed_table
from treecli.sklearn import TreeClassifier, TreeRegressor


def test_a_regressor_equals_fit_with_blanks_text_and_weights():
    table = mixed_table().sample(frac=1, random_state=0).assign(w=lambda rows: 1 + rows["count"])
    X = table.drop(columns=["y", "w"])
    estimator = clone(TreeRegressor(trees=10)).fit(X, table.y, sample_weight=table.w.tolist())
    expected = treecli.fit(table, "y", trees=10, weight="w").predict(table).prediction
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(estimator)).predict(X), expected)
    assert "y" not in X


def test_grid_search_over_a_pipeline():
    iris = bundled("iris")
    X, y = iris.iloc[:, :4], iris.iloc[:, 4]
    pipeline = make_pipeline(StandardScaler(), TreeClassifier("cart", xval=0))
    search = GridSearchCV(pipeline, {"treeclassifier__max_depth": [1, 3]}, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {"treeclassifier__max_depth": 3}
    assert search.best_score_ > 0.9


@pytest.mark.parametrize("labels", [("a10", "a2"), (1, 0), (True, False), (2.0, 10.0), ("win", "loss")])
def test_probabilities_follow_classes(labels):
    X = np.arange(60.0)[:, None]
    y = np.array(labels)[(X[:, 0] > 29) * 1]
    estimator = TreeClassifier(trees=20).fit(X, y)
    assert estimator.predict(X).dtype == y.dtype
    np.testing.assert_array_equal(estimator.predict(X), y)
    np.testing.assert_array_equal(estimator.classes_[estimator.predict_proba(X).argmax(axis=1)], y)
    assert cross_val_score(estimator, X, y, cv=2, scoring="roc_auc").min() >= 0.5


def test_an_unknown_parameter_is_refused_by_fit():
    with pytest.raises(treecli.UserError, match="max_depth"):
        TreeRegressor().set_params(max_dept=2).fit([[1], [2], [3]], [1, 2, 3])


def as_polars(frame):
    return pytest.importorskip("polars").from_pandas(frame)


@pytest.mark.parametrize("convert", [as_polars, pa.table, pa.RecordBatch.from_pandas])
@pytest.mark.parametrize(("kind", "classes"), [(TreeRegressor, 0), (TreeClassifier, 2)])
def test_polars_and_arrow_frames_keep_their_names_and_types(convert, kind, classes):
    table = mixed_table(classes=classes)
    X = table.drop(columns="y").assign(code=table["count"].astype(str).astype("category"))
    estimator = kind("cart").fit(convert(X), convert(table)["y"])
    assert estimator.model_.schema.names == list(X) == list(estimator.feature_names_in_)
    np.testing.assert_array_equal(estimator.predict(convert(X)), kind("cart").fit(X, table.y).predict(X))
    swapped = X[["noise", "count", "colour", "size", "code"]]
    for rows in swapped, convert(swapped):
        with pytest.raises(ValueError, match="same order"):
            estimator.predict(rows)


def test_settings_that_the_estimator_would_override_are_refused():
    table = mixed_table()
    with pytest.raises(treecli.UserError, match="task"):
        TreeRegressor("cart", task="classification").fit(table[["count"]], table.y)
    with pytest.raises(treecli.UserError, match="sample_weight"):
        TreeRegressor("cart", weight="noise").fit(table[["count", "noise"]], table.y, table.noise)
