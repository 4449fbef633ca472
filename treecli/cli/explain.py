import sys
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Annotated

import typer

import treecli
from treecli.cli import options
from treecli.runtime.progress import note, warn

if TYPE_CHECKING:
    import pandas as pd


Row = Annotated[int | None, typer.Option(metavar="N", help="Explain only this row, counting from 1.")]
Features = Annotated[
    list[str] | None,
    typer.Option("-f", "--feature", metavar="COLUMN", help="Draw its contributions against its values; repeatable."),
]
Top = Annotated[int, typer.Option(metavar="N", min=1, max=100, help="How many terms a picture shows.")]
Samples = Annotated[int, typer.Option(metavar="N", help="Orders to sample where trees vote by their median.")]


def _telling_scale(tables: Iterator["pd.DataFrame"], target: str) -> Iterator["pd.DataFrame"]:
    for table in tables:
        method, scale = table.attrs["method"], table.attrs["scale"]
        tell = note if scale == target else warn  # other units than the target's could mislead
        tell(f"Contributions, by {method}, add up to the prediction on this scale: {scale}.")
        yield table


def explain(
    model: options.ModelPath,
    data: options.Data,
    keep: options.Keep = None,
    row: Row = None,
    cutoff: options.Cutoff = None,
    interval: options.Interval = None,
    samples: Samples = 32,
    plot: options.Plot = False,
    feature: Features = None,
    classes: options.Classes = None,
    top: Top = 15,
    *,
    reading: options.ReadingFlags,
    out: options.Out = None,
    image: options.Image = "png",
    format: options.OutputFormat = None,
) -> None:
    """Split each row's prediction into a base and what each feature adds.

    --plot draws a waterfall for one row, or a summary of many.

    \b
    Example:
      treecli explain runs/ames new.csv --keep id
      treecli explain runs/ames new.csv --row 3 --plot
    """
    from treecli.output.terminal.tables import print_frames
    from treecli.runtime.progress import task

    run = treecli.Run(model)
    batches = treecli.explain_batches(
        run,
        data,
        keep=options.names_in(keep),
        row=row,
        cutoff=cutoff,
        interval=interval,
        samples=samples,
        plot=plot,
        features=options.feature_names(feature, run.model.schema.names),
        classes=classes or (),
        top=top,
        out=out,
        image=image,
        **reading,
    )
    tables = _telling_scale(batches, run.model.schema.target.name)
    # Stretches may each be too short for a bar of their own. On a terminal, a bar would run through the rows.
    with nullcontext() if sys.stdout.isatty() else task("Explaining"):
        if not plot:
            return print_frames(tables, format)
        with suppress(BrokenPipeError):
            print_frames(tables, format)
    with task("Explaining"):
        for _ in tables:  # the pictures are of all the rows, however few were shown
            pass
