"""The ways in: labelled rows to learn a schema from, labelled rows under a schema, and rows to score."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from treecli.config.schema import Config, Reading
from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.runtime.arrays import Floats

Source = pd.DataFrame | str | Path  # "-" is standard input


class Batch(NamedTuple):
    """Consecutive rows to score."""

    x: Floats  # [column, row]
    offset: Floats | None
    kept: pd.DataFrame  # the columns asked for, untouched; indexed like a source frame, else by position


def load_training(source: Source, config: Config) -> Dataset:
    """Find the schema and encode the rows that have a target and some weight."""
    raise NotImplementedError


def load_labelled(source: Source, schema: Schema, reading: Reading) -> Dataset:
    """Encode the rows that have a target as the training rows were."""
    raise NotImplementedError


def load_batches(
    source: Source, schema: Schema, reading: Reading, keep: Sequence[str] = ()
) -> Iterator[Batch]:
    """Every row, in order and in bounded memory; at least one batch, even if it is empty."""
    raise NotImplementedError
