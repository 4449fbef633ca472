"""What every command shares: flags made from the config schema, threads, notes, and the handling of errors."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, get_origin

import typer
from msgspec import inspect as shape

import treecli
from treecli.config.settings import UNSPLIT, Setting
from treecli.output.terminal.console import reporting, say
from treecli.runtime.errors import UserError
from treecli.runtime.naming import naming_flags

USER_MISTAKE = 2
SYSTEM_FAULT = 1
SHORT_FLAGS = {"target": "-t"}
WRONG_PATH = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError, FileExistsError)

Threads = Annotated[int | None, typer.Option(metavar="N", help="Threads to use; every core by default.")]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run jobs on this Dask scheduler, such as tcp://HOST:8786.")
]
Redundant = Annotated[bool, typer.Option("--overwrite", help="Not needed: this command replaces its own files.")]
Quiet = Annotated[bool, typer.Option("-q", "--quiet", help="No progress or notes; warnings still show.")]


class Flags:
    """Marks a command's parameter as standing for a flag a setting. It receives a dict of those given."""

    def __init__(self, *settings: Setting) -> None:
        self.settings = settings


def _keyword(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _flag(setting: Setting) -> inspect.Parameter:
    """Values stay text here: the schema types them, and words the errors, as it does for YAML."""
    names = [*SHORT_FLAGS.get(setting.name, "").split(), "--" + setting.name.replace("_", "-")]
    first = setting.kinds[0]
    if isinstance(first, shape.BoolType):
        return _keyword(setting.name, Annotated[bool | None, typer.Option(*names, help=setting.description)])
    if isinstance(first, shape.LiteralType):
        metavar = "|".join(map(str, first.values))
    else:
        metavar = {shape.IntType: "N", shape.FloatType: "X", shape.VarTupleType: "A,B"}.get(type(first), "TEXT")
    kind: Any = list[str] | None if isinstance(first, shape.VarTupleType) else str | None
    option = typer.Option(*names, help=setting.description, metavar=UNSPLIT.get(setting.name, metavar))
    return _keyword(setting.name, Annotated[kind, option])


def _flags_of(parameter: inspect.Parameter) -> Flags | None:
    extras = parameter.annotation.__metadata__ if get_origin(parameter.annotation) is Annotated else ()
    return next((extra for extra in extras if isinstance(extra, Flags)), None)


def _given(flags: Flags, values: dict[str, Any]) -> dict[str, Any]:
    given = {setting.name: values.pop(setting.name) for setting in flags.settings}
    return {
        name: ",".join(value) if isinstance(value, list) and name not in UNSPLIT else value
        for name, value in given.items()
        if value not in (None, [], False)
    }


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        raise typer.Exit from None
    except UserError as error:
        say(f"Error: {error}")
        raise typer.Exit(USER_MISTAKE) from None
    except OSError as error:
        say(f"Error: {error.strerror or error}" + (f": {error.filename}" if error.filename else "."))
        raise typer.Exit(USER_MISTAKE if isinstance(error, WRONG_PATH) else SYSTEM_FAULT) from None
    except MemoryError:
        say("Error: out of memory. Use fewer rows, columns or trees.")
        raise typer.Exit(SYSTEM_FAULT) from None


def as_command(function: Callable[..., None], runs_jobs: bool = False) -> Callable[..., None]:
    """The function with its `Flags` spelled out for typer, and with --threads, --quiet and maybe --cluster added."""
    declared = inspect.signature(function).parameters.values()
    groups = {parameter.name: flags for parameter in declared if (flags := _flags_of(parameter))}
    names = {parameter.name for parameter in declared}

    def command(threads: int | None, quiet: bool, cluster: str | None = None, **values: Any) -> None:
        values.pop("redundant", None)
        with (
            _plain_errors(),
            naming_flags(),
            reporting(quiet),
            treecli.use_threads(threads),
            treecli.use_cluster(cluster),
        ):
            gathered = {name: _given(flags, values) for name, flags in groups.items()}
            function(**values, **gathered)
            sys.stdout.flush()  # a full disk must not pass for success

    parameters: list[inspect.Parameter] = []
    for parameter in declared:
        own = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)]
        parameters += map(_flag, groups[parameter.name].settings) if parameter.name in groups else own
    if "out" in names and "overwrite" not in names:  # so that a script may pass it wherever it passes --out
        parameters.append(_keyword("redundant", Redundant, False))
    if runs_jobs:
        parameters.append(_keyword("cluster", Cluster))
    parameters += [_keyword("threads", Threads), _keyword("quiet", Quiet, False)]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__name__, command.__doc__ = function.__name__, function.__doc__
    return command
