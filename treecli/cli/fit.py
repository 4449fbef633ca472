from typing import Annotated, Any

import treecli
from treecli.cli import options
from treecli.cli.command import Flags
from treecli.config.resolve import resolve_config
from treecli.output.run_folder import check_run_folder, saving_run

FIT_FILES = ("model.treecli", "config.yaml", "log.csv", "metrics.json")


def fit(
    data: options.OptionalData = None,
    config: options.ConfigFile = None,
    model: options.Family = None,
    assignments: options.Assignments = None,
    *,
    flags: Annotated[dict[str, Any], Flags(*options.training_flags())],
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    plot: options.Plot = False,
    format: options.OutputFormat = None,
) -> None:
    """Train one model and save it in a run folder.

    \b
    Example:
      treecli fit datasets/ames.csv -t Sale_Price -o runs/ames
      treecli fit datasets/penguins.csv -t species -m forest -s trees=200 --holdout 0.2
    """
    resolved = resolve_config(config, flags | options.overrides(data, model, assignments))
    check_run_folder(out, overwrite, FIT_FILES + ("log.png",) * plot)
    fitted = treecli.fit(config=resolved)

    from treecli.output.results import write_fit
    from treecli.output.terminal.tables import print_frame

    with saving_run(out, fitted.family, overwrite) as folder:
        write_fit(folder, fitted, resolved, plot)
    print_frame(fitted.metrics, format)
