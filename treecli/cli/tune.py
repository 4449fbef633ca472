from typing import Annotated, Any

import typer

import treecli
from treecli.cli import options
from treecli.cli.command import Flags
from treecli.config.documents import parse_yaml
from treecli.config.keywords import SEARCH, training_settings
from treecli.runtime.errors import UserError

SEARCH_FLAGS = [setting for setting in SEARCH if setting.name not in ("space", "fixed")]
SHOWN_TRIALS = 10


def _space(written: list[str] | None) -> dict[str, Any] | None:
    space = {}
    for text in written or ():
        key, _, values = (part.strip() for part in text.partition("="))
        if not (key and values) or key in space:
            raise UserError(f"--space takes each KEY=VALUES once, such as --space max_depth=3,4,6, not {text!r}.")
        space[key] = parse_yaml(values if values[0] in "[{" else f"[{values}]", f"--space {key}")
    return space or None


def tune(
    data: options.OptionalData = None,
    config: options.ConfigFile = None,
    model: options.Family = None,
    assignments: options.Assignments = None,
    *,
    space: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUES", help="Search only this: 3,4,6 or '{low: 1, high: 9}'; repeatable."),
    ] = None,
    flags: Annotated[dict[str, Any], Flags(*SEARCH_FLAGS, *training_settings())],
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the search in --out, or the latest.")] = False,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    plot: options.Plot = False,
    format: options.OutputFormat = None,
) -> None:
    """Search for the best parameters, and fit them to all rows.

    \b
    Example:
      treecli tune datasets/ames.csv -t Sale_Price --time-limit 60 -o runs/tuned
      treecli tune datasets/boston.csv -t medv -m forest --method grid --space mtry=2,4,8
    """
    settings: dict[str, Any] = flags | {
        "model": model,
        "parameters": options.parameters_in(assignments),
        "space": _space(space),
    }
    tuning = treecli.tune(
        data,
        config=options.only_config(config),
        resume=resume,
        out=out or True,
        overwrite=overwrite,
        plot=plot,
        **settings,
    )
    from treecli.output.terminal.tables import print_frame

    print_frame(tuning.leaders.head(SHOWN_TRIALS), format)
