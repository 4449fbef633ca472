"""Held-out loss at default settings on eight public tables, over the peers' recorded losses.

Every fifth row is a test row. The loss is RMSE, or log loss with probabilities clipped at 1e-6.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd

import treecli


class Table(NamedTuple):
    target: str
    task: str
    booster: float  # the best of XGBoost 3.2, LightGBM 4.7 and CatBoost 1.2.10
    forest: float | None = None  # scikit-learn's, with 500 trees and R's defaults
    ebm: float | None = None  # interpret 0.7.8


TABLES = {
    "ames": Table("Sale_Price", "regression", 18685, 21978),
    "calhouse": Table("logMedVal", "regression", 0.2142, 0.2309, 0.2278),
    "diamonds": Table("price", "regression", 540.54, 594.35),
    "flights": Table("arr_delay", "regression", 39.461),
    "adult": Table("income", "classification", 0.2759, 0.3108, 0.2746),
    "credit": Table("Status", "classification", 0.4492, 0.4586, 0.4427),
    "covtype": Table("Cover_Type", "classification", 0.3800, 0.4268),
    "letter": Table("lettr", "classification", 0.1256, 0.2874),
}
ENTRIES = {
    "fit": ("booster", treecli.fit),
    "fit -m forest": ("forest", lambda *data, **settings: treecli.fit(*data, model="forest", **settings)),
    "fit -m ebm": ("ebm", lambda *data, **settings: treecli.fit(*data, model="ebm", **settings)),
    "tune --time-limit 60": ("booster", lambda *data, **settings: treecli.tune(*data, time_limit=60, **settings).model),
}


def split_table(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    frame = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    return frame[frame.index % 5 != 4], frame[frame.index % 5 == 4]


def held_out_loss(model: treecli.Model, test: pd.DataFrame, target: str) -> float:
    predicted = model.predict(test)
    if not model.schema.class_count:
        return float(np.sqrt(np.mean((predicted["prediction"] - test[target]) ** 2)))
    chances = predicted.iloc[:, 1:].to_numpy()[np.arange(len(test)), model.read(test).y.astype(int)]
    return float(-np.log(np.maximum(chances, 1e-6)).mean())


def races(folder: Path, only: str) -> Iterator[dict]:
    for entry, (peer, fit) in ENTRIES.items():
        if only not in f"{entry}.":
            continue
        ratios, seconds = {}, 0.0
        for name, table in TABLES.items():
            if getattr(table, peer):
                (train, test), started = split_table(folder, name), time.perf_counter()
                model = fit(train, table.target, task=table.task)
                seconds += time.perf_counter() - started
                ratios[name] = held_out_loss(model, test, table.target) / getattr(table, peer)
        shown = {name: f"{ratios[name]:.3f}" if name in ratios else "" for name in TABLES}
        yield {"command": entry, "mean ratio": geometric_mean(ratios.values()), "total s": seconds, **shown}
    if only in "CatBoost":
        yield {"command": "CatBoost", "mean ratio": "", "total s": catboost_seconds(folder)} | dict.fromkeys(TABLES, "")


def catboost_seconds(folder: Path) -> float:
    """What CatBoost takes at its defaults over all the tables."""
    import catboost

    started = time.perf_counter()
    for name, table in TABLES.items():
        x = split_table(folder, name)[0]
        y, text = x.pop(table.target), list(x.select_dtypes(exclude="number"))
        learner = catboost.CatBoostRegressor if table.task == "regression" else catboost.CatBoostClassifier
        learner(cat_features=text, verbose=0, allow_writing_files=False).fit(x.fillna(dict.fromkeys(text, "")), y)
    return time.perf_counter() - started
