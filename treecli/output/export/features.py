"""What the exports share in spelling out a model's features: which ones they can, the calendar, and crosses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treecli.data.expressions import behind, derivations_of
from treecli.data.schema import Column, Schema
from treecli.features.arithmetic import Arithmetic, Rotation
from treecli.features.calendar import CalendarPart, Part
from treecli.features.crosses import Cross
from treecli.features.expression import Expression, deriving_stage
from treecli.features.stage import FeatureStage, Transformer
from treecli.features.target_encoding import LevelEffect
from treecli.features.trend import Trend
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError, listing
from treecli.runtime.naming import option

SPELLED = (Expression, CalendarPart, Arithmetic, Rotation, Cross, LevelEffect, Trend)  # each makes one feature
LOG_SLACK = 1e-13  # of the largest value; programs' logarithms differ in the last digit


def whole_stage(schema: Schema, stage: FeatureStage) -> tuple[Schema, FeatureStage]:
    """The columns that a table must have, and a stage from those to the features and then any derived offset."""
    derivations = derivations_of(schema)
    derived = {each.name for each in derivations}
    offset = [Column(schema.offset)] if schema.offset in derived else []
    needed = behind((column.name for column in (*schema.columns, *offset)), derivations)
    sources = [each for each in schema.sources or () if each.name in needed and each.name not in schema.names]
    columns = (*(column for column in schema.columns if column.name not in derived), *sources)
    first = deriving_stage(columns, [each for each in derivations if each.name in needed], [*schema.columns, *offset])
    whole = replace(first, outputs=first.outputs[: len(schema.columns)]).then(stage)
    whole = replace(whole, outputs=whole.outputs + first.outputs[len(schema.columns) :])
    return replace(schema, columns=columns, offset=None if offset else schema.offset), whole


def _unspelled(kind: str, columns: Sequence[Column]) -> UserError:
    names = [repr(column.name) for column in columns]
    way_out = option("drop", quoted=names[0])
    if columns[0].kind in ("text", "category"):
        way_out += f", or with {option('categorical', quoted=names[0])}, which takes it as plain labels"
    return UserError(
        f"This model has {kind} features of {listing(names, 5)}, which an export cannot express. "
        f"Score with `treecli predict`, or fit again with {way_out}."
    )


def needed_values(stage: FeatureStage, table: Schema, used: set[int]) -> list[int]:
    """The values that an export has, rising: the columns other than free text, and what the `used` ones take."""
    needed, columns = set(used), table.columns
    for value in reversed(range(len(stage.makers))):
        maker = stage.makers[value]
        if value not in needed:
            continue
        if isinstance(maker, SPELLED):
            needed.update(maker.inputs)
        elif maker or columns[value].kind == "text":
            raise _unspelled(maker.kind if maker else "text", [columns[at] for at in stage.credits[value]])
    return sorted(needed | {at for at, column in enumerate(columns) if column.kind != "text"})


def tolerances(transformers: Sequence[Transformer], column_count: int) -> dict[int, list[float]]:
    """For each cross, by its value: how far each of its inputs may lie from a known value and still be it."""
    inexact, found = set[int](), {}
    for value, each in enumerate(transformers, column_count):
        if isinstance(each, Cross):
            found[value] = [
                LOG_SLACK * np.abs(known[np.isfinite(known)]).max(initial=1.0).item() * (at in inexact)
                for at, known in zip(each.inputs, each.known, strict=True)
            ]
        elif inexact.intersection(each.inputs) or (isinstance(each, Expression) and "log" in each.derivation.steps):
            inexact.add(value)
    return found


def known_ranges(known: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """The least and greatest value that is taken for each known one. Of two ranges, the later one wins."""
    if not tolerance:
        return known, known
    midpoints = np.maximum(known[:-1] / 2 + known[1:] / 2, np.nextafter(known[:-1], np.inf))
    return np.maximum(known - tolerance, np.append(-np.inf, midpoints)), known + tolerance


@dataclass(frozen=True)
class Whole:
    """A whole number in another program, where `apply(operator, first, second)` does + - * // %, and `keep` gives a
    value a name, so that it is computed once."""

    value: Any
    apply: Callable[[str, Any, Any], Any]
    keep: Callable[[Any], Any] = lambda value: value

    def _with(self, operator: str, other: "Whole | int") -> "Whole":
        return replace(self, value=self.apply(operator, self.value, other.value if isinstance(other, Whole) else other))

    def __add__(self, other: "Whole | int") -> "Whole":
        return self._with("+", other)

    def __sub__(self, other: "Whole | int") -> "Whole":
        return self._with("-", other)

    def __mul__(self, other: int) -> "Whole":
        return self._with("*", other)

    def __floordiv__(self, other: int) -> "Whole":
        return self._with("//", other)

    def __mod__(self, other: int) -> "Whole":
        return self._with("%", other)

    def kept(self) -> "Whole":
        return replace(self, value=self.keep(self.value))


def _calendar_part(part: Part, milliseconds: Whole) -> Whole:
    if part == "minute":
        return milliseconds // 60_000 % 60
    if part == "hour":
        return milliseconds // 3_600_000 % 24
    days = (milliseconds // 86_400_000).kept()
    if part == "weekday":
        return days % 7  # the year 1 began on a Monday
    # Years are counted from March, which puts the leap day last. Then 4 centuries, 4 years and 5 months each have
    # a fixed number of days, with the odd ones at the end.
    in_era = ((days + 306) * 4 + 3).kept()
    in_century = (in_era % 146_097 // 4 * 4 + 3).kept()
    in_year = (in_century % 1461 // 4 * 5 + 2).kept()
    if part == "day":
        return in_year % 153 // 5 + 1
    if part == "month":
        return (in_year // 153 + 2) % 12 + 1
    year = (in_era // 146_097 * 100 + in_century // 1461 + in_year // 1530).kept()
    if part == "year":
        return year
    before = year - 1
    return days - (before * 365 + before // 4 - before // 100 + before // 400) + 1


def calendar_value(transformer: CalendarPart, milliseconds: Whole) -> Whole:
    """From the milliseconds since the year 1 began, so that nothing negative is divided."""
    value = _calendar_part(transformer.part, milliseconds)
    return value - 1 if transformer.is_category and transformer.part == "month" else value
