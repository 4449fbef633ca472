"""A user's derived columns as transformers, for where their sources are at hand and no reader is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treecli.data.expressions import AMOUNTS, Derivation
from treecli.data.schema import Column
from treecli.data.texts import Texts
from treecli.features.arithmetic import equal_credits
from treecli.features.crosses import Cross
from treecli.features.stage import FeatureStage, Transformer
from treecli.runtime.arrays import Floats
from treecli.runtime.records import require


@dataclass(frozen=True, eq=False)
class Expression(Transformer):
    """Its inputs are what the derivation `reads`. No model holds one: the schema has the derivations."""

    kind = "derived"

    derivation: Derivation

    def columns(self, inputs: Sequence[Column]) -> list[Column]:
        return [Column(self.derivation.name)]

    def transform(self, inputs: Sequence[Floats], texts: Texts | None) -> Floats:
        return self.derivation.values(dict(zip(self.derivation.reads, inputs, strict=True)))[None]

    def check(self, inputs: Sequence[Column]) -> None:
        require(len(inputs) == len(self.derivation.reads), "the derived columns' sources")
        require(all(column.kind in AMOUNTS for column in inputs), "the derived columns' sources")


def deriving_stage(given: Sequence[Column], derivations: list[Derivation], wanted: Sequence[Column]) -> FeatureStage:
    """From the `given` columns to the `wanted` ones. A derivation takes the place of a given column of its name."""
    place = {column.name: at for at, column in enumerate(given)}
    transformers: list[Transformer] = []

    def add(transformer: Transformer) -> int:
        transformers.append(transformer)
        return len(given) + len(transformers) - 1

    for each in derivations:
        inputs = tuple(place[name] for name in each.reads)
        place[each.name] = add(Expression(inputs, equal_credits(len(inputs)), each))

    def output(column: Column) -> int:
        value = place[column.name]
        if value < len(given) or not column.levels:
            return value
        numbers = np.array(column.levels, dtype=np.float64)  # a derived category's levels are its values, rising
        return add(Cross((value,), (1.0,), (numbers,), np.arange(len(numbers)) + 1))

    outputs = tuple(map(output, wanted))
    return FeatureStage(len(given), tuple(transformers), outputs)
