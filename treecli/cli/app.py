"""The table of commands."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

import treecli
from treecli.cli.command import as_command

# Each is a function in the module of its name.
COMMANDS = (
    "init",
    "fit",
    "cv",
    "tune",
    "importance",
    "pdp",
    "predict",
    "evaluate",
    "explain",
    "show",
    "prune",
    "report",
    "export",
)
RUNNING_JOBS = ("fit", "cv", "tune", "importance")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"treecli {treecli.__version__}")
        raise typer.Exit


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


def make_app(names: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=overview,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in names:
        app.command()(as_command(getattr(import_module(f"treecli.cli.{name}"), name), name in RUNNING_JOBS))
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    named = [word for word in arguments[:1] if word in COMMANDS]  # the others need not be built
    try:
        make_app(named or COMMANDS)(arguments, prog_name="treecli")
    except SystemExit as ending:
        return int(ending.code or 0)
    return 0
