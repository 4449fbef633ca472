from typing import Annotated, Literal

import typer

from treecli.cli import options
from treecli.cli.drawing import draw_in, require_plot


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
    require_plot(plot, {"--out": out})

    from treecli.api.runs import open_run
    from treecli.model.model import score_table
    from treecli.output.terminal.tables import print_frame

    run = open_run(model)
    fitted, rows = run.model, run.model.read_test_rows(data, **reading)
    predicted = fitted.predictor.predict(rows.x, rows.offset)
    shown = score_table(table, fitted.assess(rows, cutoff, predicted), fitted.schema)
    if plot:
        from treecli.output.plots.diagnostics import diagnostics

        draw_in(out or run.folder, diagnostics(fitted, rows, predicted, cutoff), image)
    print_frame(shown, format)
