"""Rows at a table's edges that are not data: units below the header, totals at the foot."""

import re
from collections.abc import Sequence

import numpy as np

from treecli.io.cells import Cells, Numbers, Text, quoted
from treecli.io.csv.layout import VALUE, Layout
from treecli.io.reader import Header, RawTable
from treecli.io.values.notation import MISSING_WORDS, Notation
from treecli.io.values.numbers import read_number, read_numbers
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option

SUMMARY = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|suma|somme|gesamt|average|avg|mean|all|合计|合計|итого)\W*",
    re.IGNORECASE,
)
LEAST_ADDENDS = 3


def refuse_units_row(layout: Layout, header: Header, columns: Sequence[int], notation: Notation) -> None:
    """A first row without a single number, which has words where the rows below have numbers."""
    if len(layout.sample) < 3 or header.is_headless:
        return
    first, below = layout.sample[0], layout.sample[1:20]
    if any(VALUE.fullmatch(cell) for cell in first.cells):
        return

    def is_filled(cell: str) -> bool:
        return cell.casefold() not in MISSING_WORDS and cell not in notation.missing

    units = []
    for column in columns:
        if column < len(first.cells) and is_filled(first.cells[column]):
            cells = [cell for record in below for cell in record.cells[column : column + 1] if is_filled(cell)]
            if cells and all(map(VALUE.fullmatch, cells)):
                units.append(column)
    if len(units) > 1:  # one word alone is left to the check of its column
        raise UserError(
            f"{header.label}, line {first.line} looks like a row of units, with {quoted(first.cells[units[0]])} "
            f"under {header.names[units[0]]!r}. Give {option('units_row', True)} to skip it."
        )


def _ends_in_sum(cells: Cells, notation: Notation) -> bool | None:
    """Whether the last number is the sum of those above; None if there is nothing to tell by."""
    if isinstance(cells, Text):
        if np.isnan(read_number(cells.distinct[cells.codes[-1]].as_py())[:2]).all():
            return None
        cells = Numbers(cells.name, cells.places, [read_numbers(cells, notation).values[cells.codes]])
    values = cells.values()
    above, last = values[:-1][np.isfinite(values[:-1])], values[-1]
    if not np.isfinite(last) or np.count_nonzero(above) < LEAST_ADDENDS:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(abs(above.sum() - last) <= 1e-4 * abs(last) and abs(last) > 1.5 * np.abs(above).max())


def _is_lone_label(table: RawTable, position: int) -> bool:
    cells = table.cells.get(position)
    return not isinstance(cells, Text) or cells.counts[cells.codes[-1]] == 1


def refuse_totals_row(table: RawTable, last_row: list[str], notation: Notation) -> None:
    """A last row that is labelled as a summary and has gaps or sums, or whose numbers are all sums."""
    if len(table.rows) < 2:
        return
    filled = [(position, cell) for position, cell in enumerate(last_row) if cell]
    is_labelled = any(SUMMARY.fullmatch(cell) and _is_lone_label(table, at) for at, cell in filled[:2])
    sums = 0
    for cells in sorted(table.cells.values(), key=lambda cells: isinstance(cells, Text)):  # the cheap ones first
        is_sum = _ends_in_sum(cells, notation)
        if is_sum is False and not is_labelled:
            return
        sums += bool(is_sum)
    has_gaps = len(filled) < len(last_row)
    if (is_labelled and (sums or has_gaps)) or sums > 1 or (sums and has_gaps):
        raise UserError(
            f"{table.places.of(-1)} looks like a row of totals. "
            f"Give {option('skip_footer', 1)} to leave it out, or {option('skip_footer', 0)} if it is data."
        )
