"""Derived columns, computed while reading. Whatever reads on takes them for columns of the source."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.expressions import AMOUNTS, QUOTING, Derivation, behind, derivations_of, following
from treecli.data.names import NameIndex
from treecli.data.schema import Column, Schema
from treecli.io.cells import Cells, Numbers, Places, Text, quoted
from treecli.io.encoding import Encoder, note_date_orders
from treecli.io.reader import RawTable, Reader, ReadRequest
from treecli.io.roles import ColumnFinder, training_roles
from treecli.io.values.kinds import read_values
from treecli.io.values.numbers import gaps
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import UserError, counted, listing, suggestion
from treecli.runtime.naming import option
from treecli.runtime.progress import warn

IS_SOURCE = "the target is derived from it; `features` can list it"
SHARES_SOURCE = "it is derived from a source of the target; `features` can list it"


@dataclass(frozen=True, eq=False)
class DerivedNumbers(Numbers):
    """They are in no file to be looked up, so a message about one says what it was computed from."""

    expression: str = ""
    sources: dict[Column, Floats] = field(default_factory=dict)

    def cause(self, row: int) -> str:
        found = [f"{each.name!r} is {each.spell(values[row]) or 'missing'}" for each, values in self.sources.items()]
        return f"It is derived as {quoted(self.expression)}, and there {listing(found, 5)}."

    def error(self, row: int, problem: str) -> UserError:
        return super().error(row, f"{problem} {self.cause(row)}")

    def take(self, rows: Ints, places: Places) -> "DerivedNumbers":
        sources = {column: values[rows] for column, values in self.sources.items()}
        return replace(self, places=places, parts=[self.parts[0][rows]], sources=sources)

    def warn_of_gaps(self, is_target: bool) -> None:
        """A feature that is missing because its source is needs no word."""
        is_gap = np.isnan(self.parts[0])
        if not is_target:
            is_gap &= ~np.isnan(list(self.sources.values())).any(axis=0)
        if is_gap.any():
            row = int(is_gap.argmax())
            warn(
                f"{self.name!r} has no finite value in {counted(is_gap.sum(), 'row')}, and is missing there. "
                f"The first is {self.places.of(row)}. {self.cause(row)}"
            )


class DerivingReader(ABC):
    """A reader with more columns. One of the source's own that has a derived column's name gives way to it."""

    def __init__(self, reader: Reader, derivations: list[Derivation], sources: dict[str, int]) -> None:
        self._reader, self._derivations, self._sources = reader, derivations, sources
        self.notation = reader.notation
        names = reader.header.names
        self.header = reader.header._replace(names=[*names, *(d.name for d in derivations if d.name not in names)])
        self._derived = {self.header.names.index(each.name): each for each in derivations}
        self._read: dict[Column, Floats] = {}  # the sources, in the last table

    @abstractmethod
    def _read_sources(self, cells: dict[str, Cells], rows: int) -> dict[Column, Floats]: ...

    def remarks(self) -> list[str]:
        return self._reader.remarks()

    def tables(self, request: ReadRequest) -> Iterator[RawTable]:
        width = len(self._reader.header.names)
        asked = [*request.columns, *(at for at in request.keep if at >= width)]
        needed = behind((self._derived[at].name for at in asked if at in self._derived), self._derivations)
        sources = {name: at for name, at in self._sources.items() if name in needed}
        own = [at for at in request.columns if at not in self._derived]
        inner = request._replace(
            columns=list(dict.fromkeys([*own, *sources.values()])),
            as_text=request.as_text - set(self._derived),
            keep=[at for at in request.keep if at < width],
        )
        for table in self._reader.tables(inner):
            note_date_orders((cells for at, cells in table.cells.items() if at not in inner.as_text), self.notation)
            self._read = self._read_sources({name: table.cells[at] for name, at in sources.items()}, len(table.rows))
            made = self._compute(needed, table.places)
            for place, at in enumerate(request.keep):
                if at >= width:
                    table.kept.insert(place, made[at].name, made[at].values())
            table.cells = {at: made[at] if at in made else table.cells[at] for at in request.columns}
            yield table

    def _compute(self, needed: set[str], places: Places) -> dict[int, DerivedNumbers]:
        values, made = {column.name: each for column, each in self._read.items()}, {}
        for at, each in self._derived.items():
            if each.name in needed:
                values[each.name], read = each.values(values), behind([each.name], self._derivations)
                sources = {column: own for column, own in self._read.items() if column.name in read}
                made[at] = DerivedNumbers(each.name, places, [values[each.name]], "number", each.expression, sources)
        return made

    def with_sources(self, data: Dataset) -> Dataset:
        """The rows of its one table, carrying their sources' values."""
        sources = np.full((len(data.schema.sources or ()), len(data)), np.nan)
        for values, column in zip(sources, data.schema.sources or (), strict=True):
            if column in self._read:
                values[:] = self._read[column][data.row]
        return replace(data, sources=sources)


# Training: the user's names are matched to the table's, and the sources' kinds are found.


def name_in_source(name: str, derivations: list[Derivation]) -> str:
    """A name to know the header by: this one, or if it is derived, that of a source."""
    for each in reversed(derivations):
        if NameIndex([each.name]).matches(name):
            name = each.reads[0]
    return name


def _with_exact_names(derivations: list[Derivation], reader: Reader) -> list[Derivation]:
    header, exact = reader.header, []
    for place, each in enumerate(derivations):
        index, finder = NameIndex(header.names), ColumnFinder(header)
        if taken := index.matches(each.name):
            raise each.error(f"there is already a column {header.names[taken[0]]!r}. Choose another name.")
        for name in each.reads:
            if index.matches(name):
                continue
            if NameIndex([later.name for later in derivations[place:]]).matches(name):
                raise each.error(f"{name!r} is not yet derived there. An expression can use only earlier names.")
            is_part = any(name in other for other in header.names if not other.isidentifier())
            advice = f"{suggestion(name, header.names)} {QUOTING if is_part else header.hint}".strip()
            raise each.error(f"there is no column {quoted(name)} in {header.label}. {advice}")
        exact.append(each.renamed({name: header.names[finder.one(name, option("derive"))] for name in each.reads}))
        header = header._replace(names=[*header.names, each.name])
    return exact


class TrainingReader(DerivingReader):
    def __init__(self, reader: Reader, derivations: list[Derivation], config: Config) -> None:
        derivations = _with_exact_names(derivations, reader)
        read = {name for each in derivations for name in each.reads}
        super().__init__(reader, derivations, {name: at for at, name in enumerate(reader.header.names) if name in read})
        names = self.header.names
        target = names[training_roles(self.header, config).special["target"]]
        leaks, sources = following([target], derivations), behind([target], derivations)
        reasons = dict.fromkeys(following(sources, derivations) - leaks, SHARES_SOURCE)
        reasons |= dict.fromkeys(sources - {target}, IS_SOURCE)
        withheld = {at: reasons[name] for at, name in enumerate(names) if name in reasons}
        self.header = self.header._replace(withheld=withheld)

        roles = training_roles(self.header, config)
        inputs = [*roles.features, *(at for role, at in roles.special.items() if role in ("offset", "group"))]
        for at in inputs:
            if names[at] in leaks:
                raise self._derived[at].error(
                    f"it reads the target {target!r}, so a model that used it would be told the answer. "
                    f"Remove it, or if it only serves the weight, give it to {option('drop')}."
                )

    def _not_numbers(self, name: str, problem: str) -> UserError:
        reader = next(each for each in self._derivations if name in each.reads)
        return reader.error(f"{name!r} {problem}, and an expression takes only numbers, dates and times.")

    def _read_source(self, cells: Cells) -> tuple[Column, Floats]:
        if not isinstance(cells, Text):
            return Column(cells.name, cells.kind), cells.values()
        if not cells.is_category and (attempt := read_values(cells, self.notation, "")):
            numbers = attempt.numbers()
            return Column(cells.name, numbers.kind, unit=attempt.unit), numbers.values()
        if (is_gap := gaps(cells.words)).all():
            return Column(cells.name), np.full(len(cells.codes), np.nan)
        raise self._not_numbers(cells.name, f"is a category, with labels such as {quoted(cells.first(~is_gap)[1])}")

    def _read_sources(self, cells: dict[str, Cells], rows: int) -> dict[Column, Floats]:
        return dict(map(self._read_source, cells.values()))

    def tables(self, request: ReadRequest) -> Iterator[RawTable]:
        """Every column is computed, so that the model knows the kinds of all the sources."""
        for table in super().tables(request._replace(columns=list(dict.fromkeys([*request.columns, *self._derived])))):
            table.cells = {at: table.cells[at] for at in request.columns}
            for at, cells in table.cells.items():
                if isinstance(cells, DerivedNumbers):
                    cells.warn_of_gaps(at == request.target)
            yield table

    def with_sources(self, data: Dataset) -> Dataset:
        read = {name for each in self._derivations for name in each.reads}
        for column in data.schema.columns:
            if column.name in read and column.kind not in AMOUNTS:
                raise self._not_numbers(column.name, f"is read as a {column.kind}")
        derived = tuple(each.text for each in self._derivations)
        schema = replace(data.schema, derived=derived, sources=tuple(self._read))
        return super().with_sources(replace(data, schema=schema))


# Scoring: the schema has the names and the kinds.


def source_names(schema: Schema) -> list[str]:
    """The columns that a source needs for the features."""
    derivations = derivations_of(schema)
    needed = behind(schema.names, derivations) - {each.name for each in derivations}
    return [name for name in dict.fromkeys([*schema.names, *(c.name for c in schema.sources or ())]) if name in needed]


class ScoringReader(DerivingReader):
    def __init__(self, reader: Reader, schema: Schema, required: Sequence[str]) -> None:
        """It has the derived columns whose sources are there, which the `required` ones' must be."""
        finder, derivations = ColumnFinder(reader.header), derivations_of(schema)
        known = frozenset([*schema.names, schema.target.name, *(name for name, _ in schema.left_out)])
        names = [column.name for column in schema.sources or ()]
        absent = [name for name in names if not finder.has(name, known)]
        unable = following(absent, derivations)
        if lacking := [name for name in required if name in unable]:
            needed = behind(lacking, derivations)
            raise _lacking(reader, [name for name in absent if name in needed], lacking, known)
        sources = {name: finder.one(name, "the model") for name in names if name not in absent}
        super().__init__(reader, [each for each in derivations if each.name not in unable], sources)
        self._schema = schema

    def _read_sources(self, cells: dict[str, Cells], rows: int) -> dict[Column, Floats]:
        columns = tuple(column for column in self._schema.sources or () if column.name in cells)
        if not columns:
            return {}
        # Encoding empties the cells, and a source may be a feature too.
        copies = [replace(each, parts=[*each.parts]) if isinstance(each, Numbers) else each for each in cells.values()]
        values = Encoder(replace(self._schema, columns=columns), self.notation).encode(copies, rows)
        return dict(zip(columns, values, strict=True))

    def tables(self, request: ReadRequest) -> Iterator[RawTable]:
        for table in super().tables(request):
            for cells in table.cells.values():
                if isinstance(cells, DerivedNumbers) and cells.name == self._schema.target.name:
                    cells.warn_of_gaps(is_target=True)
            yield table


def _lacking(reader: Reader, absent: list[str], derived: list[str], known: Collection[str]) -> UserError:
    near = suggestion(absent[0], (name for name in reader.header.names if name not in known))
    return UserError(
        f"{reader.header.label} lacks the {'columns' if len(absent) > 1 else 'column'} "
        f"{listing(map(repr, absent), 10)}, from which the model derives {listing(map(repr, derived), 10)}. "
        f"{near if near.startswith('Did') else reader.header.hint}".strip()
    )
