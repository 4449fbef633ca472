"""`predict`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from treecli.api.run import ModelSource, open_run
from treecli.config.keywords import READING, with_keywords
from treecli.io.load import Source


@with_keywords(READING)
def predict(
    model: ModelSource,
    data: Source,
    *,
    keep: Sequence[str] = (),
    cutoff: float | None = None,
    interval: float | None = None,
    threads: int | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """`Model.predict`, for a model, a run folder or a model file."""
    return open_run(model).model.predict(data, keep=keep, cutoff=cutoff, interval=interval, threads=threads, **reading)
