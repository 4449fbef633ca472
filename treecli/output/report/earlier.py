"""Results that other commands have left in the run folder."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from treecli.model.metrics import find_metric
from treecli.model.model import Model
from treecli.output.report.tables import HtmlTable, from_frame, spelled
from treecli.output.run_folder import recorded_files
from treecli.runtime.errors import counted, listing
from treecli.runtime.progress import warn

SHOWN_TRIALS = 10
TRIAL_FIGURES = ("trial", "std", "state", "folds", "seconds")


class Earlier(NamedTuple):
    summary: str
    table: HtmlTable


def _selection(table: pd.DataFrame, model: Model) -> Earlier:
    names = set(model.schema.names)  # in the file, an apostrophe stands before one that looks like a formula
    table["feature"] = [name if name in names else name.removeprefix("'") for name in table["feature"]]
    by_verdict = {verdict: table["feature"][table["verdict"] == verdict] for verdict in ("keep", "borderline", "drop")}
    keep, borderline, drop = by_verdict.values()
    summary = f"Of {counted(len(names), 'column')}, selection keeps {len(keep):,}"
    summary += f": {listing(keep, 12)}." if len(keep) else "."
    summary += f" Borderline, and kept too: {listing(borderline, 8)}." if len(borderline) else ""
    summary += f" It drops {len(drop):,}, which add nothing that it can detect beside the rest." if len(drop) else ""
    return Earlier(summary, from_frame(table))


def _tuning(trials: pd.DataFrame, model: Model) -> Earlier | None:
    if trials.empty:
        return None
    metric, parameters = find_metric(model.schema.target, trials.columns[1]), model.config.model
    searched = [name for name in trials.columns[2:] if name not in TRIAL_FIGURES and hasattr(parameters, name)]
    chosen = [f"{name} {text}" for name in searched if (text := spelled(getattr(parameters, name)))]
    summary = f"The search ran {counted(trials['trial'].nunique(), 'trial')} over {listing(searched)}. "
    summary += f"The model uses {', '.join(chosen)}." if chosen else "It kept the default settings."
    complete = trials[trials["state"] == "complete"].drop(columns=["state", "folds", "seconds"])
    best = complete.sort_values(metric.name, ascending=not metric.higher_is_better, kind="stable")
    return Earlier(summary, from_frame(best.head(SHOWN_TRIALS).dropna(axis="columns", how="all")))


def _read(path: Path, model: Model, interpret: Callable[[pd.DataFrame, Model], Earlier | None]) -> Earlier | None:
    if path.name not in recorded_files(path.parent) or not path.is_file():
        return None
    try:
        return interpret(pd.read_csv(path, dtype={"feature": str}, keep_default_na=False, na_values=[""]), model)
    except (ValueError, LookupError, AttributeError):
        warn(f"{path} is not as treecli wrote it, so the report leaves it out.")
        return None


def selection_in(folder: Path | None, model: Model) -> Earlier | None:
    return _read(folder / "selection.csv", model, _selection) if folder else None


def tuning_in(folder: Path | None, model: Model) -> Earlier | None:
    return _read(folder / "trials.csv", model, _tuning) if folder else None
