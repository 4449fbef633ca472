"""Does the printed error hold on new rows? Every family at its defaults, on tables whose truth is known.

python -m benchmarks.honesty                                   # about ten minutes on two cores
python -m benchmarks.honesty --families gbm ebm --rows 60 --tables 20
python -m benchmarks.honesty --files a.csv:price b.csv:churn   # real tables; a third of the rows play the new ones
"""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import treecli
from treecli.api.run import open_run
from treecli.config.families import FAMILIES
from treecli.model.model import Model
from treecli.model.predictions import Predictions
from treecli.runtime.progress import muted
from treecli.validation.comparison import compare_with_baseline

TABLES = {60: 12, 150: 8, 500: 4, 2000: 2}  # of each kind, by their rows
LAYOUTS = ("independent", "repeated", "grouped", "time")
COLUMNS, COPIES, GROUP_SIZE, MEMORY = 6, 3, 5, 0.7
NEW_ROWS = 2000
LEVEL = 0.9


class Case(NamedTuple):
    family: str
    rows: int
    layout: str
    has_signal: bool
    has_classes: bool
    seed: int


def _normals(layout: str, rows: int, random: np.random.Generator) -> np.ndarray:
    """[row, column], with the noise last: standard normal, and tied together as the layout says."""
    values = random.normal(size=(rows, COLUMNS + 1))
    if layout == "grouped":  # half of each column's variance is the group's
        return (values + random.normal(size=values.shape)[np.arange(rows) // GROUP_SIZE]) / np.sqrt(2)
    if layout == "time":
        for row in range(1, rows):
            values[row] = MEMORY * values[row - 1] + np.sqrt(1 - MEMORY**2) * values[row]
    return values


def make_tables(case: Case) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training rows, and new ones: other groups, or later times. `best` is the best possible prediction."""
    random = np.random.default_rng([case.rows, LAYOUTS.index(case.layout), *case[3:]])
    distinct = case.rows // COPIES if case.layout == "repeated" else case.rows
    values = _normals(case.layout, distinct + NEW_ROWS, random)
    table = pd.DataFrame(values[:, :COLUMNS]).add_prefix("x")
    mean = case.has_signal * (0.4 * table["x0"] + 0.3 * np.sign(table["x1"]))  # a fifth of the variance
    table["y"], table["best"] = mean + values[:, -1], mean
    if case.has_classes:
        table["y"], table["best"] = np.where(table["y"] > 0, "yes", "no"), 1 / (1 + np.exp(-1.7 * mean))
    if case.layout in ("grouped", "time"):
        table["tie"] = table.index // (GROUP_SIZE if case.layout == "grouped" else 1)
    rows = random.permutation(case.rows) % distinct if case.layout == "repeated" else np.arange(distinct)
    return table.iloc[rows].reset_index(drop=True), table[distinct:]


def _held_out(model: Model, train: pd.DataFrame) -> Predictions:
    """The predictions behind the first error that `fit` prints, as `report` finds them."""
    predictions = open_run(model).evaluation_rows(train, {}).predictions()
    assert predictions
    return predictions


def _beside_best(predictions: Predictions, table: pd.DataFrame, model: Model) -> float:
    """The loss over that of the best possible predictions of the same rows, which takes the rows' luck out."""
    y, predicted, weight = predictions.arrays
    best = table["best"].to_numpy()[predictions.data.row, None]
    metric = model.task.metric()
    outputs = np.hstack([1 - best, best]) if model.task.has_cutoff else best
    return metric.compute(y, predicted, weight) / metric.compute(y, outputs, weight)


def _figures(model: Model, held_out: Predictions, new: pd.DataFrame) -> dict[str, float]:
    printed, name = model.assessments[0].metrics, model.task.metric().name
    figures = {"printed": printed[name], "true": model.evaluate(new).set_index("metric")["value"][name]}
    advantage = compare_with_baseline(held_out, model.predictor.link, None, None).advantage
    figures |= {"auc": printed.get("auc", np.nan), "better": float(bool(advantage and advantage[0] > 0))}
    if model.task.has_residuals:
        limits, y = model.predict(new, interval=LEVEL), new[model.schema.target.name].to_numpy()
        figures["coverage"] = float(np.mean((limits["lower"].to_numpy() <= y) & (y <= limits["upper"].to_numpy())))
    return figures


def run_case(case: Case, **settings: Any) -> dict[str, Any]:
    train, new = make_tables(case)
    roles = {"grouped": {"group": "tie"}, "time": {"time": "tie"}}.get(case.layout, {})
    with muted():
        model = treecli.fit(
            train, "y", model=case.family, drop=["best"], seed=case.seed, threads=1, **roles, **settings
        )
        held_out = _held_out(model, train)
        figures = _figures(model, held_out, new)
        ratio = _beside_best(held_out, train, model) / _beside_best(model.predict_labelled(new), new, model)
    return case._asdict() | figures | {"excess": ratio - 1}


def summarise(results: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """`excess` is by how much the printed loss lies above the true one; below 0 it flatters."""
    noise, signal = (results[results["has_signal"] == has].groupby(by, sort=False) for has in (False, True))
    return pd.DataFrame(
        {
            "auc on noise": noise["auc"].mean(),
            "false verdicts": noise["better"].mean(),
            "printed": signal["printed"].mean(),
            "true": signal["true"].mean(),
            "excess": signal["excess"].mean(),
            "coverage": results.groupby(by, sort=False)["coverage"].mean(),
        }
    )


def run_file(job: tuple[str, str, str | None]) -> dict[str, Any]:
    """`path:target`, or `path:target:time`; a column named by `split` marks the new rows with 0."""
    source, family, split = job
    path, target, *time = source.split(":")
    table = pd.read_csv(path)
    is_new = (table.pop(split) if split else pd.Series(np.random.default_rng(0).permutation(len(table)) % 3)) == 0
    train, new = table[~is_new], table[is_new]
    place = {"table": Path(path).name.split(".")[0], "family": family}
    with muted():
        try:
            model = treecli.fit(train, target, model=family, time=next(iter(time), None), threads=1)
        except treecli.UserError:  # such as bart on many classes
            return place
        figures = _figures(model, _held_out(model, train), new)
    return place | figures | {"excess": figures["printed"] / figures["true"] - 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--families", nargs="+", default=list(FAMILIES))
    parser.add_argument("--rows", nargs="+", type=int, default=list(TABLES))
    parser.add_argument("--layouts", nargs="+", default=LAYOUTS)
    parser.add_argument("--tables", type=int, help="of each kind; by default more of the small ones")
    parser.add_argument("--files", nargs="+", metavar="PATH:TARGET[:TIME]")
    parser.add_argument("--split", help="with --files, a column that is 0 for the new rows")
    parser.add_argument("--save", type=Path, help="a CSV file for every fit's figures")
    asked = parser.parse_args()
    kinds = itertools.product(asked.families, asked.rows, asked.layouts, (False, True), (False, True))
    with ProcessPoolExecutor() as pool:
        if asked.files:
            results = pd.DataFrame(pool.map(run_file, itertools.product(asked.files, asked.families, [asked.split])))
            tables = [results.pivot(index="table", columns="family", values=each) for each in ("excess", "coverage")]
            tables.append(results.groupby("family")[["excess", "coverage"]].agg(["mean", "median"]))
        else:
            cases = [Case(*kind, seed) for kind in kinds for seed in range(asked.tables or TABLES.get(kind[1], 1))]
            results = pd.DataFrame(pool.map(run_case, cases))
            tables = [summarise(results, by) for by in (["family", "rows"], ["family", "layout"], ["family"])]
    if asked.save:
        results.to_csv(asked.save, index=False)
    for table in tables:
        print(table.dropna(how="all").round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
