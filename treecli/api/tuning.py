"""Searching for parameters."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from treecli.api.training import training_rows, validation_rows
from treecli.config.resolve import ConfigSource, resolve_config
from treecli.config.space import fixing
from treecli.runtime.cluster import use_cluster
from treecli.runtime.parallel import use_threads
from treecli.tuning.records import Progress
from treecli.tuning.result import Tuning
from treecli.tuning.search import Search, Sitting


def tune(
    data: pd.DataFrame | str | Path | None = None,
    target: str | None = None,
    *,
    config: ConfigSource | None = None,
    valid: pd.DataFrame | str | Path | None = None,
    resume: Progress | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    **settings: Any,
) -> Tuning:
    """Search for a family's best parameters, and fit the winner to all the training rows.

    `settings` are those of `fit`, and `method`, `trials`, `time_limit` and `space`. A parameter that is set is not
    searched. `on_progress` is called as trials finish, with what `resume` takes to go on from there.
    """
    sitting = Sitting(time.time(), resume, on_progress)
    resolved = fixing(resolve_config(config, {"target": target, **settings}), settings)
    with use_threads(threads), use_cluster(cluster):
        train = training_rows(data, resolved)
        return Search(train, resolved, validation_rows(valid, train, resolved), sitting).run()
