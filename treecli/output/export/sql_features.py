"""A model's features in SQL. Value 7 is the column `x7`: a double, or a level counted from 1; NULL if it is missing."""

import math
import re
import sys
from collections.abc import Iterable

import numpy as np

from treecli.features.arithmetic import Arithmetic, Rotation
from treecli.features.calendar import FIRST_DAY, LAST_DAY, MILLISECONDS, CalendarPart
from treecli.features.crosses import Cross, positions
from treecli.features.expression import Expression
from treecli.features.target_encoding import LevelEffect
from treecli.features.trend import Trend
from treecli.output.export.features import Whole, calendar_value, known_ranges, tolerances
from treecli.output.export.formula import Formula
from treecli.output.export.sql_dialects import TERMS_PER_GROUP, Dialect, Layer
from treecli.output.export.sql_lookups import position_among, position_of_key, table_entry

NAME = re.compile(r"\b(?:[xv][0-9]+|start)\b")  # no text of the user's is in these layers
# Between these logarithms, a product or a quotient rounds neither to 0 nor to infinity.
LEAST_LOG, GREATEST_LOG = -745.13, 709.782712893


def _without_range_errors(operator: str, first: str, second: str, dialect: Dialect) -> str:
    """PostgreSQL raises an error where a result rounds to 0 or to infinity, so that is seen to beforehand."""
    result, infinity = f"{first} {operator} {second}", dialect.number(math.inf)
    is_lost = f"{second} = 0" if operator == "/" else f"abs({second}) = {infinity}"
    cases = {f"abs({first}) = {infinity} OR {is_lost}": "NULL"}
    if operator in "+-":
        cases[f"abs({first}) < 1 OR abs({second}) < 1"] = result
        cases[f"abs({first} / 2 {operator} {second} / 2) <= {dialect.number(sys.float_info.max / 2)}"] = result
    else:
        size = f"ln(abs({first})) {'+' if operator == '*' else '-'} ln(abs({second}))"
        cases[f"{first} = 0 OR " + (f"{second} = 0" if operator == "*" else f"abs({second}) = {infinity}")] = result
        cases |= {f"{size} < {LEAST_LOG}": "0", f"{size} < {GREATEST_LOG}": result}
    return f"CASE {' '.join(f'WHEN {test} THEN {value}' for test, value in cases.items())} END"


class Features:
    """Each step is a column of its own, in the first layer after those of the columns that it names."""

    def __init__(self, formula: Formula, dialect: Dialect) -> None:
        self.columns, self.dialect = formula.schema.columns, dialect
        self.definitions: dict[str, str] = {}  # by name; each comes after those that it names
        self._names: dict[str, str] = {}
        self._tolerances = tolerances(formula.transformers, formula.column_count)
        for value, each in enumerate(formula.transformers, formula.column_count):
            inputs = [f"x{at}" for at in each.inputs]
            match each:
                case Expression(derivation=derivation):
                    written = derivation.fold(dict(zip(derivation.reads, inputs, strict=True)), self._operate)
                case Arithmetic():
                    written = self._operate(each.operator, *inputs)
                case CalendarPart():
                    written = self._calendar(each, inputs[0])
                case Rotation():
                    written = self._rotation(each, inputs)
                case Cross():
                    written = self._cross(each, self._tolerances[value])
                case LevelEffect():
                    written = self._level_effect(each, inputs[0])
                case Trend():
                    written = self._trend(each, inputs[0])
            self.definitions[f"x{value}"] = written

    def _named(self, written: str) -> str:
        if NAME.fullmatch(written):
            return written
        name = self._names.setdefault(written, f"v{len(self._names)}")
        self.definitions[name] = written
        return name

    def _number(self, value: float) -> str:
        return f"CAST(NULL AS {self.dialect.double})" if math.isnan(value) else f"({self.dialect.exact_number(value)})"

    def _operate(self, operation: str, *operands: str | float) -> str:
        """NULL where the result is not finite."""
        first, *rest = (self._named(each) if isinstance(each, str) else self._number(each) for each in operands)
        is_finite = f"abs({first}) < {self.dialect.number(math.inf)}"
        if not rest:
            domain = {"log": f" AND {first} > 0", "sqrt": f" AND {first} >= 0"}.get(operation, "")
            function = {"log": "ln", "negate": "-"}.get(operation, operation)
            return f"CASE WHEN {is_finite}{domain} THEN {function}({first}) END"
        if self.dialect.raises_out_of_range:
            return _without_range_errors(operation, first, rest[0], self.dialect)
        result = f"{first} / NULLIF({rest[0]}, 0)" if operation == "/" else f"{first} {operation} {rest[0]}"
        return f"CASE WHEN abs({result}) < {self.dialect.number(math.inf)} THEN {result} END"

    @staticmethod
    def _whole(operator: str, first: str, second: str | int) -> str:
        """In doubles, which every database divides alike."""
        if operator == "%":
            return f"({first} - {second} * floor({first} / {second}))"
        return f"floor({first} / {second})" if operator == "//" else f"({first} {operator} {second})"

    def _calendar(self, part: CalendarPart, days: str) -> str:
        rounded = f"floor({days} * {MILLISECONDS} + {self._number(0.5)}) + {self._number(-FIRST_DAY * MILLISECONDS)}"
        moment = self._named(f"CASE WHEN {days} >= {FIRST_DAY} AND {days} < {LAST_DAY + 1} THEN {rounded} END")
        value = calendar_value(part, Whole(moment, self._whole, self._named)).value
        return f"CAST({value} AS INTEGER) + 1" if part.is_category else value

    def _rotation(self, rotation: Rotation, inputs: list[str]) -> str:
        number, terms = self._number, list[str]()
        settings = rotation.weights, rotation.centres, rotation.lows, rotation.highs
        for value, weight, centre, low, high in zip(inputs, *settings, strict=True):
            if len(terms) == TERMS_PER_GROUP:  # brackets would change the order of the sum
                terms = [self._named(" + ".join(terms))]
            ends = (
                f"WHEN {value} < {number(low)} THEN {number(weight * (low - centre))} "
                f"WHEN {value} > {number(high)} THEN {number(weight * (high - centre))}"
            )
            difference, counts = f"({value} - {number(centre)})", f"{value} IS NOT NULL"
            if self.dialect.raises_out_of_range and weight:
                counts = f"abs{difference} >= {number(math.ulp(0) / abs(weight))}"
            terms.append(f"CASE {ends} WHEN {counts} THEN {number(weight)} * {difference} ELSE 0 END")
        return " + ".join(terms)

    def _level_effect(self, encoding: LevelEffect, level: str) -> str:
        missing, *effects = map(self._number, encoding.effects.tolist())
        cases = " ".join(f"WHEN {number} THEN {effect}" for number, effect in enumerate(effects, 1))
        return f"CASE {level} {cases} ELSE {missing} END"

    def _trend(self, trend: Trend, moment: str) -> str:
        tests = [*(f"< {self._number(cut)}" for cut in trend.cuts.tolist()), "IS NOT NULL"]
        cases = zip(tests, map(self._number, trend.middles.tolist()), strict=True)
        return f"CASE {' '.join(f'WHEN {moment} {test} THEN {middle}' for test, middle in cases)} END"

    def _position(self, value: int, known: np.ndarray, tolerance: float) -> str:
        if not (count := len(self.columns[value].levels)):
            return position_among(f"x{value}", *known_ranges(known, tolerance), self.dialect)
        table = positions(np.arange(count, dtype=np.float64), known)
        return f"x{value}" if (table == np.arange(count) + 1).all() else table_entry(f"x{value}", table)

    def _cross(self, cross: Cross, tolerances: list[float]) -> str:
        digits, unit = [], 1
        for value, known, tolerance in reversed(list(zip(cross.inputs, cross.known, tolerances, strict=True))):
            position = self._named(self._position(value, known, tolerance))
            digits.append(f"CAST(coalesce({position}, 0) AS BIGINT) * {unit}")
            unit *= len(known) + 1
        return position_of_key(self._named(" + ".join(reversed(digits))), cross.keys, self.dialect)

    def needs(self, wanted: Iterable[str]) -> set[str]:
        """These columns, and all that they are computed from."""
        needed = set(wanted)
        for name in reversed(self.definitions):
            if name in needed:
                needed.update(NAME.findall(self.definitions[name]))
        return needed

    def layers(self, wanted: list[str]) -> list[Layer]:
        """From the table's encoded columns to the `wanted` ones. Each passes on only what is still needed."""
        needed, depths = self.needs(wanted), dict[str, int]()
        reads = {name: NAME.findall(written) for name, written in self.definitions.items() if name in needed}
        for name, others in reads.items():
            depths[name] = 1 + max((depths.get(other, 0) for other in others), default=0)
        layers: list[Layer] = []
        for depth in range(max(depths.values(), default=0), 0, -1):
            is_new = {name: depths.get(name) == depth for name in wanted}
            layers.append({name: self.definitions[name] if is_new[name] else name for name in is_new})
            wanted = [other for name in is_new for other in (reads[name] if is_new[name] else [name])]
        return layers[::-1]
