"""The ways in: labelled rows to learn a schema from, labelled rows under a schema, and rows to score."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from treecli.config.schema import Config, Reading
from treecli.data.dataset import Dataset
from treecli.data.names import find_name, natural_order
from treecli.data.schema import Column, Schema, Target
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError

Source = pd.DataFrame | str | Path  # "-" is standard input


class Batch(NamedTuple):
    """Consecutive rows to score."""

    x: Floats  # [column, row]
    offset: Floats | None
    kept: pd.DataFrame  # the columns asked for, untouched; indexed like a source frame, else by position


def _frame(source: Source) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source.rename(columns=str)
    try:
        return pd.read_csv(sys.stdin.buffer if source == "-" else source, float_precision="round_trip")
    except OSError as error:
        raise UserError(f"Cannot read {source}: {error.strerror}.") from None


def _cells(frame: pd.DataFrame, name: str) -> pd.Series:
    return frame.iloc[:, find_name(name, list(frame.columns))]


def _levels(cells: pd.Series) -> tuple[str, ...]:
    return tuple(natural_order({str(cell).removesuffix(".0") for cell in cells.dropna().unique()}))


def _encode(cells: pd.Series, levels: tuple[str, ...] = ()) -> Floats:
    if levels:
        cells = cells.astype(str).str.removesuffix(".0").map({name: at for at, name in enumerate(levels)})
    return np.array(cells, dtype=np.float64)


def _features(frame: pd.DataFrame, schema: Schema) -> Floats:
    return np.array([_encode(_cells(frame, column.name), column.levels) for column in schema.columns])


def _labelled(frame: pd.DataFrame, schema: Schema) -> Dataset:
    y = _encode(_cells(frame, schema.target.name), schema.target.classes)
    weight = _encode(_cells(frame, schema.weight)) if schema.weight else np.ones(len(y))
    offset = _encode(_cells(frame, schema.offset)) if schema.offset else None
    y = np.log(y) if schema.target.transform else y
    return Dataset(schema, _features(frame, schema), y, weight, np.arange(len(y)), offset)


def _usable(data: Dataset) -> Dataset:
    return data.take(np.flatnonzero(~np.isnan(data.y) & (data.weight > 0)))


def load_training(source: Source, config: Config) -> Dataset:
    """Find the schema and encode the rows that have a target and some weight."""
    frame, data = _frame(source), config.data
    if data.target is None:
        raise UserError("Name the column to predict with --target.")
    labels = _cells(frame, data.target)
    task = data.task or config.model.implied_task()
    classifies = task == "classification" if task else labels.dtype.kind not in "if" or labels.nunique() == 2
    target = Target(str(labels.name), "regression", transform=data.transform)
    if classifies:
        target = Target(target.name, "classification", _levels(labels))
    roles = {"group": data.group, "time": data.time, "fold": config.cv.fold_column}
    unused = {target.name, data.weight, data.offset, *roles.values(), *data.drop}
    columns = []
    for name in data.features or [name for name in frame.columns if name not in unused]:
        cells = _cells(frame, name)
        if cells.dtype.kind in "if" and name not in data.categorical:
            columns.append(
                Column(name, "number", (), bool((cells.dropna() % 1 == 0).all()), int(cells.isna().sum()))
            )
        else:
            columns.append(Column(name, "category", _levels(cells), False, int(cells.isna().sum())))
    codes = {role: pd.factorize(_cells(frame, name), sort=True)[0] for role, name in roles.items() if name}
    if "time" in codes:
        codes["time"] = codes["time"].astype(np.float64)
    return _usable(
        replace(_labelled(frame, Schema(tuple(columns), target, data.weight, data.offset)), **codes)
    )


def load_labelled(source: Source, schema: Schema, reading: Reading) -> Dataset:
    """Encode the rows that have a target as the training rows were."""
    return _usable(_labelled(_frame(source), schema))


def load_batches(
    source: Source, schema: Schema, reading: Reading, keep: Sequence[str] = ()
) -> Iterator[Batch]:
    """Every row, in order and in bounded memory; at least one batch, even if it is empty."""
    frame = _frame(source)
    offset = _encode(_cells(frame, schema.offset)) if schema.offset else None
    yield Batch(_features(frame, schema), offset, frame[[_cells(frame, name).name for name in keep]])
