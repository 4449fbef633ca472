"""The keywords that several functions of the API take alike."""

from collections.abc import Collection, Sequence
from typing import Any

from treecli.api.runs import ModelSource, Run, open_run
from treecli.config.schema import Reading
from treecli.config.settings import settings_of
from treecli.io.load import Source
from treecli.runtime.errors import UserError, suggestion

Versus = ModelSource | Sequence[ModelSource]


def split_keywords(given: dict[str, Any], own: Collection[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A function's `own` keywords, and those that say how to read a file. Any other is refused."""
    known = [*own, *settings_of(Reading)]
    for key in given.keys() - known:
        raise UserError(f"There is no option {key!r} here. {suggestion(key, known)}")
    return {key: given[key] for key in given if key in own}, {key: given[key] for key in given if key not in own}


def open_rivals(model: ModelSource, versus: Versus, data: Source | None) -> dict[str, Run]:
    """The model and those to put beside it, by name. If two have one name, all are numbered."""
    runs = [open_run(each) for each in (model, *([versus] if isinstance(versus, ModelSource) else versus))]
    if len(runs) > 1 and isinstance(data, str) and data == "-":
        raise UserError("Each model reads DATA, so with --versus it must be a file, not standard input.")
    by_name = {run.name: run for run in runs}
    return by_name if len(by_name) == len(runs) else {f"{run.name}_{at}": run for at, run in enumerate(runs, 1)}
