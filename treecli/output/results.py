"""The files that fitting, cross-validating and tuning leave in a run folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pandas as pd

from treecli.config.documents import dump_yaml
from treecli.config.resolve import standalone_document
from treecli.config.schema import Config
from treecli.model.model import Model
from treecli.model.outline import Outlined
from treecli.model.storage import write_archive
from treecli.output.run_folder import (
    CONFIG_FILE,
    HELD_OUT_FILE,
    METRICS_FILE,
    MODEL_FILE,
    TRIALS_FILE,
    ResultsFolder,
    config_files,
)
from treecli.output.terminal.tables import csv_chunks, json_bytes
from treecli.runtime.errors import listing
from treecli.runtime.progress import note

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from treecli.tuning.result import Tuning
    from treecli.validation.cross_validation import CrossValidation


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    with path.open("wb") as file:
        file.writelines(csv_chunks([frame], for_spreadsheet=True))


def write_json(path: Path, value: Any) -> None:
    path.write_bytes(msgspec.json.format(json_bytes(value)) + b"\n")


def write_config(path: Path, configs: Iterable[Config]) -> None:
    """A complete config. Its paths are absolute, so that the run folder can be moved."""
    path.write_text(dump_yaml(standalone_document(*configs)), encoding="utf-8")


def write_fit(folder: Path, model: Model, config: Config, plot: bool = False) -> None:
    model.save(folder / MODEL_FILE)
    if model.held_out:
        write_archive(model.held_out, folder / HELD_OUT_FILE)
    write_config(folder / CONFIG_FILE, [config])
    write_csv(folder / "log.csv", model.log)
    write_json(folder / METRICS_FILE, {each.part: each.metrics for each in model.assessments})
    if plot and isinstance(model.learner, Outlined):  # a single tree has no learning curve to speak of
        from treecli.output.plots.canvas import save_figures
        from treecli.output.plots.pictures import pictures

        save_figures(pictures(model), folder)
    elif plot and model.curves:
        from treecli.output.plots.canvas import save_figure
        from treecli.output.plots.learning import learning_curve

        save_figure(learning_curve(model.curves, model.schema.target, model.family), folder / "log.png")


def write_cv(folder: Path, result: "CrossValidation") -> None:
    for name, configs in config_files(dict(zip(result.results, result.configs, strict=True))).items():
        write_config(folder / name, configs)
    write_csv(folder / "folds.csv", result.folds)
    write_csv(folder / "log.csv", result.log)
    write_csv(folder / "predictions.csv", result.predictions)
    metrics: dict[str, dict[str, Any]] = {family: {} for family in result.results}
    for family, metric, mean, spread in result.summary.itertuples(index=False):
        metrics[family][metric] = {"mean": mean, "std": spread}
    for family, best in result.best_rounds.items():
        metrics[family]["best_round"] = best
    write_json(folder / METRICS_FILE, metrics)
    if len(result.results) > 1:
        write_csv(folder / "ranking.csv", result.ranking)
        write_csv(folder / "correlations.csv", result.correlations)


def write_tuning(folder: Path, tuning: "Tuning", plot: bool = False) -> None:
    write_fit(folder, tuning.model, tuning.config, plot)
    write_csv(folder / TRIALS_FILE, tuning.trials)
    if plot and tuning.progress.trials:
        from treecli.output.plots.canvas import save_figure
        from treecli.output.plots.tuning import search_plot

        save_figure(search_plot(tuning), folder / "trials.png")


def write_pictures(folder: ResultsFolder, figures: Iterable[tuple[str, "Figure"]], image: str) -> list[str]:
    """Save the figures, say where, and return the files' names."""
    from treecli.output.plots.canvas import save_figures

    with folder.writing() as scratch:
        names = save_figures(figures, scratch, image)
    if names:
        note(f"Drew {listing(names)} in {folder}")
    return names
