from typing import Annotated, Literal

import typer

from treecli.cli import options
from treecli.output.folder import writing_to
from treecli.runtime.errors import UserError, listing
from treecli.runtime.progress import note, warn


def evaluate(
    model: options.ModelPath,
    data: options.Data,
    cutoff: options.Cutoff = None,
    table: Annotated[Literal["metrics", "confusion"], typer.Option(help="What to print.")] = "metrics",
    *,
    reading: options.ReadingFlags,
    plot: options.Plot = False,
    out: options.Out = None,
    format: options.OutputFormat = None,
) -> None:
    """Score a model on labelled rows. --plot draws ROC and calibration curves, or residuals.

    \b
    Example:
      treecli evaluate runs/penguins test.csv --table confusion --plot
    """
    if out is not None and not plot:
        raise UserError("--out is the folder for pictures. Add --plot, or redirect the output to save it.")

    from treecli.api.runs import open_run
    from treecli.models.model import confusion_table, metric_table
    from treecli.output.tables import print_frame

    run = open_run(model)
    fitted, rows = run.model, run.model.read(data, **reading)
    if run.is_training(rows):
        warn("These are the rows that the model was fitted to, so the errors are optimistic.")
    elif fitted.sketch and fitted.sketch.overlap(rows).is_found:
        warn("Some of these rows were among the training rows, so the errors are optimistic.")
    predicted = fitted.predictor.predict(rows.x, rows.offset)
    assessment = fitted.assess(rows, cutoff, predicted)
    shown = metric_table(assessment) if table == "metrics" else confusion_table(assessment, fitted.schema)
    if plot:
        from treecli.output.plots.canvas import save_figures
        from treecli.output.plots.diagnostics import diagnostics

        with writing_to(out or run.folder) as scratch:
            names = save_figures(diagnostics(fitted, rows, predicted, cutoff), scratch)
        note(f"Drew {listing(names)} in {out or run.folder}")
    print_frame(shown, format)
