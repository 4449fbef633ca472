"""`init`."""

from typing import Any

from treecli.api.training import as_settings, training_rows
from treecli.config.keywords import SEARCH, training_settings, with_keywords
from treecli.config.resolve import resolve_config, standalone_document
from treecli.io.load import Source
from treecli.output.starter import starter_config
from treecli.validation.fitting import check_scoring


@with_keywords([*training_settings(), *SEARCH], and_parameters=True)
def init(data: Source, target: str | None = None, *, model: str | None = None, **settings: Any) -> str:
    """A commented YAML config for `data`, which is read to check it. Keywords are those of `fit` and `tune`.

    Its paths are absolute, so that it can be saved in any folder.
    """
    config = resolve_config(None, as_settings(data, target, None, settings | {"model": model}))
    rows = training_rows(data, config)
    check_scoring(rows, config)
    return starter_config(resolve_config(standalone_document(config), {}), rows.schema, len(rows))
