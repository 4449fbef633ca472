"""Which labelled rows count, and what goes with each: its weight, offset, group, time and fold."""

from typing import Any

import numpy as np

from treecli.io.cells import Cells, Text, quoted
from treecli.io.encoding import amounts
from treecli.io.reader import LARGEST_TARGET, LARGEST_WEIGHT, RawTable
from treecli.io.target import has_label, require_within
from treecli.io.values.kinds import find_levels, read_values
from treecli.io.values.notation import Notation
from treecli.io.values.numbers import read_numbers
from treecli.runtime.arrays import Bools, Floats, Ints
from treecli.runtime.errors import UserError, counted
from treecli.runtime.naming import option
from treecli.runtime.progress import note, warn


def _only(table: RawTable, is_kept: Bools) -> RawTable:
    return table if is_kept.all() else table.take(np.flatnonzero(is_kept))


def weighty_rows(table: RawTable, special: dict[str, int], notation: Notation) -> RawTable:
    """The rows that have some weight."""
    label = table.places.label
    if not len(table.rows):
        raise UserError(f"There are no rows in {label}.")
    if "weight" in special:
        has_weight = amounts(table.cells[special["weight"]], notation).values() != 0
        if not has_weight.any():
            raise UserError(f"Every weight in {label} is 0. Check {option('weight')}.")
        if not has_weight.all():
            note(f"Left out {counted((~has_weight).sum(), 'row')} of {label} with weight 0.")
        table = _only(table, has_weight)
    return table


def usable_rows(
    table: RawTable, special: dict[str, int], notation: Notation, classes: tuple[str, ...] = ()
) -> RawTable:
    """The rows that have some weight and a target."""
    label, target = table.places.label, table.cells[special["target"]].name
    table = weighty_rows(table, special, notation)
    is_labelled = has_label(table.cells[special["target"]], notation, classes)
    if not is_labelled.any():
        raise UserError(f"No row of {label} has a value for the target {target!r}.")
    if not is_labelled.all():
        warn(f"Left out {counted((~is_labelled).sum(), 'row')} of {label} with no value for {target!r}.")
    return _only(table, is_labelled)


def _complete(cells: Cells, values: Floats, role: str) -> Floats:
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).argmin())
        problem = "missing" if np.isnan(values[row]) else "infinite"
        raise cells.error(row, f"the {role} is {problem}. Every row needs one: mend it, or remove the row.")
    return values


def offsets(cells: Cells, notation: Notation) -> Floats:
    return require_within(
        cells, _complete(cells, amounts(cells, notation).values(), "offset"), LARGEST_TARGET, "offset"
    )


def _weights(cells: Cells, notation: Notation) -> Floats:
    weights = _complete(cells, amounts(cells, notation).values(), "weight")
    if (weights < 0).any():
        row = int((weights < 0).argmax())
        raise cells.error(row, f"the weight {weights[row]:.15g} is negative. Weights are 0 or more.")
    return require_within(cells, weights, LARGEST_WEIGHT, "weight")


def _times(cells: Cells, notation: Notation) -> Floats:
    if isinstance(cells, Text):
        attempt = read_values(cells, notation, "") or read_numbers(cells, notation)
        if not attempt.resembles.any() and attempt.unread.any():
            row, word = cells.first(attempt.unread)
            raise cells.error(row, f"{option('time')} needs dates, times or numbers, not {quoted(word)}.")
        cells = attempt.numbers()
    return _complete(cells, cells.values(), "time")


def _members(cells: Cells, role: str) -> Ints:
    text = cells.as_text()
    return _complete(cells, find_levels(text, []).codes[text.codes], role).astype(np.int64)


def companions(table: RawTable, special: dict[str, int], notation: Notation) -> dict[str, Any]:
    """The fields of a Dataset other than its schema, features and target."""
    cells = {role: table.cells[position] for role, position in special.items()}
    found: dict[str, Any] = {"row": table.rows}
    found["weight"] = _weights(cells["weight"], notation) if "weight" in cells else np.ones(len(table.rows))
    if "offset" in cells:
        found["offset"] = offsets(cells["offset"], notation)
    if "time" in cells:
        found["time"] = _times(cells["time"], notation)
    return found | {role: _members(cells[role], role) for role in ("group", "fold") if role in cells}
