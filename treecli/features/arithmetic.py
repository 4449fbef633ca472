"""Features of several numbers: products, ratios, differences and weighted sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from treecli.data.expressions import AMOUNTS, operate
from treecli.data.schema import Column
from treecli.data.texts import Texts
from treecli.features.stage import Transformer
from treecli.runtime.arrays import Floats
from treecli.runtime.jit import kernel
from treecli.runtime.records import require, require_finite, stored

Operator = Literal["-", "*", "/"]

MOST_TERMS_NAMED = 4
FEW_ROWS = 256  # copying so many together is quicker than a call for each input


def _are_numbers(columns: Sequence[Column]) -> bool:
    return all(column.kind in AMOUNTS for column in columns)


def _operand(column: Column) -> str:
    is_compound = any(f" {operator} " in column.name for operator in "+-*/")
    return f"({column.name})" if is_compound else column.name


def _spell_term(weight: float, column: Column) -> str:
    factor = f"{abs(weight):.3g} * "
    return f"{'-' if weight < 0 else '+'} {'' if factor == '1 * ' else factor}{_operand(column)}"


def equal_credits(count: int) -> tuple[float, ...]:
    return (1 / count,) * count


@stored("arithmetic", "inputs credits operator")
@dataclass(frozen=True, eq=False)
class Arithmetic(Transformer):
    kind = "arithmetic"

    operator: Operator

    def columns(self, inputs: Sequence[Column]) -> list[Column]:
        return [Column(f" {self.operator} ".join(map(_operand, inputs)))]

    def transform(self, inputs: Sequence[Floats], texts: Texts | None) -> Floats:
        return operate(self.operator, *inputs)[None]

    def check(self, inputs: Sequence[Column]) -> None:
        require(len(inputs) == 2 and _are_numbers(inputs), "the arithmetic's columns")


@kernel
def _add_term(values: Floats, constants: Floats, total: Floats) -> None:
    weight, centre, low, high = constants[0], constants[1], constants[2], constants[3]
    for row in range(len(values)):
        total[row] += 0.0 if np.isnan(values[row]) else weight * (min(max(values[row], low), high) - centre)


@kernel
def _add_terms(inputs: Floats, constants: Floats, total: Floats) -> None:
    for position in range(len(inputs)):
        _add_term(inputs[position], constants[position], total)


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
        name = " ".join(_spell_term(self.weights[at], inputs[at]) for at in order).removeprefix("+ ")
        return [Column(name + (" + …" if len(inputs) > len(order) else ""))]

    def term(self, position: int, values: Floats) -> Floats:
        """What these values of one input add."""
        term = np.zeros(values.shape)
        _add_term(values.ravel(), self._constants[position], term.ravel())
        return term

    def transform(self, inputs: Sequence[Floats], texts: Texts | None) -> Floats:
        total = np.zeros(len(inputs[0]))
        if len(total) <= FEW_ROWS:
            _add_terms(np.array(inputs), self._constants, total)
        else:
            for values, constants in zip(inputs, self._constants, strict=True):
                _add_term(values.ravel(), constants, total)
        return total[None]

    @cached_property
    def _constants(self) -> Floats:
        return np.column_stack([self.weights, self.centres, self.lows, self.highs])

    def check(self, inputs: Sequence[Column]) -> None:
        require(_are_numbers(inputs), "the rotations' columns")
        for values in (self.weights, self.centres, self.lows, self.highs):
            require_finite(values, (len(inputs),), "the rotations' weights")
