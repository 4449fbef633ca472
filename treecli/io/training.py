"""From a training table to its schema and encoded rows."""

from collections import Counter
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import pyarrow as pa

from treecli.config.schema import Config
from treecli.data.copies import with_copies_grouped
from treecli.data.dataset import Dataset
from treecli.data.hashing import need_double
from treecli.data.schema import Column, Kind, Schema, Target
from treecli.data.texts import Texts, text_cells
from treecli.io.cells import Cells, Numbers, Text, quoted
from treecli.io.chronology import groups_recur, is_series, latest_moment, offer_time, ordering_column
from treecli.io.encoding import are_whole, missing_counts, note_date_orders, stack
from treecli.io.reader import RawTable, Reader, ReadRequest
from treecli.io.roles import Roles, training_roles
from treecli.io.row_numbers import find_row_numbers
from treecli.io.rows import companions, usable_rows
from treecli.io.target import find_target
from treecli.io.values.kinds import case_twins, find_levels, is_word, read_values
from treecli.io.values.notation import NOT_AVAILABLE, Notation
from treecli.io.values.wording import find_wording
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError, counted, listing
from treecli.runtime.naming import option
from treecli.runtime.progress import note, warn

EMPTY = "it has no values"
IDENTIFIER = "it looks like an identifier"


class Feature(NamedTuple):
    column: Column
    cells: Numbers  # encoded
    text_run: tuple[Floats, pa.Array] | None = None  # of free text: its distinct cells, and their strings


class ColumnOptions(NamedTuple):
    """What the user has said of a column."""

    is_listed: bool  # as a feature, a category or text, so it is never left out
    is_category: bool
    is_text: bool
    label_case: str | None


def _category(text: Text, label_case: str | None) -> Feature:
    twins = [] if label_case == "keep" else case_twins(text)
    if label_case is None and (twins := [labels for labels in twins if is_word(labels[0])]):
        others = f", and {len(twins) - 1:,} more like it" if len(twins) > 1 else ""
        warn(
            f"In {text.name!r}, {quoted(twins[0][1])} is read as {quoted(twins[0][0])}{others}. "
            f"{option('label_case', 'keep')} tells them apart."
        )
    levels = find_levels(text, twins)
    column = Column(text.name, "category" if levels.names else "number", levels.names)
    return Feature(column, Numbers(text.name, text.places, [levels.codes[text.codes]]))


def _of_strings(text: Text, options: ColumnOptions) -> Feature | str:
    wording = find_wording(text, options.is_text)
    if wording == "identifiers" and not options.is_listed:
        return IDENTIFIER
    if wording == "text":
        column, cells = (
            Column(text.name, "text", has_words=True, is_named_text=options.is_text),
            text_cells(text.distinct),
        )
        return Feature(column, Numbers(text.name, text.places, [cells[text.codes]]), (cells, text.distinct))
    feature = _category(text, options.label_case)
    if wording == "worded labels" and feature.column.levels:
        return feature._replace(column=replace(feature.column, has_words=True, is_named_text=options.is_text))
    return EMPTY if not options.is_listed and feature.cells.is_empty() else feature


def make_feature(cells: Cells, options: ColumnOptions, notation: Notation) -> Feature | str:
    """The column as a feature, or the reason why it is left out."""
    if options.is_category:
        return _category(cells.as_text(), options.label_case)
    if options.is_text:
        return _of_strings(cells.as_text(), options)
    unit = ""
    if isinstance(cells, Text) and not cells.is_category:
        way_out = f", or {option('categorical', quoted=quoted(cells.name))} if the column holds labels"
        if attempt := read_values(cells, notation, way_out):
            cells, unit = attempt.numbers(), attempt.unit
    if isinstance(cells, Text):
        if not options.is_listed and all(word.casefold() in NOT_AVAILABLE for word in cells.sample(10) if word):
            return EMPTY
        return _of_strings(cells, options)
    if not options.is_listed and cells.is_empty():
        return EMPTY
    return Feature(Column(cells.name, cells.kind, unit=unit), cells)


PLURALS: dict[Kind, str] = {
    "number": "numbers",
    "category": "categories",
    "date": "dates",
    "time": "times",
    "text": "texts",
}
ORDER_NAMES = {"dmy": "the day first", "mdy": "the month first", "ymd": "the year first"}


def _task(target: Target) -> str:
    if not target.classes:
        return "regression on the log scale" if target.transform else "regression"
    task = f"{len(target.classes):,} classes ({listing(map(quoted, target.classes), 5)})"
    return f"{task}, with {quoted(target.classes[1])} as positive" if len(target.classes) == 2 else task


def _kinds(columns: tuple[Column, ...]) -> str:
    kinds = Counter(column.kind for column in columns)
    counts = ", ".join(counted(kinds[kind], kind, plural) for kind, plural in PLURALS.items() if kinds[kind])
    if units := [f"{column.name!r} in {column.unit}" for column in columns if column.unit]:
        counts += f"; {listing(units, 5)}"
    gappy = sum(column.missing > 0 for column in columns)
    return f"{counts}; {gappy:,} with missing values" if gappy else counts


def describe(data: Dataset, reader: Reader) -> None:
    schema, target = data.schema, data.schema.target
    remarks = reader.remarks()
    if schema.decimal == ",":
        remarks.append("decimal commas")
    if schema.date_order:
        remarks.append(f"dates with {ORDER_NAMES[schema.date_order]}")
    how = f": {', '.join(remarks)}" if remarks else ""
    note(f"Read {counted(len(data), 'row')} from {reader.header.label}{how}.")
    note(f"Target {target.name!r}: {_task(target)}. Features: {_kinds(schema.columns)}.")
    if not target.classes and data.y.min() == data.y.max():
        warn(f"The target {target.name!r} has only one value, so there is nothing to learn.")
    if names := [repr(name) for name, why in schema.left_out if why == IDENTIFIER]:
        warn(
            f"Left out as identifiers: {listing(names, 10)}. "
            f"{option('features')}, {option('categorical')} or {option('text')} brings one back."
        )
    if names := [repr(name) for name, why in schema.left_out if why == EMPTY]:
        warn(f"Left out for having no values: {listing(names, 10)}.")
    asked: dict[str, list[str]] = {}
    for name, why in schema.left_out:
        if why not in (IDENTIFIER, EMPTY):
            asked.setdefault(why, []).append(repr(name))
    if reasons := [f"{listing(names, 10)} ({why})" for why, names in asked.items()]:
        note(f"Left out of the features: {'; '.join(reasons)}.")


def _features(
    table: RawTable, roles: Roles, reader: Reader, config: Config, y: Floats
) -> tuple[list[Feature], dict[int, str]]:
    """The features, and why each other column is not one. The table is emptied."""
    features: dict[int, Feature] = {}
    left_out = dict(roles.left_out)
    for position in roles.features:
        options = ColumnOptions(
            position in roles.listed, position in roles.categorical, position in roles.text, config.data.label_case
        )
        outcome = make_feature(table.cells.pop(position), options, reader.notation)
        if isinstance(outcome, Feature):
            features[position] = outcome
        elif outcome != EMPTY or position not in reader.header.unnamed:
            left_out[position] = outcome
    if not features:
        reasons = [f"{reader.header.names[position]!r} ({why})" for position, why in sorted(left_out.items())]
        advice = (
            f"Left out: {listing(reasons, 5)}. {option('features')} names the columns to use."
            if reasons
            else reader.header.hint
        )
        raise UserError(f"There is no column in {reader.header.label} to predict from. {advice}".strip())
    wanted = roles.listed | {roles.special["time"]} if "time" in roles.special else roles.listed
    left_out |= dict.fromkeys(find_row_numbers({at: each[:2] for at, each in features.items()}, wanted, y), IDENTIFIER)
    return [feature for position, feature in features.items() if position not in left_out], left_out


def _encoded(features: list[Feature], rows: int, time: str | None) -> tuple[tuple[Column, ...], Floats]:
    x = stack([feature.cells for feature in features], rows)
    columns = [feature.column for feature in features]
    columns = [
        replace(column, whole=whole and column.kind not in ("category", "text"), missing=missing)
        for column, whole, missing in zip(columns, are_whole(x), missing_counts(columns, x).tolist(), strict=True)
    ]
    dated = [
        replace(column, latest=latest_moment(column, values, column.name == time))
        for column, values in zip(columns, x, strict=True)
    ]
    return tuple(dated), x


def read_training(reader: Reader, config: Config) -> Dataset:
    notation, names = reader.notation, reader.header.names
    roles = training_roles(reader.header, config)
    special = roles.special
    as_text = roles.categorical | roles.text | {special[role] for role in ("group", "fold") if role in special}
    (table,) = reader.tables(ReadRequest(roles.columns, as_text, special["target"]))
    table = usable_rows(table, special, notation)
    note_date_orders((cells for position, cells in table.cells.items() if position not in as_text), notation)
    target, y = find_target(table.cells[special["target"]], config, notation, special["target"] in roles.categorical)
    extras = companions(table, special, notation)
    recur = "group" in extras and "time" in extras and groups_recur(extras["group"], extras["time"])
    if recur:
        del extras["group"]
        roles = training_roles(reader.header, config, group_is_feature=True)
    named = {role: names[position] for role, position in special.items()}
    features, left_out = _features(table, roles, reader, config, y)
    columns, x = _encoded(features, len(y), named.get("time"))
    ordering = None if "time" in special or "fold" in special else ordering_column(columns, x)
    if "time" in special:
        timeline = None if special["time"] in roles.listed else named["time"]
    else:
        timeline = (
            columns[ordering].name if ordering is not None and is_series(columns[ordering], x[ordering]) else None
        )
    are_double = need_double([*x, target.untransform(y)])
    schema = Schema(
        columns,
        target,
        weight=named.get("weight"),
        offset=named.get("offset"),
        left_out=tuple((names[position], why) for position, why in sorted(left_out.items())),
        missing=notation.missing,
        decimal=notation.settled_decimal,
        date_order=notation.settled_order,
        doubles=tuple(compress([*(column.name for column in columns), target.name], are_double)),
        groups_recur=recur,
        timeline=timeline,
    )
    data = Dataset(schema, x, y, texts=Texts.of([each.text_run for each in features if each.text_run]), **extras)
    describe(data, reader)
    if recur:
        role = f", and {named['group']!r} is a feature" if named["group"] in schema.names else ""
        note(
            f"The groups of {named['group']!r} recur through time, so {named['time']!r} alone decides the splits{role}."
        )
    if ordering is not None:
        offer_time(columns[ordering].name)
    return with_copies_grouped(data)
