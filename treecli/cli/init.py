import sys
from typing import Annotated, Any

import treecli
from treecli.cli import options
from treecli.cli.command import Flags


def init(
    data: options.Data,
    model: options.Family = None,
    assignments: options.Assignments = None,
    *,
    flags: Annotated[dict[str, Any], Flags(*options.training_flags())],
) -> None:
    """Print a commented config to start from.

    \b
    Example:
      treecli init datasets/ames.csv -t Sale_Price > ames.yaml
      treecli init datasets/penguins.csv -t species -m forest > penguins.yaml
    """
    config = treecli.init(data, **flags, **options.overrides(data, model, assignments))
    sys.stdout.buffer.write(config.encode())  # a config is UTF-8 whatever the locale
    sys.stdout.buffer.flush()
