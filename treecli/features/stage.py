"""The feature stage: what turns a table's columns into the features that a family learns from.

Values are numbered in one run: the table's columns first, then what each transformer makes, in order. A transformer
may read any values before its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import ClassVar

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.schema import Column, Schema
from treecli.data.texts import Texts, text_keys
from treecli.runtime.arrays import Floats
from treecli.runtime.records import require, stored

Credits = dict[int, float]  # by column of the table; they sum to 1

BACKGROUND_SIZE = 32
NONE = np.empty(0)


def _quantiles(values: Floats, weight: Floats) -> Floats:
    """Values that occur, each standing for an equal share of the weight. Blanks come last, and text counts as blank."""
    order = np.argsort(values, kind="stable")
    reached = np.cumsum(weight[order])
    chosen = values[order[reached.searchsorted((np.arange(BACKGROUND_SIZE) + 0.5) / BACKGROUND_SIZE * reached[-1])]]
    return np.where(np.isnan(chosen), np.nan, chosen)


@dataclass(frozen=True, eq=False)
class Transformer(ABC):
    """Makes features of one kind. A row's features depend on that row alone."""

    kind: ClassVar[str]  # as `show --table features` names it

    inputs: tuple[int, ...]
    credits: tuple[float, ...]  # each input's share of whatever the features are worth

    @property
    def width(self) -> int:
        """How many features it makes."""
        return 1

    @abstractmethod
    def columns(self, inputs: Sequence[Column]) -> list[Column]:
        """The features, named as people should read them."""

    @abstractmethod
    def transform(self, inputs: Sequence[Floats], texts: Texts | None) -> Floats:
        """[feature, row], from each input's values."""

    @abstractmethod
    def check(self, inputs: Sequence[Column]) -> None:
        """Raise ValueError unless it can safely run on such inputs: its fields may come from an edited file."""


@stored("feature_stage", "column_count transformers outputs background")
@dataclass(frozen=True, eq=False)
class FeatureStage:
    column_count: int
    transformers: tuple[Transformer, ...]
    outputs: tuple[int, ...]  # the values that are the features
    background: tuple[Floats, ...] = ()  # [value]: its typical values, if contributions need them, or else empty

    @classmethod
    def adding(
        cls, transformers: Sequence[Transformer], column_count: int, hidden: Sequence[int] = ()
    ) -> "FeatureStage":
        """Its features are the columns that are not `hidden`, then all that the transformers make."""
        count = column_count + sum(transformer.width for transformer in transformers)
        return cls(column_count, tuple(transformers), tuple(sorted(set(range(count)) - set(hidden))))

    @cached_property
    def makers(self) -> list[Transformer | None]:
        """[value]: what makes it; None for a column."""
        return [*[None] * self.column_count, *(each for each in self.transformers for _ in range(each.width))]

    @cached_property
    def steps(self) -> list[tuple[int, Transformer]]:
        """Each transformer, after the first value that it makes."""
        firsts = accumulate((each.width for each in self.transformers), initial=self.column_count)
        return list(zip(firsts, self.transformers, strict=False))

    @cached_property
    def credits(self) -> list[Credits]:
        """[value]: every column that it depends on, with that column's share of its worth."""
        credits: list[Credits] = [{column: 1.0} for column in range(self.column_count)]
        for transformer in self.transformers:
            shares: Credits = {}
            for value, share in zip(transformer.inputs, transformer.credits, strict=True):
                for column, part in credits[value].items():
                    shares[column] = shares.get(column, 0.0) + share * part
            credits += [shares] * transformer.width
        return credits

    def to_columns(self, amounts: Floats) -> Floats:
        """[column]: the features' `amounts`, shared out by their credits."""
        totals = np.zeros(self.column_count)
        for value, amount in zip(self.outputs, amounts, strict=True):
            for column, share in self.credits[value].items():
                totals[column] += share * amount
        return totals

    def columns(self, schema: Schema) -> list[Column]:
        """[value]"""
        columns = list(schema.columns)
        for transformer in self.transformers:
            columns += transformer.columns([columns[value] for value in transformer.inputs])
        return columns

    def schema(self, schema: Schema) -> Schema:
        """The table's schema with the features for its columns."""
        columns = self.columns(schema)
        return replace(schema, columns=tuple(columns[value] for value in self.outputs))

    def values(self, x: Floats, texts: Texts | None) -> list[Floats]:
        """[value][row]"""
        values = list(x)
        for transformer in self.transformers:
            values.extend(transformer.transform([values[value] for value in transformer.inputs], texts))
        return values

    def features(self, values: list[Floats]) -> Floats:
        """[feature, row], from all the `values`."""
        return np.array([values[value] for value in self.outputs])

    def transform(self, x: Floats, texts: Texts | None) -> Floats:
        """[feature, row], from `x[column, row]`."""
        return self.features(self.values(x, texts))

    def apply(self, data: Dataset) -> Dataset:
        """The rows with the features for their columns."""
        return replace(data, schema=self.schema(data.schema), x=self.transform(data.x, data.texts), texts=None)

    def with_background(self, data: Dataset) -> "FeatureStage":
        """With quantiles of whatever its features of several columns read, from the training rows. `explain` needs
        them to tell which of the columns made a row's feature what it is; without them it goes by the credits."""
        wanted = {value for first, each in self.steps if len(self.credits[first]) > 1 for value in each.inputs}
        needed = tuple(each for first, each in self.steps if first <= max(wanted, default=-1))
        values = replace(self, transformers=needed).values(data.x, data.texts)
        background = [_quantiles(values[at], data.weight) if at in wanted else NONE for at in range(len(values))]
        return replace(self, background=tuple(background) if wanted else ())

    def typical(self, value: int) -> Floats:
        """Its part of the background."""
        return self.background[value] if value < len(self.background) else NONE

    def then(self, later: "FeatureStage") -> "FeatureStage":
        """One stage for this and a later one, whose columns are this one's features."""
        made = len(later.makers) - later.column_count
        place = [*self.outputs, *range(len(self.makers), len(self.makers) + made)]
        moved = [replace(each, inputs=tuple(place[value] for value in each.inputs)) for each in later.transformers]
        outputs = tuple(place[value] for value in later.outputs)
        known = dict(enumerate(self.background))
        known |= {place[value]: each for value, each in enumerate(later.background) if len(each)}
        background = tuple(known.get(value, NONE) for value in range(max(known, default=-1) + 1))
        return FeatureStage(self.column_count, (*self.transformers, *moved), outputs, background)

    def check(self, schema: Schema) -> None:
        require(self.column_count == len(schema.columns), "the features and the columns")
        columns = list(schema.columns)
        for each in self.transformers:
            require(each.inputs and all(0 <= value < len(columns) for value in each.inputs), "the features' inputs")
            are_shares = all(0 <= share <= 1 for share in each.credits) and abs(sum(each.credits) - 1) < 1e-9
            require(are_shares and len(each.credits) == len(each.inputs), "the features' credits")
            each.check(inputs := [columns[value] for value in each.inputs])
            columns += each.columns(inputs)
        require(self.outputs and all(0 <= value < len(columns) for value in self.outputs), "the features")
        require(len(self.background) <= len(columns), "the features' background")
        for column, typical in zip(columns, self.background, strict=False):
            require(typical.shape in ((0,), (BACKGROUND_SIZE,)), "the features' background")
            are_levels = np.isin(typical[~np.isnan(typical)], np.arange(len(column.levels))).all()
            require((are_levels or not column.levels) and not text_keys(typical).any(), "the features' background")
