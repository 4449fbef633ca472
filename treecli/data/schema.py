"""What a model remembers of its table: columns, kinds, levels, classes and transform."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from treecli.config.schema import Task, Transform
from treecli.data.names import NameIndex, find_name
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import UserError

Kind = Literal["number", "category", "date", "time"]


@dataclass(frozen=True)
class Column:
    """A feature. A category is encoded as its level's position, a date (with any time of day) as days
    since 1970, a time of day as hours; a missing value or unseen level as NaN."""

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    whole: bool = False  # every training value was a whole number
    missing: int = 0  # training rows without a value

    def spell(self, value: float) -> str:
        """An encoded value as a user would write it."""
        if np.isnan(value):
            return ""
        if self.kind == "category":
            return self.levels[int(value)]
        return repr(float(value)).removesuffix(".0")

    def parse(self, text: str) -> float:
        """The encoded value of a user's text: the inverse of `spell`."""
        if not text.strip():
            return np.nan
        if self.kind == "category":
            return float(find_name(text, self.levels, f"level of {self.name!r} called"))
        try:
            return float(text)
        except ValueError:
            raise UserError(f"{self.name!r} holds numbers, and {text!r} is not one.") from None


@dataclass(frozen=True)
class Target:
    name: str
    task: Task
    classes: tuple[str, ...] = ()  # of two, the second is the positive one
    transform: Transform | None = None

    def untransform(self, values: Floats) -> Floats:
        """From the scale that the model fits to the target's own units."""
        return np.exp(values) if self.transform == "log" else values


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    target: Target
    weight: str | None = None
    offset: str | None = None
    left_out: tuple[tuple[str, str], ...] = ()  # (column, why)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def find(self, name: str) -> int:
        """The position of the feature that a user means by `name`, or an error that says why there is none."""
        index = NameIndex(self.names)
        if not index.matches(name):
            others = [(self.target.name, "it is the target"), *self.left_out]
            for position in NameIndex([other for other, _ in others]).matches(name):
                raise UserError(f"The model does not use {name!r} as a feature: {others[position][1]}.")
        return index.find(name, "feature")

    @property
    def level_counts(self) -> Ints:
        """Each column's number of levels: 0 unless it is a category."""
        return np.array([len(column.levels) for column in self.columns], dtype=np.int64)

    @property
    def class_count(self) -> int:
        """0 for regression."""
        return len(self.target.classes)
