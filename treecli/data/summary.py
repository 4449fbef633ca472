"""A few lines on how a training table was read."""

from collections import Counter

from treecli.data.cells import quoted
from treecli.data.dataset import Dataset
from treecli.data.features import EMPTY, IDENTIFIER
from treecli.data.schema import Column, Kind, Target
from treecli.data.table import Reader
from treecli.runtime.errors import counted, listing
from treecli.runtime.progress import note, warn

PLURALS: dict[Kind, str] = {"number": "numbers", "category": "categories", "date": "dates", "time": "times"}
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
        warn(f"Left out as identifiers: {listing(names, 10)}. --features or --categorical brings one back.")
    if names := [repr(name) for name, why in schema.left_out if why == EMPTY]:
        warn(f"Left out for having no values: {listing(names, 10)}.")
