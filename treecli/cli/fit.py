from typing import Annotated, Any

import treecli
from treecli.cli import options
from treecli.cli.command import Flags
from treecli.config.keywords import training_settings


def fit(
    data: options.OptionalData = None,
    config: options.ConfigFile = None,
    model: options.Family = None,
    assignments: options.Assignments = None,
    *,
    flags: Annotated[dict[str, Any], Flags(*training_settings())],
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
    settings: dict[str, Any] = flags | {"model": model, "parameters": options.parameters_in(assignments)}
    fitted = treecli.fit(
        data, config=options.only_config(config), out=out or True, overwrite=overwrite, plot=plot, **settings
    )
    from treecli.output.terminal.tables import print_frame

    print_frame(fitted.metrics, format)
