"""The table of commands."""

from collections.abc import Sequence
from typing import Annotated

import typer

import treecli
from treecli.cli.command import as_command
from treecli.cli.cv import cv
from treecli.cli.evaluate import evaluate
from treecli.cli.explain import explain
from treecli.cli.fit import fit
from treecli.cli.importance import importance
from treecli.cli.pdp import pdp
from treecli.cli.predict import predict
from treecli.cli.prune import prune
from treecli.cli.report import report
from treecli.cli.show import show
from treecli.cli.tune import tune

COMMANDS = (
    fit,
    cv,
    tune,
    importance,
    pdp,
    predict,
    evaluate,
    explain,
    show,
    prune,
    report,
)

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for function in COMMANDS:
    app.command()(as_command(function))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"treecli {treecli.__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tree models from a CSV file: honest errors, the variables that matter, and their effects.

    \b
    Example:
      treecli fit datasets/ames.csv -t Sale_Price -o runs/ames
    """


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    try:
        app(arguments, prog_name="treecli")
    except SystemExit as ending:
        return int(ending.code or 0)
    return 0
