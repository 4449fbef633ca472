"""Sorting the rows that a model is studied on into those it was fitted to and those it has not seen."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from treecli.api.runs import ReadingOptions, Run
from treecli.data.dataset import Dataset
from treecli.data.sketch import exact_sketch
from treecli.io.load import Source, load_labelled
from treecli.runtime.errors import UserError, counted
from treecli.runtime.progress import muted, note, warn

FEWEST_NEW_ROWS = 30  # among training rows; with fewer, refitting on folds tells more


class Rows(NamedTuple):
    """At least one of these is there."""

    seen: Dataset | None  # the model may have been fitted to any of them
    unseen: Dataset | None


def training_file(run: Run) -> Dataset | None:
    """The training file's rows, if they are still to be had."""
    with suppress(UserError, OSError):
        return run.training_rows
    return None


def _validation_file(run: Run) -> Dataset | None:
    if run.saved_config and (path := run.saved_config.data.valid) not in (None, "-"):
        with suppress(UserError, OSError), muted():
            return load_labelled(path, run.model.schema, run.model.config.data)
    return None


def _among_others(run: Run, rows: Dataset) -> Rows:
    training = training_file(run)
    sketch = run.model.sketch if training is None else exact_sketch(run.split(training)[0])
    if sketch is None:
        return Rows(rows, None)
    is_found, is_new = sketch.overlap(rows)
    if not is_found:
        return Rows(None, rows)
    if is_new is None or np.count_nonzero(is_new) < FEWEST_NEW_ROWS:
        return Rows(rows, None)
    warn(f"Left out {counted(int((~is_new).sum()), 'row')} that the model was fitted to.")
    return Rows(None, rows.take(np.flatnonzero(is_new)))


def training_parts(run: Run, rows: Dataset) -> Rows:
    """The training table, from its own file if possible: holdouts and bags are drawn by the rows' order."""
    return Rows(*run.split(training_file(run) or rows))


def with_validation_file(run: Run, parts: Rows) -> Rows:
    """The rows of --valid stand in for a holdout, short of any that are training rows too."""
    valid = _validation_file(run) if parts.unseen is None else None
    return parts if valid is None else Rows(parts.seen, _among_others(run, valid).unseen)


def sort_rows(run: Run, data: Source | None, reading: ReadingOptions) -> Rows:
    rows = run.rows(data, reading)
    parts = training_parts(run, rows) if run.is_training(rows) else _among_others(run, rows)
    if data is not None and parts.unseen is None:
        note("DATA holds training rows, so each is judged only by trees or refits that did not see it.")
    return with_validation_file(run, parts) if data is None else parts
