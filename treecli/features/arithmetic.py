"""Features of several numbers: products, ratios, differences and weighted sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from treecli.data.schema import Column
from treecli.data.texts import Texts
from treecli.features.stage import Transformer
from treecli.runtime.arrays import Floats
from treecli.runtime.records import require, require_finite, stored

Operator = Literal["-", "*", "/"]

MOST_TERMS_NAMED = 4


def _are_numbers(columns: Sequence[Column]) -> bool:
    return all(column.kind in ("number", "date", "time") for column in columns)


def _operand(column: Column) -> str:
    is_compound = any(f" {operator} " in column.name for operator in "+-*/")
    return f"({column.name})" if is_compound else column.name


def finite_or_missing(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)


@np.errstate(all="ignore")
def combine(operator: Operator, first: Floats, second: Floats) -> Floats:
    """Missing where the result is not finite, as after a division by zero."""
    return finite_or_missing({"-": np.subtract, "*": np.multiply, "/": np.divide}[operator](first, second))


@stored("arithmetic", "inputs credits operator")
@dataclass(frozen=True, eq=False)
class Arithmetic(Transformer):
    kind = "arithmetic"

    operator: Operator

    def columns(self, inputs: Sequence[Column]) -> list[Column]:
        return [Column(f" {self.operator} ".join(map(_operand, inputs)))]

    def transform(self, inputs: Sequence[Floats], texts: Texts | None) -> Floats:
        return combine(self.operator, *inputs)[None]

    def check(self, inputs: Sequence[Column]) -> None:
        require(len(inputs) == 2 and _are_numbers(inputs), "the arithmetic's columns")


@stored("rotation", "inputs credits weights centres lows highs")
@dataclass(frozen=True, eq=False)
class Rotation(Transformer):
    """The sum, in order, of `weight * (value - centre)`. A value is first held between its limits, and a missing one
    adds nothing. One cut of it is a slanting line, which would take a tree many steps."""

    kind = "rotation"

    weights: Floats  # [input], like the others
    centres: Floats
    lows: Floats
    highs: Floats

    def columns(self, inputs: Sequence[Column]) -> list[Column]:
        order = np.argsort(-np.array(self.credits), kind="stable")[:MOST_TERMS_NAMED]
        terms = [
            f"{'-' if self.weights[at] < 0 else '+'} {abs(self.weights[at]):.3g} * {_operand(inputs[at])}"
            for at in order
        ]
        return [Column(" ".join(terms).removeprefix("+ ") + (" + …" if len(inputs) > len(order) else ""))]

    @np.errstate(all="ignore")
    def term(self, position: int, values: Floats) -> Floats:
        """What these values of one input add."""
        held = values.clip(self.lows[position], self.highs[position])
        return np.where(np.isnan(values), 0.0, self.weights[position] * (held - self.centres[position]))

    @np.errstate(all="ignore")
    def transform(self, inputs: Sequence[Floats], texts: Texts | None) -> Floats:
        total = np.zeros(len(inputs[0]))
        for position, values in enumerate(inputs):
            total += self.term(position, values)
        return total[None]

    def check(self, inputs: Sequence[Column]) -> None:
        require(_are_numbers(inputs), "the rotations' columns")
        for values in (self.weights, self.centres, self.lows, self.highs):
            require_finite(values, (len(inputs),), "the rotations' weights")
