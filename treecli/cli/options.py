"""Arguments and options that several commands have, declared once."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from treecli.cli.command import Flags
from treecli.config.documents import parse_yaml
from treecli.config.families import FAMILIES
from treecli.config.keywords import READING
from treecli.config.settings import split_commas
from treecli.runtime.errors import UserError

DATA_HELP = "CSV or TSV (also compressed), Parquet, or - for standard input."


ReadingFlags = Annotated[dict[str, Any], Flags(*READING)]

Data = Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)]
OptionalData = Annotated[str | None, typer.Argument(metavar="DATA", help=DATA_HELP)]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A run folder or a model file.")]

ConfigFile = Annotated[list[Path] | None, typer.Option("-c", "--config", metavar="FILE", help="A YAML config.")]
Family = Annotated[
    str | None,
    typer.Option("-m", "--model", metavar="FAMILY", help=f"{', '.join(FAMILIES)}; gbm by default."),
]
Assignments = Annotated[
    list[str] | None, typer.Option("-s", "--set", metavar="KEY=VALUE", help="A model parameter; repeatable.")
]
Out = Annotated[Path | None, typer.Option("-o", "--out", metavar="DIR", help="The folder to write in.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the results already in that folder.")]
Plot = Annotated[bool, typer.Option("--plot/--no-plot", help="Draw pictures.")]
OutputFormat = Annotated[
    Literal["table", "csv", "json"] | None,
    typer.Option("--format", help="By default a table on a terminal, and CSV in a pipe."),
]
Keep = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Columns to copy to the output, as they are.")]
Interval = Annotated[
    float | None, typer.Option(metavar="LEVEL", help="Add limits that hold this share of outcomes, such as 0.9.")
]
Cutoff = Annotated[float | None, typer.Option(metavar="P", help="Predict the positive class from this probability up.")]
Image = Annotated[Literal["png", "svg"], typer.Option(help="The pictures' format.")]
Classes = Annotated[list[str] | None, typer.Option("--class", metavar="LABEL", help="Draw this class; repeatable.")]


def only_config(paths: list[Path] | None) -> Path | None:
    if paths and len(paths) > 1:
        raise UserError("Give one --config here; `cv` compares several.")
    return paths[0] if paths else None


def feature_names(options: Iterable[str] | None, known: list[str]) -> list[str]:
    """Like `names_in`, but a feature whose name holds a comma or a quote may be written as it is."""
    return [name for option in options or () for name in ([option] if option in known else split_commas(option))]


def names_in(options: Iterable[str] | None) -> list[str]:
    """The names in a repeatable option whose values are lists such as `A,B`."""
    return [name for option in options or () for name in split_commas(option)]


def parameters_in(assignments: list[str] | None) -> dict[str, Any]:
    """What --set gives."""
    parameters: dict[str, Any] = {}
    for assignment in assignments or ():
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals and value):
            raise UserError(f"--set takes KEY=VALUE, such as --set trees=100, not {assignment!r}.")
        if key in parameters:
            raise UserError(f"--set gives {key!r} twice. Keep one.")
        parameters[key] = parse_yaml(value, f"--set {key}") if value[0] in "[{" or value == "null" else value
    return parameters
