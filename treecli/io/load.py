"""The ways in: labelled rows to learn a schema from, labelled rows under a schema, and rows to score."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from treecli.config.schema import Config, Reading
from treecli.data.copies import with_copies_grouped
from treecli.data.dataset import Dataset
from treecli.data.expressions import parse_derivation
from treecli.data.schema import Schema
from treecli.data.texts import Texts
from treecli.io.csv.reader import TextReader
from treecli.io.derive import ScoringReader, TrainingReader, name_in_source, source_names
from treecli.io.encoding import Encoder
from treecli.io.frames import FrameReader, ParquetReader, RowReader
from treecli.io.reader import Header, Reader, ReadRequest
from treecli.io.roles import Roles, kept_columns, scoring_roles
from treecli.io.rows import companions, offsets, usable_rows, weighty_rows
from treecli.io.sources import open_source
from treecli.io.target import encode_target
from treecli.io.training import read_training
from treecli.io.values.notation import Notation
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.progress import warn

Source: TypeAlias = pd.DataFrame | str | Path  # "-" is standard input


class OneRow(NamedTuple):
    """A source only for `predict_one`: elsewhere a dict is more likely to be meant as columns."""

    cells: Mapping[Any, Any]


class Batch(NamedTuple):
    """Consecutive rows to score."""

    x: Floats  # [column, row]
    offset: Floats | None
    kept: pd.DataFrame  # the columns asked for, untouched; indexed like a source frame, else by position
    texts: Texts | None = None


def notation_of(reading: Reading, schema: Schema | None) -> Notation:
    tokens = (*(schema.missing if schema else ()), *(token.strip() for token in reading.missing))
    notation = Notation(tuple(dict.fromkeys(tokens)), reading.decimal, reading.date_order)
    if schema:
        notation.trained_decimal, notation.trained_order = schema.decimal, schema.date_order
    return notation


@contextmanager
def _open(
    source: Source | OneRow, reading: Reading, expected: Sequence[str], schema: Schema | None = None
) -> Iterator[Reader]:
    notation = notation_of(reading, schema)
    if isinstance(source, pd.DataFrame):
        yield FrameReader(source, reading, notation)
        return
    if isinstance(source, OneRow):
        yield RowReader(source.cells, reading, notation)
        return
    if not isinstance(source, str | Path):
        raise UserError(f"The data must be a pandas DataFrame or a file's path, not {type(source).__name__}.")
    with open_source(source) as opened:
        if opened.is_parquet:
            yield ParquetReader(opened, reading, notation)
        else:
            yield TextReader(opened, reading, notation, expected)


@contextmanager
def _open_to_score(
    source: Source | OneRow, reading: Reading, schema: Schema, has_target: bool = False
) -> Iterator[Reader]:
    with _open(source, reading, source_names(schema), schema) as reader:
        required = [*schema.names, schema.offset, schema.target.name if has_target else None]
        yield ScoringReader(reader, schema, list(filter(None, required))) if schema.derived else reader


def _scoring_request(roles: Roles, schema: Schema) -> ReadRequest:
    labels = {
        at for at, column in zip(roles.features, schema.columns, strict=True) if column.levels or column.has_words
    }
    if schema.class_count and "target" in roles.special:
        labels.add(roles.special["target"])
    labels.update(roles.special[role] for role in ("group", "fold") if role in roles.special)
    return ReadRequest(roles.columns, frozenset(labels))


def load_training(source: Source, config: Config) -> Dataset:
    """Find the schema and encode the rows that have a target and some weight."""
    derivations = list(map(parse_derivation, config.data.derive))
    with _open(source, config.data, [name_in_source(config.data.target or "", derivations)]) as reader:
        if not derivations:
            return read_training(reader, config)
        deriving = TrainingReader(reader, derivations, config)
        return deriving.with_sources(read_training(deriving, config))


def load_labelled(
    source: Source, schema: Schema, reading: Reading, splitting: Mapping[str, str | None] | None = None
) -> Dataset:
    """Encode the rows that have a target as the training rows were.

    `splitting` names the group, time and fold columns, which are read if they are there. With it the rows are
    ready to be split as the training rows were, copies included.
    """
    if splitting and schema.groups_recur:
        splitting = {**splitting, "group": None}
    wanted = {"target": schema.target.name, "weight": schema.weight, "offset": schema.offset, **(splitting or {})}
    rows = _load_rows(source, schema, reading, wanted)
    if splitting is None or schema.doubles is None:
        return rows
    # Copies must not stand in for a column that is absent.
    is_complete = all(getattr(rows, role) is not None for role, name in splitting.items() if name)
    return with_copies_grouped(rows) if is_complete else rows


def load_unlabelled(source: Source, schema: Schema, reading: Reading) -> Dataset:
    """Encode the rows that have some weight, to average over. They need no target, and `y` is NaN."""
    return _load_rows(source, schema, reading, {"weight": schema.weight, "offset": schema.offset})


def _load_rows(source: Source, schema: Schema, reading: Reading, wanted: Mapping[str, str | None]) -> Dataset:
    with _open_to_score(source, reading, schema, "target" in wanted) as reader:
        roles = scoring_roles(reader.header, schema, {role: name for role, name in wanted.items() if name})
        (table,) = reader.tables(_scoring_request(roles, schema))
    if schema.weight and "weight" not in roles.special:
        warn(f"There is no column {schema.weight!r} in {reader.header.label}, so its rows count equally.")
    if "target" in wanted:
        table = usable_rows(table, roles.special, reader.notation, schema.target.classes)
        y = encode_target(table.cells[roles.special["target"]], schema.target, reader.notation)
    else:
        table = weighty_rows(table, roles.special, reader.notation)
        y = np.full(len(table.rows), np.nan)
    encoder = Encoder(schema, reader.notation)
    extras = companions(table, roles.special, reader.notation)
    x = encoder.encode([table.cells[position] for position in roles.features], len(y))
    encoder.report()
    rows = Dataset(schema, x, y, texts=encoder.texts, **extras)
    return reader.with_sources(rows) if isinstance(reader, ScoringReader) else rows


def roles_to_predict(header: Header, schema: Schema) -> Roles:
    return scoring_roles(header, schema, {"offset": schema.offset} if schema.offset else {})


def load_batches(
    source: Source | OneRow, schema: Schema, reading: Reading, keep: Sequence[str] = (), warn_of: int | None = None
) -> Iterator[Batch]:
    """Every row, in order and in bounded memory; at least one batch, even if it is empty.

    `warn_of` is the position of the only row whose blanks and unseen levels are worth a warning.
    """
    with _open_to_score(source, reading, schema) as reader:
        roles = roles_to_predict(reader.header, schema)
        request = _scoring_request(roles, schema)._replace(keep=kept_columns(reader.header, keep), streaming=True)
        encoder = Encoder(schema, reader.notation, warn_of)
        for table in reader.tables(request):
            offset = offsets(table.cells[roles.special["offset"]], reader.notation) if schema.offset else None
            x = encoder.encode([table.cells[position] for position in roles.features], len(table.rows))
            yield Batch(x, offset, table.kept, encoder.texts)
        encoder.report()
