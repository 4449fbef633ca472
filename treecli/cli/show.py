from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import treecli
from treecli.cli import options
from treecli.cli.drawing import draw_in, require_plot
from treecli.runtime.progress import warn

if TYPE_CHECKING:
    from treecli.model.model import Model

TABLE_HELP = "summary, schema, metrics, log, confusion, or the family's own: cp, nodes, splits, terms, a term…"


def _draw(model: "Model", folder: Path, table: str | None, image: str) -> None:
    """Save every picture of the model, or that of the term that `table` names."""
    from treecli.api.showing import term_called
    from treecli.output.plots.pictures import pictures
    from treecli.output.plots.terms import term_picture, term_stem

    term, schema = term_called(model, table), model.schema
    figures = [(term_stem(term, schema), term_picture(term, schema))] if term else pictures(model)
    if not draw_in(folder, figures, image):
        warn(f"This {model.family} model has no picture of its own. `pdp` draws the effects of its columns.")


def show(
    model: options.ModelPath,
    table: Annotated[str | None, typer.Option(metavar="NAME", help=TABLE_HELP)] = None,
    plot: options.Plot = False,
    out: options.Out = None,
    image: options.Image = "png",
    format: options.OutputFormat = None,
) -> None:
    """Print a single tree, a summary of any other model, or one of its tables.

    \b
    Example:
      treecli show runs/boston --plot
      treecli show runs/boston --table cp
    """
    require_plot(plot, {"--out": out})

    from treecli.api.runs import open_run
    from treecli.output.terminal.tables import print_frame

    run = open_run(model)
    shown = treecli.show(run, table)
    if plot:
        _draw(run.model, out or run.folder, table, image)
    if not isinstance(shown, str):
        print_frame(shown, format)
    elif format in ("csv", "json"):
        print_frame(treecli.show(run, "nodes"), format)
    else:
        print(shown, flush=True)
