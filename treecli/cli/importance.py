import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import treecli
from treecli.cli import options
from treecli.output.run_folder import check_run_folder, writing_to
from treecli.runtime.errors import UserError
from treecli.runtime.progress import note

if TYPE_CHECKING:
    import pandas as pd

    from treecli.api.runs import Run
    from treecli.inspection.importance import Ranking

SELECTION_FILES = ("selection.csv", "selection.md", "selected.yaml")
BAR_WIDTH = 20
METHODS = "own (without DATA), permutation (with DATA), shap, drop, or one of the model's own measures, such as cover."


def _print(table: "pd.DataFrame", format: Literal["table", "csv", "json"] | None) -> None:
    """On a terminal, with bars."""
    from treecli.output.terminal.tables import print_frame

    if format is None and sys.stdout.isatty() and "importance" in table and table["importance"].max() > 0:
        widths = (table["importance"].clip(lower=0) / table["importance"].max() * BAR_WIDTH).round()
        repeated = ["method", table["method"][0]] if "method" in table else []  # a note has named the method
        table = table.drop(columns=repeated, errors="ignore")
        table = table.assign(**{"": ["█" * int(width) for width in widths.fillna(0)]})
    print_frame(table, format)


def _write_rankings(folder: Path, rankings: dict[str, "Ranking"], run: "Run", plot: bool) -> "pd.DataFrame":
    from treecli.api.ranking import ranking_table
    from treecli.output.results import write_csv

    for name, ranking in rankings.items():
        note(f"{name}: importance by {ranking.method}: the {ranking.meaning}, on {ranking.basis}.")
    with writing_to(folder) as scratch:
        write_csv(scratch / "importance.csv", table := ranking_table(rankings))
        if plot:
            from treecli.output.plots.canvas import save_figure
            from treecli.output.plots.importance import importance_chart

            save_figure(importance_chart(rankings, run.model.schema.target), scratch / "importance.png")
    return table


def importance(
    model: options.ModelPath,
    data: options.OptionalData = None,
    *,
    method: Annotated[str | None, typer.Option(metavar="NAME", help=METHODS)] = None,
    versus: Annotated[
        list[Path] | None, typer.Option(metavar="MODEL", help="Another model to put beside this one; repeatable.")
    ] = None,
    select: Annotated[
        Literal["random", "drop"] | None,
        typer.Option(help="Select columns: against random ones, or by backward elimination."),
    ] = None,
    probes: Annotated[
        int | None, typer.Option(metavar="N", help="Select by the classic rule, against N normal random columns.")
    ] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="The error to measure by.")] = None,
    repeats: Annotated[
        int | None, typer.Option(metavar="N", help="Shuffles of each column, or sets of random copies; 5.")
    ] = None,
    folds: Annotated[int | None, typer.Option(metavar="K", help="Folds, wherever the model is refitted.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The seed; by default the model's.")] = None,
    reading: options.ReadingFlags,
    out: options.Out = None,
    plot: options.Plot = False,
    format: options.OutputFormat = None,
) -> None:
    """Rank a model's variables, or select those worth keeping.

    \b
    Example:
      treecli importance runs/ames --plot
      treecli importance runs/ames test.csv --versus runs/forest
      treecli importance runs/ames --select random && treecli fit -c runs/ames/selected.yaml
    """
    from treecli.api.keywords import open_rivals
    from treecli.api.ranking import Options, rank
    from treecli.api.runs import open_run
    from treecli.output.selection import write_selection

    run, how = open_run(model), Options(method, metric, repeats, folds, seed)
    folder = out or run.folder
    if select is None and probes is None:
        check_run_folder(folder, True, ("importance.csv",) + ("importance.png",) * plot)
        table = _write_rankings(folder, rank(open_rivals(run, versus or (), data), data, how, reading), run, plot)
    else:
        if versus:
            raise UserError("Columns are selected for one model at a time. Leave out --versus.")
        check_run_folder(folder, True, SELECTION_FILES + ("selection.png",) * plot)
        selection = treecli.select(run, data, rule=select or "random", probes=probes, **how._asdict(), **reading)
        with writing_to(folder) as scratch:
            write_selection(scratch, selection, plot)
        table = selection.table
        note(f"Kept {len(selection.features):,} of {len(selection.schema.columns):,} columns; see selection.md.")
    note(f"Saved in {folder}")
    _print(table, format)
