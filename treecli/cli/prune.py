from typing import Annotated, Any, Literal

import typer

import treecli
from treecli.cli import options


def prune(
    model: options.ModelPath,
    data: options.OptionalData = None,
    cp: Annotated[float | None, typer.Option(metavar="X", help="Cut the branches of this complexity or less.")] = None,
    leaves: Annotated[int | None, typer.Option(metavar="N", help="Keep at most this many leaves.")] = None,
    rule: Annotated[
        Literal["min", "1se"] | None,
        typer.Option(help="The least cross-validated error, or the smallest tree within one standard error of it."),
    ] = None,
    *,
    reading: options.ReadingFlags,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    plot: options.Plot = False,
    format: options.OutputFormat = None,
) -> None:
    """Cut a cart tree back, and save it in a new run folder.

    DATA is the training table, for a model whose run folder does not name it.

    \b
    Example:
      treecli prune runs/boston --rule 1se -o runs/boston-pruned
    """
    size: dict[str, Any] = {"cp": cp, "leaves": leaves, "rule": rule}
    pruned = treecli.prune(model, data, out=out or True, overwrite=overwrite, plot=plot, **size, **reading)
    from treecli.output.terminal.tables import print_frame

    print_frame(pruned.metrics, format)
