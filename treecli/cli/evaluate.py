from typing import Annotated, Literal

import typer

import treecli
from treecli.cli import options


def evaluate(
    model: options.ModelPath,
    data: options.Data,
    cutoff: options.Cutoff = None,
    table: Annotated[Literal["metrics", "confusion"], typer.Option(help="What to print.")] = "metrics",
    *,
    reading: options.ReadingFlags,
    plot: options.Plot = False,
    out: options.Out = None,
    image: options.Image = "png",
    format: options.OutputFormat = None,
) -> None:
    """Score a model on labelled rows. --plot draws ROC and calibration curves, or residuals.

    \b
    Example:
      treecli evaluate runs/penguins test.csv --table confusion --plot
    """
    from treecli.output.terminal.tables import print_frame

    shown = treecli.evaluate(model, data, table=table, cutoff=cutoff, plot=plot, out=out, image=image, **reading)
    print_frame(shown, format)
