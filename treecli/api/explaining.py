"""Per-row contributions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from treecli.api.keywords import split_keywords
from treecli.api.runs import ModelSource, ReadingOptions, open_run
from treecli.data.schema import Schema
from treecli.inspection.shap.contributions import SAMPLES, Explanation
from treecli.inspection.shap.contributions import contributions as split_scores
from treecli.io.load import Batch, Source, load_batches
from treecli.runtime.arrays import Ints
from treecli.runtime.errors import UserError, counted
from treecli.runtime.parallel import thread_count, use_threads

FIRST_ROWS = 256
ROWS_PER_THREAD = 2048
VALUES_AT_A_TIME = 1 << 21
MOST_SAMPLES = 100_000


def _pieces(batches: Iterator[Batch], schema: Schema, row: int | None) -> Iterator[tuple[Ints, Batch]]:
    """Stretches of rows small enough to explain at once, with their positions; or only the wanted row."""
    width = len(schema.columns) * max(schema.class_count, 1)
    size, seen = max(min(ROWS_PER_THREAD * thread_count(), VALUES_AT_A_TIME // width), 1), 0
    for x, offset, kept in batches:
        places = np.arange(x.shape[1])
        if row is None:  # a short first stretch lets `head` or a terminal have its lines soon
            stretches = np.split(places, places[size if seen else min(size, FIRST_ROWS) :: size])
        else:
            stretches = list(np.flatnonzero(places == row - 1 - seen)[:, None])
        for some in stretches:
            yield seen + some, Batch(x.take(some, axis=1), None if offset is None else offset[some], kept.take(some))
        seen += len(places)
    if row is not None and row > seen:
        raise UserError(f"There is no row {row:,}: the data has {counted(seen, 'row')}.")


def explain_batches(
    model: ModelSource,
    data: Source,
    *,
    keep: Sequence[str] = (),
    row: int | None = None,
    samples: int = SAMPLES,
    cutoff: float | None = None,
    interval: float | None = None,
    reading: ReadingOptions = None,
) -> Iterator[tuple[pd.DataFrame, Explanation]]:
    """`contributions`, a stretch of rows at a time, for files of any length: each table, and what it was made from."""
    if row is not None and row < 1:
        raise UserError(f"--row counts from 1, so it cannot be {row}.")
    if not 1 <= samples <= MOST_SAMPLES:
        raise UserError(f"--samples must be from 1 to {MOST_SAMPLES:,}, not {samples}.")
    run = open_run(model)
    schema, predictor = run.model.schema, run.model.predictor
    run.model.check_request(cutoff, interval)
    batches = load_batches(data, schema, run.reading(data, reading), keep, None if row is None else row - 1)
    for places, (x, offset, kept) in _pieces(batches, schema, row):
        predicted = predictor.predict(x, offset)
        found = Explanation(schema, split_scores(predictor, schema, x, offset, samples), places, x, predicted)
        after = {} if cutoff is None and interval is None else run.model.columns(x, predicted, cutoff, interval)
        yield found.table(kept, {"predicted" if name == "prediction" else name: after[name] for name in after}), found


def contributions(model: ModelSource, data: Source, *, threads: int | None = None, **options: Any) -> pd.DataFrame:
    """What `explain` prints. For each row: `base`, a column for each feature or term, and their sum `prediction`.

    `attrs["scale"]` names the scale. The options are `keep`, `row`, `samples`, `cutoff`, `interval`, and how to
    read a file.
    """
    own, reading = split_keywords(options, ("keep", "row", "samples", "cutoff", "interval"))
    with use_threads(threads):
        return pd.concat(table for table, _ in explain_batches(model, data, reading=reading, **own))
