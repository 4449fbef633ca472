"""From a training table to its schema and encoded rows."""

from dataclasses import replace

from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.encoding import note_date_orders
from treecli.data.features import EMPTY, Feature, Wishes, make_feature
from treecli.data.roles import Roles, training_roles
from treecli.data.rows import companions, usable_rows
from treecli.data.schema import Column, Schema
from treecli.data.stacking import are_whole, missing_counts, stack
from treecli.data.summary import describe
from treecli.data.table import Reader, Request, Table
from treecli.data.target import find_target
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError, listing


def _features(table: Table, roles: Roles, reader: Reader, config: Config) -> tuple[list[Feature], dict[int, str]]:
    """The features, and why each other column is not one. The table is emptied."""
    features, left_out = [], dict(roles.left_out)
    for position in roles.features:
        wishes = Wishes(position in roles.listed, position in roles.categorical, config.data.label_case)
        outcome = make_feature(table.cells.pop(position), wishes, reader.notation)
        if isinstance(outcome, Feature):
            features.append(outcome)
        elif outcome != EMPTY or position not in reader.header.unnamed:
            left_out[position] = outcome
    if not features:
        reasons = [f"{reader.header.names[position]!r} ({why})" for position, why in sorted(left_out.items())]
        advice = (
            f"Left out: {listing(reasons, 5)}. --features names the columns to use." if reasons else reader.header.hint
        )
        raise UserError(f"There is no column in {reader.header.label} to predict from. {advice}".strip())
    return features, left_out


def _encoded(features: list[Feature], rows: int) -> tuple[tuple[Column, ...], Floats]:
    x = stack([feature.cells for feature in features], rows)
    columns = [
        replace(feature.column, whole=whole and not feature.column.levels, missing=missing)
        for feature, whole, missing in zip(features, are_whole(x), missing_counts(x).tolist(), strict=True)
    ]
    return tuple(columns), x


def read_training(reader: Reader, config: Config) -> Dataset:
    notation, names = reader.notation, reader.header.names
    roles = training_roles(reader.header, config)
    special = roles.special
    as_text = roles.categorical | {special[role] for role in ("group", "fold") if role in special}
    (table,) = reader.tables(Request(roles.columns, as_text, special["target"]))
    table = usable_rows(table, special, notation)
    note_date_orders((cells for position, cells in table.cells.items() if position not in as_text), notation)
    target, y = find_target(table.cells[special["target"]], config, notation, special["target"] in roles.categorical)
    extras = companions(table, special, notation)
    features, left_out = _features(table, roles, reader, config)
    columns, x = _encoded(features, len(y))
    named = {role: names[position] for role, position in special.items()}
    schema = Schema(
        columns,
        target,
        weight=named.get("weight"),
        offset=named.get("offset"),
        left_out=tuple((names[position], why) for position, why in sorted(left_out.items())),
        missing=notation.missing,
        decimal=notation.settled_decimal,
        date_order=notation.settled_order,
    )
    data = Dataset(schema, x, y, **extras)
    describe(data, reader)
    return data
