"""Races on a fitted model, and around many fits: cv, predict, partial dependence, importance, SHAP and tuning."""

import time
from collections.abc import Iterator
from functools import cache

import lightgbm
import numpy as np
import optuna
import xgboost
from sklearn import inspection

import treecli
from benchmarks.peers import catboost, onedal_predictor
from benchmarks.tables import Shape, make_frame
from treecli.runtime.parallel import thread_count

TREES = {"trees": 200, "max_depth": 6}
LIGHTGBM = {"max_depth": 6, "num_leaves": 64, "lambda_l2": 1, "min_data_in_leaf": 1, "verbose": -1}
XGBOOST = {"max_depth": 6, "eta": 0.1}
# treecli's name, then LightGBM's, and the range.
SPACE = {
    "learning_rate": ("learning_rate", {"low": 0.02, "high": 0.3, "log": True}),
    "max_depth": ("max_depth", {"low": 3, "high": 8}),
    "l2": ("lambda_l2", {"low": 0.1, "high": 100.0, "log": True}),
    "subsample": ("bagging_fraction", {"low": 0.5, "high": 1.0}),
    "colsample": ("feature_fraction", {"low": 0.5, "high": 1.0}),
}


@cache
def table(rows: int, seed: int = 0):
    frame = make_frame(Shape(rows), rows, seed)
    return frame, frame.drop(columns="y"), frame["y"]


@cache
def models():
    frame, x, y = table(100_000)
    return treecli.fit(frame, "y", **TREES), xgboost.XGBRegressor(n_estimators=200, **XGBOOST).fit(x, y)


def rmse(predicted, actual) -> float:
    return float(np.sqrt(np.mean((predicted - actual) ** 2)))


def cv():
    frame, x, y = table(100_000)

    def by_lightgbm(**extra):
        curves = lightgbm.cv(LIGHTGBM | extra, lightgbm.Dataset(x, y), 200, nfold=5, stratified=False, metrics="rmse")
        return curves["valid rmse-mean"][-1]

    return lambda: treecli.cv(frame, "y", **TREES).summary["mean"][0], {
        "lightgbm": by_lightgbm,
        "lightgbm_quantised": lambda: by_lightgbm(use_quantized_grad=True),
        "xgboost": lambda: xgboost.cv(XGBOOST, xgboost.DMatrix(x, y), 200, nfold=5)["test-rmse-mean"].iloc[-1],
    }


def predict():
    (ours, theirs), (_, x, y) = models(), table(200_000, 1)
    converted = onedal_predictor(theirs)
    return lambda: rmse(ours.predict(x)["prediction"], y), {
        "xgboost": lambda: rmse(theirs.predict(x), y),
        "onedal": lambda: rmse(converted.predict(x), y),
    }


def predict_oblivious():
    (frame, train_x, train_y), (_, x, y), settings = table(100_000), table(200_000, 1), TREES | {"trees": 1000}
    ours = treecli.fit(frame, "y", growth="oblivious", **settings)
    theirs = catboost(settings | {"threads": thread_count()}, 0).fit(train_x, train_y)
    return lambda: rmse(ours.predict(x)["prediction"], y), {"catboost": lambda: rmse(theirs.predict(x), y)}


def predict_one():
    """We read dicts; LightGBM is given arrays."""
    (ours, _), (_, train_x, train_y), (_, x, y) = models(), table(100_000), table(1000, 1)
    theirs = lightgbm.train(LIGHTGBM, lightgbm.Dataset(train_x, train_y), 200)
    dicts, arrays = x.to_dict("records"), list(np.ascontiguousarray(x)[:, None])
    return lambda: rmse([ours.predict_one(row)["prediction"] for row in dicts], y), {
        "lightgbm": lambda: rmse([theirs.predict(row, num_threads=1)[0] for row in arrays], y)
    }


def pdp():
    (ours, theirs), (frame, x, _) = models(), table(20_000, 1)
    return lambda: treecli.effects(ours, frame, "x0", grid=50, ice=True, rows=len(x)), {
        "scikit_learn": lambda: inspection.partial_dependence(theirs, x, ["x0"], grid_resolution=50, kind="both")
    }


def permutation():
    (ours, theirs), (frame, x, y) = models(), table(20_000, 1)
    return lambda: treecli.importance(ours, frame, repeats=5), {
        "scikit_learn": lambda: inspection.permutation_importance(theirs, x, y, n_repeats=5)
    }


def shap():
    (ours, theirs), (_, x, _) = models(), table(20_000, 1)
    return lambda: treecli.contributions(ours, x), {
        "xgboost": lambda: theirs.get_booster().predict(xgboost.DMatrix(x), pred_contribs=True)
    }


def tune():
    (frame, x, y), (_, test_x, test_y) = table(10_000), table(20_000, 1)
    fold = np.arange(len(x)) % 5
    folds = [(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in range(5)]

    def ours():
        space = {name: bounds for name, (_, bounds) in SPACE.items()}
        found = treecli.tune(frame.assign(fold=fold), "y", trees=200, trials=30, space=space, fold_column="fold")
        return rmse(found.model.predict(test_x)["prediction"], test_y)

    def by_optuna():
        fixed, data = LIGHTGBM | {"num_leaves": 256, "bagging_freq": 1}, lightgbm.Dataset(x, y, free_raw_data=False)

        def objective(trial):
            values = {
                name: (trial.suggest_int if isinstance(bounds["low"], int) else trial.suggest_float)(name, **bounds)
                for name, bounds in SPACE.values()
            }
            return lightgbm.cv(fixed | values, data, 200, folds=folds, metrics="rmse")["valid rmse-mean"][-1]

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=1))
        study.optimize(objective, n_trials=30)
        return rmse(lightgbm.train(fixed | study.best_params, data, 200).predict(test_x), test_y)

    return ours, {"optuna, lightgbm": by_optuna}


RACES = {
    "cv: 100,000 × 20, 5 folds": cv,
    "predict: 200,000 rows": predict,
    "predict: 200,000 rows, 1,000 oblivious trees": predict_oblivious,
    "predict: 1,000 rows, one at a time": predict_one,
    "pdp with ICE: 20,000 rows, 50 points": pdp,
    "permutation importance: 20,000 × 20, 5 repeats": permutation,
    "SHAP values: 20,000 rows": shap,
    "tune: 10,000 × 20, 30 trials": tune,
}


def timed(action) -> tuple[float, object]:
    """The least of up to five runs in three seconds, and the result."""
    times = []
    while len(times) < 5 and sum(times) < 3:
        started = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - started)
    return min(times), result


def races(only: str) -> Iterator[dict]:
    for name, prepare in RACES.items():
        if only in name:
            ours, peers = prepare()
            (seconds, loss), theirs = timed(ours), {peer: timed(action) for peer, action in peers.items()}
            fastest, (_, reference) = min(theirs, key=lambda peer: theirs[peer][0]), next(iter(theirs.values()))
            yield {
                "race": name,
                "fastest peer": fastest,
                "peer s": theirs[fastest][0],
                "our s": seconds,
                "speed-up": theirs[fastest][0] / seconds,
                "loss ratio": loss / reference if isinstance(loss, float) else "",
            }
