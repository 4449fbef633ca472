"""Finding, from a text file's first lines, its separator, its header and where its rows begin."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from treecli.config.schema import Reading
from treecli.data.names import NameIndex, tidy
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option

MAX_LINE_BYTES = 16 << 20
SAMPLE_ROWS = 200
SAMPLE_CELLS = 10_000  # of a wide table, fewer rows are looked at
MAX_TITLE_ROWS = 100
SEPARATORS = "\t;,|"  # ties go to the first: a semicolon file may have as many decimal commas
NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
NO_SEPARATOR = "\x1f"
VALUE = re.compile(r"[+-]?[.,]?\d[\d.,/: -]*([eE][+-]?\d+)?")  # a number, date or time
GAPS = frozenset(["", "NA", "NaN", "nan", "?"])


class Dialect(NamedTuple):
    sep: str
    spaced: bool = False  # spaces may stand between a separator and an opening quote

    def reader(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        if csv.field_size_limit() < MAX_LINE_BYTES:
            csv.field_size_limit(4 * MAX_LINE_BYTES)
        if self.sep == " ":
            lines = (line.strip(" \r\n") + "\n" for line in lines)
        return csv.reader(lines, delimiter=self.sep, skipinitialspace=self.spaced, strict=strict)


class Record(NamedTuple):
    line: int  # where it starts, counted from 1
    end: int  # its last line
    cells: list[str]  # trimmed

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]  # blank where the header is
    header_line: int | None
    skipped_lines: int  # all that precede the first row
    sample: list[Record]  # the first rows


def split_lines(text: str) -> io.StringIO:
    """Lines with their ends, which are LF, CRLF or CR and nothing more exotic."""
    return io.StringIO(text, newline="")


def records(lines: Iterable[str], dialect: Dialect, first_line: int) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's first line, last line and untrimmed cells."""
    reader, line = dialect.reader(lines), first_line
    for cells in reader:
        end = first_line + reader.line_num - 1  # type: ignore[attr-defined]
        yield line, end, cells
        line = end + 1


def _sample(lines: list[str], dialect: Dialect, first_line: int) -> list[Record]:
    sample, size = [], 0
    for line, end, cells in records(lines, dialect, first_line):
        if any(trimmed := list(map(str.strip, cells))):
            sample.append(Record(line, end, trimmed))
            size += len(cells)
        if len(sample) >= SAMPLE_ROWS or (size > SAMPLE_CELLS and len(sample) >= 20):
            break
    return sample


def _table_part(sample: list[Record]) -> list[Record]:
    return [record for record in sample if not record.cells[0].startswith(("#", "```"))] or sample


def _usual_width(sample: list[Record]) -> int:
    """The commonest count of cells; a wide line counts for more than the short lines of a title."""
    counts = Counter(len(record.cells) for record in _table_part(sample))
    return max(counts, key=lambda width: (counts[width] * (1 if width > 1 else 0.1), width))


def _fitness(sample: list[Record]) -> float:
    """The share of lines that have the usual count of cells; 0 if that is one."""
    if not sample or (width := _usual_width(sample)) == 1:
        return 0
    table = _table_part(sample)
    return sum(len(record.cells) == width for record in table) / len(table)


def _given_separator(text: str) -> str:
    sep = NAMED_SEPARATORS.get(text.casefold(), text)
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0':
        raise UserError(f"{option('sep')} takes one plain character, 'tab' or 'space', not {text!r}.")
    return sep


def _dialects(lines: list[str], sep: str) -> list[Dialect]:
    """The likelier first. Spaces are part of a cell unless every line has them after its separators."""
    if sep == " ":
        return [Dialect(sep, spaced=True)]
    if not any(f'{sep} "' in line for line in lines):
        return [Dialect(sep)]
    is_habit = all(f"{sep} " in line for line in lines if sep in line.strip(sep + "\r\n"))
    return [Dialect(sep, is_habit), Dialect(sep, not is_habit)]


def _best_dialect(lines: list[str], separators: str, first_line: int) -> tuple[Dialect, list[Record]]:
    present = [sep for sep in separators if any(sep in line for line in lines)] or separators[-1]
    dialects = [dialect for sep in present for dialect in _dialects(lines, sep)]
    samples = [(dialect, _sample(lines, dialect, first_line)) for dialect in dialects]
    dialect, sample = max(samples, key=lambda entry: _fitness(entry[1]))
    if len(separators) > 1 and not _fitness(sample):
        return Dialect(","), _sample(lines, Dialect(","), first_line)
    return dialect, sample


def _recurs(cell: str, column: int, below: list[Record]) -> bool:
    return any(record.cells[column : column + 1] == [cell] for record in below)


def _holds_only_names(record: Record, below: list[Record]) -> bool:
    cells = [(column, cell) for column, cell in enumerate(record.cells[:100]) if cell]
    return not any(VALUE.fullmatch(cell) or _recurs(cell, column, below[:20]) for column, cell in cells)


def _holds_values(record: Record, below: list[Record]) -> bool:
    """Whether a line is one more row like those below. pandas' names 0, 1, 2, … are not."""
    cells = [(column, cell) for column, cell in enumerate(record.cells[:1000]) if cell not in GAPS]
    values = [cell for _, cell in cells if VALUE.fullmatch(cell)]
    counted = any(values == list(map(str, range(start, start + len(values)))) for start in (0, 1))
    if not values or (counted and len(values) == len(cells)):
        return False
    return all(VALUE.fullmatch(cell) or _recurs(cell, column, below) for column, cell in cells)


def _top_of_table(sample: list[Record]) -> int:
    """The first record that is no title, comment or line of group names."""
    width = _usual_width(sample)
    rows = [record for record in _table_part(sample) if len(record.cells) == width]
    used = [column for column in range(width) if any(record.cells[column] for record in rows)]
    top = None
    for index, record in enumerate(sample[:MAX_TITLE_ROWS]):
        if record.cells[0].startswith(("#", "```")) and len(record.cells) != width:
            continue
        names_all = len(record.cells) > used[-1] and all(record.cells[column] for column in used[1:])
        if names_all and _holds_only_names(record, sample[index + 1 :]):
            return index
        is_sparse_row = len(record.cells) == width and _holds_values(record, sample[index + 1 :])
        if top is None and (names_all or is_sparse_row or 2 * record.filled > len(used)):
            top = index
        if names_all:
            break
    return top or 0


def _header_naming(name: str, sample: list[Record], top: int) -> int:
    """`top`, unless only a later line of names has this one: a title can look much like a header."""
    if name.isdigit() or NameIndex(sample[top].cells).matches(name):
        return top
    for index, record in enumerate(sample[:10]):
        if index > top and NameIndex(record.cells).matches(name) and _holds_only_names(record, sample[index + 1 :]):
            return index
    return top


def find_layout(text: str, reading: Reading, label: str, expected: Sequence[str]) -> Layout:
    """`text` starts after any `skip_rows`. `expected` is the target when training, else the features."""
    first_line = 1 + (reading.skip_rows or 0)
    lines = list(islice(split_lines(text), 3 * SAMPLE_ROWS))
    separators = _given_separator(reading.sep) if reading.sep else SEPARATORS
    if lines and (told := re.fullmatch(r'"?sep=([ -!#-~\t])"?\W*', lines[0], re.IGNORECASE)):  # Excel's own hint
        lines[0], separators = "\n", separators if reading.sep else told[1]
    elif lines and len(expected) == 1 and not reading.sep and NameIndex(expected).matches(lines[0]):
        separators = NO_SEPARATOR
    dialect, sample = _best_dialect(lines, separators, first_line)
    if not sample:
        raise UserError(f"{label} is empty{' below the skipped rows' if reading.skip_rows else ''}.")
    if reading.skip_rows is None and not reading.no_header:
        start = _top_of_table(sample)
        sample = sample[_header_naming(expected[0], sample, start) if expected else start :]
    top, below = sample[0], sample[1:]
    if reading.no_header or (reading.skip_rows is None and _is_headless(top, below, expected)):
        return Layout(dialect, [""] * len(top.cells), None, top.line - 1, sample)
    if reading.units_row and below:
        return Layout(dialect, list(map(tidy, top.cells)), top.line, below[0].end, below[1:])
    return Layout(dialect, list(map(tidy, top.cells)), top.line, top.end, below)


def _is_headless(top: Record, below: list[Record], expected: Sequence[str]) -> bool:
    """Names may be numbers, such as years. Finding those that are wanted settles it, unless they are positions."""
    positions = set(map(str, range(1, len(top.cells) + 1)))
    is_named = set(expected) <= set(top.cells) and not set(expected) <= positions
    return not is_named and _holds_values(top, below)
