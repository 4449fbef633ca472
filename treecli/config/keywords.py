"""Python keywords from the config schema, so that `help` and editors show every option and a wrong one is refused."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from treecli.config.schema import Config, CvConfig, DataConfig, Reading, TuneConfig
from treecli.config.settings import Setting, settings_of
from treecli.runtime.errors import UserError, suggestion

Function = TypeVar("Function", bound=Callable[..., Any])

READING = list(settings_of(Reading).values())
SEARCH = list(settings_of(TuneConfig).values())


def training_settings(*without: str) -> list[Setting]:
    """The settings that say what to fit, then those that say how to validate and to read."""
    reading = settings_of(Reading)
    roles = {name: setting for name, setting in settings_of(DataConfig).items() if name not in reading}
    every = roles | settings_of(CvConfig) | reading | settings_of(Config)
    return [setting for name, setting in every.items() if name not in ("path", *without)]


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
