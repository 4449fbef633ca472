"""scikit-learn estimators over `treecli.fit`."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from treecli.api.fit import fit
from treecli.config.families import DEFAULT_FAMILY
from treecli.data.names import LevelIndex
from treecli.runtime.errors import UserError
from treecli.runtime.limits import require_extra

if not TYPE_CHECKING:
    require_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

__all__ = ["TreeClassifier", "TreeRegressor"]


def _add_column(frame: pd.DataFrame, name: str, values: Any) -> str:
    """Under a name that no feature has, and by position: a Series is not aligned on its index."""
    while name in frame:
        name += "_"
    frame[name] = np.asarray(values)
    return name


def _is_arrow_table(X: Any) -> bool:
    """As polars and Arrow frames are. Their single columns offer the same stream, and have one dimension."""
    return hasattr(X, "__arrow_c_stream__") and len(getattr(X, "shape", ())) != 1


class _Estimator(BaseEstimator):
    _task: ClassVar[str]

    def __init__(self, model: str = DEFAULT_FAMILY, **settings: Any) -> None:
        self.model = model
        self._settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"model": self.model, **self._settings}

    def set_params(self, **parameters: Any) -> Self:
        """Which names are known depends on the family, so `fit` is what checks them."""
        self.model = parameters.pop("model", self.model)
        self._settings = self._settings | parameters
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """Columns without names are called x0, x1, …"""
        if not isinstance(X, pd.DataFrame) and _is_arrow_table(X):
            X = X.to_pandas() if hasattr(X, "to_pandas") else pa.table(X).to_pandas()
        elif not isinstance(X, pd.DataFrame):
            X = check_array(X, dtype=None, ensure_all_finite=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])
        return pd.DataFrame(X).infer_objects().set_axis(names, axis=1)

    def _fit(self, X: Any, y: np.ndarray, sample_weight: Any) -> None:
        frame, settings = self._frame(X, reset=True), self.get_params()
        check_consistent_length(frame, y, sample_weight)
        if settings.get("task") not in (None, self._task):
            raise UserError(f"{type(self).__name__} is for {self._task}. Leave out `task`.")
        settings["task"] = self._task
        if sample_weight is not None:
            if settings.get("weight") is not None:
                raise UserError("Give `weight` or `sample_weight`, not both.")
            settings["weight"] = _add_column(frame, "sample_weight", sample_weight)
        self.model_ = fit(frame, _add_column(frame, "y", y), **settings)

    def _predict(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "model_")
        return self.model_.predict(self._frame(X, reset=False), threads=self._settings.get("threads"))


class TreeRegressor(RegressorMixin, _Estimator):
    """`TreeRegressor("forest", trees=200)`: a family, and any settings of `treecli.fit`. `model_` is the result."""

    _task = "regression"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._fit(X, column_or_1d(y, warn=True), sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._predict(X)["prediction"].to_numpy(copy=True)


class TreeClassifier(ClassifierMixin, _Estimator):
    """`TreeClassifier("ebm", bags=4)`: a family, and any settings of `treecli.fit`. `model_` is the result."""

    _task = "classification"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_classification_targets(y := column_or_1d(y, warn=True))
        self._fit(X, y, sample_weight)
        self.classes_ = np.unique(y)
        own = self.model_.schema.target.classes
        found = [LevelIndex(own).get(str(label)) for label in self.classes_]
        if any(found.count(index) != 1 for index in range(len(own))):
            raise UserError("Some classes differ only in case or spacing. Spell each one way, or encode them.")
        self._places = {name: found.index(index) for index, name in enumerate(own)}  # treecli has its own order
        return self

    def predict(self, X: Any) -> np.ndarray:
        chosen = self._predict(X)["prediction"]
        positions = pd.Index(self.model_.schema.target.labels).get_indexer(chosen)
        return self.classes_[list(self._places.values())][positions]

    def predict_proba(self, X: Any) -> np.ndarray:
        """[row, class], in the order of `classes_`."""
        predicted = self._predict(X)
        probabilities = np.zeros((len(predicted), len(self.classes_)))
        probabilities[:, list(self._places.values())] = predicted[[f"p_{name}" for name in self._places]]
        return probabilities
