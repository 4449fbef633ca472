"""The files that a selection leaves: its table, a page for colleagues, and a config for the smaller model."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from treecli.inspection.selection import Selection
from treecli.output.results import write_config, write_csv, write_json
from treecli.output.run_folder import SELECTION_FILE
from treecli.output.text import printable, readable_number
from treecli.runtime.errors import counted

MARKUP = re.compile(r"[\\`*\[\]|~$#!@:]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")
ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": " "})


def inert(text: str) -> str:
    """A user's name as Markdown that shows just that text."""
    return MARKUP.sub(r"\\\g<0>", printable(text).translate(ENTITIES))


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _table(frame: pd.DataFrame) -> str:
    rule = ["--:" if pd.api.types.is_numeric_dtype(column) else "---" for _, column in frame.items()]
    rows = [
        [inert(cell) if isinstance(cell, str) else readable_number(cell, 4) for cell in row]
        for row in frame.itertuples(index=False)
    ]
    return "\n".join(map(_line, [frame.columns, rule, *rows]))


def _summary(selection: Selection) -> str:
    kept, count = len(selection.features), len(selection.schema.columns)
    model = f"{selection.config.model.family} model, on {counted(selection.rows, 'row')}"
    verdicts = selection.table["verdict"]
    if not verdicts.isin(["keep", "borderline"]).any():
        return (
            f"**No column does better than chance** for this {model}. `selected.yaml` keeps "
            f"{inert(selection.features[0])} only because a model needs one."
        )
    borderline = f" ({number:,} of them borderline)" if (number := (verdicts == "borderline").sum()) else ""
    return f"**Keep {kept:,} of {counted(count, 'column')}**{borderline} for this {model}."


def _errors(selection: Selection) -> list[str]:
    parts = {part: table.drop(columns="data") for part, table in selection.errors.groupby("data")}
    how = "A quicker form of the selection was repeated within each fold, so no row chose the columns that score it."
    if len(selection.features) == len(selection.schema.columns):
        how = "No column is dropped, so the two are the same."
    blocks = [
        f"Cross-validated error on {selection.folds} folds, with all columns and after selecting. {how} "
        "These refits are at low effort, so the model itself may do better than both. "
        "`std_error` is that of the change, over the folds.",
        _table(parts["cv"]),
    ]
    if "valid" not in parts:
        return blocks
    held_out = f"With the very columns that were kept, on {counted(selection.held_out_rows, 'held-out row')}:"
    return [*blocks, held_out, _table(parts["valid"].drop(columns="std_error"))]


def selection_page(selection: Selection, has_plot: bool = False) -> str:
    screening, data = selection.screening, "DATA " if selection.config.data.path in (None, "-") else ""
    blocks = [
        f"# Variable selection for {inert(selection.schema.target.name)}",
        _summary(selection),
        "## Method",
        screening.method,
        "## Verdicts",
        f"Importance is the {screening.meaning}. The threshold is {screening.threshold_name}.",
        *(["![Each column's importance against the threshold](selection.png)"] if has_plot else []),
        _table(selection.table),
        "A dropped column may still bear on the target: it adds nothing that this model can detect, beside the "
        "other columns, on this many rows.",
        "## Error before and after",
        *_errors(selection),
        "## The smaller model",
        f"```\ntreecli fit {data}-c selected.yaml\n```",
    ]
    return "\n\n".join(blocks) + "\n"


def write_selection(folder: Path, selection: Selection, model_digest: str, plot: bool = False) -> None:
    write_csv(folder / "selection.csv", selection.table)
    write_json(folder / SELECTION_FILE, {"model": model_digest, "verdicts": selection.table.to_dict("list")})
    write_config(folder / "selected.yaml", [selection.config])
    (folder / "selection.md").write_text(selection_page(selection, plot), encoding="utf-8")
    if plot:
        from treecli.output.plots.canvas import save_figure
        from treecli.output.plots.importance import selection_chart

        save_figure(selection_chart(selection), folder / "selection.png")
