import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import treecli
from treecli.cli import options

if TYPE_CHECKING:
    import pandas as pd

BAR_WIDTH = 20
METHODS = "permutation (the default), own, shap, drop, or one of the model's own measures, such as cover."


def _print(table: "pd.DataFrame", format: Literal["table", "csv", "json"] | None) -> None:
    """On a terminal, with bars."""
    from treecli.output.terminal.tables import print_frame

    if format is None and sys.stdout.isatty() and "importance" in table and table["importance"].max() > 0:
        widths = (table["importance"].clip(lower=0) / table["importance"].max() * BAR_WIDTH).round()
        repeated = ["method", table["method"][0]] if "method" in table else []  # a note has named the method
        table = table.drop(columns=repeated, errors="ignore")
        table = table.assign(**{"": ["█" * int(width) for width in widths.fillna(0)]})
    print_frame(table, format)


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
    table = treecli.importance(
        model,
        data,
        method=method,
        versus=versus or (),
        select=select,
        probes=probes,
        metric=metric,
        repeats=repeats,
        folds=folds,
        seed=seed,
        out=out or True,
        plot=plot,
        **reading,
    )
    _print(table, format)
