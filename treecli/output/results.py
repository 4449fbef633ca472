"""The files that fitting and cross-validating leave in a run folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from treecli.config.documents import dump_yaml
from treecli.config.resolve import PATH_KEYS, as_document
from treecli.config.schema import Config
from treecli.models.model import MODEL_FILE, Model
from treecli.output.tables import csv_chunks, json_bytes
from treecli.validation.cross_validation import CrossValidation

CONFIG_FILE = "config.yaml"


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    with path.open("wb") as file:
        file.writelines(csv_chunks([frame], for_spreadsheet=True))


def write_json(path: Path, value: Any) -> None:
    path.write_bytes(msgspec.json.format(json_bytes(value)) + b"\n")


def write_config(path: Path, configs: Iterable[Config]) -> None:
    """A complete config. Its paths are absolute, so that the run folder can be moved."""
    first, *others = configs
    document = as_document(first, *others)
    for key in PATH_KEYS:
        if document["data"][key] not in (None, "-"):
            document["data"][key] = str(Path(document["data"][key]).resolve())
    path.write_text(dump_yaml(document), encoding="utf-8")


def write_fit(folder: Path, model: Model, config: Config, plot: bool = False) -> None:
    model.save(folder / MODEL_FILE)
    write_config(folder / CONFIG_FILE, [config])
    write_csv(folder / "log.csv", model.log)
    write_json(folder / "metrics.json", {each.part: each.metrics for each in model.assessments})
    if plot and model.curves:
        from treecli.output.plots.canvas import save_figure
        from treecli.output.plots.learning import learning_curve

        save_figure(learning_curve(model.log, model.schema.target, model.family), folder / "log.png")


def write_cv(folder: Path, result: CrossValidation, plot: bool = False) -> None:
    write_config(folder / CONFIG_FILE, result.configs)
    write_csv(folder / "folds.csv", result.folds)
    write_csv(folder / "log.csv", log := result.log)
    write_csv(folder / "predictions.csv", result.predictions)
    metrics: dict[str, dict[str, Any]] = {family: {} for family in result.results}
    for family, metric, mean, spread in result.summary.itertuples(index=False):
        metrics[family][metric] = {"mean": mean, "std": spread}
    for family, best in result.best_rounds.items():
        metrics[family]["best_round"] = best
    write_json(folder / "metrics.json", metrics)
    if plot and len(log) and len(result.results) == 1:
        from treecli.output.plots.canvas import save_figure
        from treecli.output.plots.learning import learning_curve

        save_figure(learning_curve(log, result.data.schema.target, next(iter(metrics))), folder / "log.png")
