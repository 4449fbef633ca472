from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import treecli
from treecli.cli import options
from treecli.output.folder import writing_to
from treecli.runtime.errors import UserError, listing
from treecli.runtime.progress import note, warn

if TYPE_CHECKING:
    from treecli.models.model import Model

TABLE_HELP = "summary, schema, metrics, log, confusion, or one of the family's own: cp, nodes, splits, terms…"


def _draw(model: "Model", folder: Path) -> None:
    from treecli.output.plots.canvas import save_figure
    from treecli.output.plots.pictures import pictures

    names = []
    with writing_to(folder) as scratch:
        for stem, figure in pictures(model):
            names.append(f"{stem}.png")
            save_figure(figure, scratch / names[-1])
    if names:
        note(f"Drew {listing(names)} in {folder}")
    else:
        warn(f"This {model.family} model has no picture of its own. `pdp` draws the effects of its columns.")


def show(
    model: options.ModelPath,
    table: Annotated[str | None, typer.Option(metavar="NAME", help=TABLE_HELP)] = None,
    plot: options.Plot = False,
    out: options.Out = None,
    format: options.OutputFormat = None,
) -> None:
    """Print a single tree, a summary of any other model, or one of its tables.

    \b
    Example:
      treecli show runs/boston --plot
      treecli show runs/boston --table cp
    """
    if out is not None and not plot:
        raise UserError("--out is the folder for pictures. Add --plot, or redirect the output to save it.")

    from treecli.output.tables import print_frame

    fitted = treecli.load(model)
    shown = treecli.show(fitted, table)
    if plot:
        _draw(fitted, out or (model if model.is_dir() else model.parent))
    if not isinstance(shown, str):
        print_frame(shown, format)
    elif format in ("csv", "json"):
        print_frame(treecli.show(fitted, "nodes"), format)
    else:
        print(shown, flush=True)
