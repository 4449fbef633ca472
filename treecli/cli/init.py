import sys
from typing import Annotated, Any

import treecli
from treecli.cli import options
from treecli.cli.command import Flags
from treecli.config.keywords import training_settings


def init(
    data: options.Data,
    model: options.Family = None,
    assignments: options.Assignments = None,
    *,
    flags: Annotated[dict[str, Any], Flags(*training_settings())],
) -> None:
    """Print a commented config to start from.

    \b
    Example:
      treecli init datasets/ames.csv -t Sale_Price > ames.yaml
      treecli init datasets/penguins.csv -t species -m forest > penguins.yaml
    """
    config = treecli.init(data, model=model, parameters=options.parameters_in(assignments), **flags)
    sys.stdout.buffer.write(config.encode())  # a config is UTF-8 whatever the locale
    sys.stdout.buffer.flush()
