from typing import Annotated

import typer

import treecli
from treecli.cli import options

TABLE_HELP = "summary, schema, metrics, log, confusion, or the family's own: cp, nodes, splits, terms, a term…"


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
    from treecli.output.terminal.tables import print_frame

    run = treecli.Run(model)
    shown = treecli.show(run, table, plot=plot, out=out, image=image)
    if not isinstance(shown, str):
        print_frame(shown, format)
    elif format in ("csv", "json"):
        print_frame(treecli.show(run, "nodes"), format)
    else:
        print(shown, flush=True)
