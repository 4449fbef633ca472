"""Features that several models draw on, and the stage that makes any few of them."""

from collections.abc import Sequence
from dataclasses import replace

from treecli.features.stage import FeatureStage, Transformer


class FeaturePool:
    """Values are numbered as in a stage. Each transformer makes one."""

    def __init__(self, column_count: int) -> None:
        self.column_count = column_count
        self._transformers: list[Transformer] = []
        self._values: dict[Transformer, int] = {}

    def add(self, transformer: Transformer) -> int:
        """Its value's number, which is the same however often it is added."""
        if transformer not in self._values:
            self._values[transformer] = self.column_count + len(self._transformers)
            self._transformers.append(transformer)
        return self._values[transformer]

    def stage(self, outputs: Sequence[int]) -> FeatureStage:
        """One that makes these values, and nothing that they do not need."""
        count, needed = self.column_count, set(outputs)
        for value in range(count + len(self._transformers) - 1, count - 1, -1):
            if value in needed:
                needed.update(self._transformers[value - count].inputs)
        made = sorted(value for value in needed if value >= count)
        place = {value: count + position for position, value in enumerate(made)}

        def renumbered(values: Sequence[int]) -> tuple[int, ...]:
            return tuple(place.get(value, value) for value in values)

        kept = (self._transformers[value - count] for value in made)
        return FeatureStage(
            count, tuple(replace(each, inputs=renumbered(each.inputs)) for each in kept), renumbered(outputs)
        )
