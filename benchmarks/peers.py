"""The script that a user would write with each Python peer: read the CSV, fit, save.

    python -m benchmarks.peers PEER TRAIN TEST SETTINGS_JSON OUTPUT

Settings have treecli's names. Prints what it measured as JSON, and then writes test predictions to OUTPUT.
"""

import json
import pickle
import resource
import sys
import time


def lightgbm(settings, classes, **extra):
    import lightgbm

    depth, leaves = settings.get("max_depth", -1), settings.get("max_leaves")
    model = (lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor)(
        n_estimators=settings["trees"],
        learning_rate=0.1,
        max_depth=depth,
        num_leaves=leaves or 2**depth,
        reg_lambda=1,
        min_child_samples=1,
        min_child_weight=1,
        n_jobs=settings["threads"],
        verbose=-1,
        **extra,
    )
    return model


def lightgbm_quantised(settings, classes):
    return lightgbm(settings, classes, use_quantized_grad=True)


def xgboost(settings, classes):
    import xgboost

    return (xgboost.XGBClassifier if classes else xgboost.XGBRegressor)(
        n_estimators=settings["trees"],
        learning_rate=0.1,
        max_depth=settings["max_depth"],
        enable_categorical=True,
        n_jobs=settings["threads"],
    )


def catboost(settings, classes):
    import catboost

    return (catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor)(
        iterations=settings["trees"],
        learning_rate=0.1,
        depth=settings["max_depth"],
        l2_leaf_reg=1,
        random_strength=0,
        bootstrap_type="No",
        boosting_type="Plain",
        leaf_estimation_iterations=1,
        thread_count=settings["threads"],
        allow_writing_files=False,
        verbose=0,
    )


def onedal_predictor(boosted):
    """A fitted XGBoost or LightGBM model, converted for oneDAL's predictor. It only predicts, so it is no PEER."""
    from daal4py import mb

    return mb.convert_model(boosted)


def scikit_learn(settings, classes):
    from sklearn import ensemble

    return (ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor)(
        settings["trees"],
        criterion="entropy" if classes else "squared_error",
        max_features=settings["mtry"],
        min_samples_split=2 if classes else 6,
        n_jobs=settings["threads"],
    )


class ydf:
    def __init__(self, settings, classes):
        import ydf

        ydf.verbose(0)
        self.learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.CLASSIFICATION if classes else ydf.Task.REGRESSION,
            num_trees=settings["trees"],
            num_candidate_attributes=settings["mtry"] - 1,  # it tries one more than this
            max_depth=-1,
            min_examples=1 if classes else 3,
            winner_take_all=False,
            num_threads=settings["threads"],
        )

    def fit(self, x, y):
        self.model = self.learner.train(x.assign(y=y))
        del self.learner  # it cannot be pickled

    def predict(self, x):
        return self.model.predict(x)

    def predict_proba(self, x):
        import numpy as np

        chances = self.model.predict(x)
        chances = np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances
        return chances[:, np.argsort([int(label) for label in self.model.label_classes()])]


def interpret(settings, classes):
    from interpret import glassbox

    learner = glassbox.ExplainableBoostingClassifier if classes else glassbox.ExplainableBoostingRegressor
    return learner(
        interactions=settings["interactions"], outer_bags=settings.get("bags", 14), n_jobs=settings["threads"]
    )


def main(peer, train_path, test_path, settings, output):
    import numpy as np
    import pandas as pd

    x = pd.read_csv(train_path)
    y = x.pop("y")
    classes = 0 if y.dtype == float else y.nunique()
    y = pd.factorize(y, sort=True)[0] if classes else y
    kinds = {name: pd.CategoricalDtype(sorted(x[name].unique())) for name in x.select_dtypes(exclude="number")}

    def typed(frame):
        frame = frame.astype(kinds) if kinds and peer not in ("ydf", "interpret") else frame
        return frame.assign(**{name: frame[name].cat.codes for name in kinds}) if peer == "scikit_learn" else frame

    x, model = typed(x), globals()[peer](json.loads(settings), classes)
    started = time.time()
    model.fit(x, y)
    fitted = time.time()
    with open(f"{output}.model", "wb") as file:  # noqa: PTH123
        pickle.dump(model, file)
        size = file.tell()
    saved, peak = time.time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    test = typed(pd.read_csv(test_path).drop(columns="y"))
    np.asarray((model.predict_proba if classes else model.predict)(test), dtype=float).tofile(output)
    print(json.dumps({"fit": fitted - started, "saved_at": saved, "peak_kb": peak, "bytes": size}))


if __name__ == "__main__":
    main(*sys.argv[1:])
