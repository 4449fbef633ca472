from typing import Annotated, Literal

import typer

import treecli
from treecli.cli import options
from treecli.cli.fit import FIT_FILES
from treecli.config.resolve import resolve_config
from treecli.output.run_folder import check_run_folder, saving_run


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
    check_run_folder(out, overwrite, FIT_FILES + ("tree.png", "cp.png") * plot)

    from treecli.api.pruning import with_paths
    from treecli.api.runs import open_run
    from treecli.output.results import write_fit
    from treecli.output.terminal.tables import print_frame

    run = open_run(model)
    pruned = treecli.prune(run, data, cp=cp, leaves=leaves, rule=rule, **reading)
    config = with_paths(pruned, run)
    if data is not None:
        config = resolve_config(config, {"path": data, **reading})
    with saving_run(out, pruned.family, overwrite) as folder:
        write_fit(folder, pruned, config, plot)
    print_frame(pruned.metrics, format)
