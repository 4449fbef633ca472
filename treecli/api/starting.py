"""A first config for a table."""

from pathlib import Path
from typing import Any

from treecli.api.training import training_rows
from treecli.config.resolve import resolve_config, standalone_document
from treecli.io.load import Source
from treecli.output.starter import starter_config
from treecli.validation.fitting import check_scoring


def init(data: Source, target: str | None = None, **settings: Any) -> str:
    """A commented YAML config for `data`, which is read to check it. `settings` are those of `fit`.

    Its paths are absolute, so that it can be saved in any folder.
    """
    path = str(data) if isinstance(data, str | Path) else None
    config = resolve_config(None, {**settings, "path": path, "target": target})
    rows = training_rows(data, config)
    check_scoring(rows, config)
    return starter_config(resolve_config(standalone_document(config), {}), rows.schema, len(rows))
