"""Python keywords from the config schema, so that `help` and editors show every option and a wrong one is refused."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

from treecli.config.resolve import SECTION_OF, canonical_keys
from treecli.config.schema import Config, CvConfig, DataConfig, Reading, TuneConfig
from treecli.config.settings import Setting, settings_of
from treecli.runtime.errors import UserError, suggestion
from treecli.runtime.naming import option

Function = TypeVar("Function", bound=Callable[..., Any])

READING = list(settings_of(Reading).values())
SEARCH = list(settings_of(TuneConfig).values())
FILE_LAYOUT = ("sep", "encoding", "skip_rows", "skip_footer", "units_row", "no_header", "ragged")


def training_settings(*without: str) -> list[Setting]:
    """The settings that say what to fit, then those that say how to validate and to read."""
    reading = settings_of(Reading)
    roles = {name: setting for name, setting in settings_of(DataConfig).items() if name not in reading}
    every = roles | settings_of(CvConfig) | reading | settings_of(Config)
    return [setting for name, setting in every.items() if name not in ("path", *without)]


def _refuse_other_commands_settings(command: str, given: dict[str, Any], known: list[str]) -> None:
    """A config serves several commands, so it may hold these. A call is to one, which would ignore them."""
    for name in given:
        if name in SECTION_OF and name not in known:
            way_out = {"path": f"Give the file as {option('data')}."}.get(name, "Leave it out.")
            owner = "It is an option of tune. " if SECTION_OF[name] == "tune" else ""
            raise UserError(f"{option(name)} has no effect in {command}. {owner}{way_out}")
    if "folds" in given and "fold_column" in given:
        raise UserError(f"Give {option('folds')} or {option('fold_column')}, not both.")


def _refuse_idle_reading(given: dict[str, Any], may_read_config: bool) -> None:
    """Options on how a file is spelled need a file."""
    tables = [given[name] for name in ("data", "valid") if name in given]
    if not tables and not may_read_config and (idle := [each.name for each in READING if each.name in given]):
        raise UserError(f"{option(idle[0])} says how to read {option('data')}. Give that too, or leave it out.")
    are_frames = tables and "config" not in given and not any(isinstance(table, str | Path) for table in tables)
    if are_frames and (idle := [name for name in FILE_LAYOUT if name in given]):
        raise UserError(f"{option(idle[0])} is for a text file, and has no effect on a data frame. Leave it out.")


def with_keywords(settings: Iterable[Setting], and_parameters: bool = False) -> Callable[[Function], Function]:
    """Spell a function's `**keywords` out as these settings. Only a family's parameters, which depend on the
    family, may stay behind `**`."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        added = [
            inspect.Parameter(setting.name, inspect.Parameter.KEYWORD_ONLY, default=None)
            for setting in settings
            if setting.name not in signature.parameters
        ]
        known = [each.name for each in (*own, *added)]
        if and_parameters:
            added.append(inspect.Parameter("parameters", inspect.Parameter.VAR_KEYWORD))

        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            unknown = [name for name in keywords if name not in known]
            if unknown and not and_parameters:
                raise UserError(f"There is no option {unknown[0]!r} here. {suggestion(unknown[0], known)}")
            every = dict(zip(known, arguments, strict=False)) | canonical_keys(keywords, "The call")
            given = {name: value for name, value in every.items() if value is not None and value is not False}
            _refuse_other_commands_settings(function.__name__, given, known)
            _refuse_idle_reading(given, and_parameters)
            return function(*arguments, **keywords)

        checked.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        return cast(Function, checked)

    return decorate


def passing_on_to(inner: Callable[..., Any]) -> Callable[[Function], Function]:
    """Spell a function's `**keywords` out as those of the function that it hands them to."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = {name: each for name, each in signature.parameters.items() if each.kind != each.VAR_KEYWORD}
        parameters = {**inspect.signature(inner).parameters, **own}
        function.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
        return function

    return decorate
