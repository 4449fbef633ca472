from typing import Annotated, Literal

import typer

import treecli
from treecli.cli import options
from treecli.runtime.progress import warn


def evaluate(
    model: options.ModelPath,
    data: options.Data,
    cutoff: options.Cutoff = None,
    table: Annotated[Literal["metrics", "confusion"], typer.Option(help="What to print.")] = "metrics",
    *,
    reading: options.ReadingFlags,
    format: options.OutputFormat = None,
) -> None:
    """Score a model on labelled rows.

    \b
    Example:
      treecli evaluate runs/penguins test.csv --table confusion
    """
    from treecli.models.model import confusion_table, metric_table
    from treecli.output.tables import print_frame

    fitted = treecli.load(model)
    rows = fitted.read(data, **reading)
    if rows.fingerprint() == fitted.fingerprint:
        warn("These are the rows that the model was fitted to, so the errors are optimistic.")
    assessment = fitted.assess(rows, cutoff)
    print_frame(metric_table(assessment) if table == "metrics" else confusion_table(assessment, fitted.schema), format)
