"""What a model remembers of its table: columns, kinds, levels, classes and transform."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

import numpy as np

from treecli.config.losses import Loss, MetricName, TaskName
from treecli.config.schema import DateOrder, DecimalMark, Transform
from treecli.data.names import LevelIndex, NameIndex
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import UserError, suggestion
from treecli.runtime.records import NOT_STORED, stored

Kind = Literal["number", "category", "date", "time", "text"]
LabelType = Literal["text", "whole", "number", "flag"]

LABEL_DTYPES = {"text": object, "whole": np.int64, "number": np.float64}
LARGEST_LOG = 600.0  # beyond that of any target, and still finite
EPOCH = datetime(1970, 1, 1)
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
EXAMPLES = {"number": "12.5", "date": "2024-01-31 or 2024-01-31 18:30", "time": "18:30"}


def _spell_clock(milliseconds: int) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    seconds = f":{rest / 1000:06.3f}".removesuffix(".000") if rest else ""
    return f"{minutes // 60:02}:{minutes % 60:02}{seconds}"


def _spell_date(days: float) -> str:
    whole_days, milliseconds = divmod(round(days * 86_400_000), 86_400_000)
    return f"{(EPOCH + whole_days * DAY).date()} {_spell_clock(milliseconds)}".removesuffix(" 00:00")


def _parse_date(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return ((moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment) - EPOCH) / DAY


def _parse_clock(text: str) -> float:
    hours, _, rest = text.partition(":")
    minutes, _, seconds = rest.partition(":")
    return timedelta(hours=float(hours), minutes=int(minutes or 0), seconds=float(seconds or 0)) / HOUR


@stored("column", "name kind levels whole missing unit latest has_words is_named_text")
@dataclass(frozen=True)
class Column:
    """A feature. A category is encoded as its level's position, a date (with any time of day) as days
    since 1970, a time of day as hours; a missing value, an unseen level or free text as NaN (see `data.texts`)."""

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    whole: bool = False  # every training value was a whole number
    missing: int = 0  # training rows without a value
    unit: str = ""  # what stood beside every number, such as "kg" or "%"
    latest: float | None = None  # its last training value, if it tells when a row happened
    has_words: bool = False  # its spelling may give features: free text, or a category of many rare levels
    is_named_text: bool = False  # the user has asked for those features
    is_count: bool = field(default=False, metadata=NOT_STORED)  # a feature that can only be a whole number

    def spell(self, value: float) -> str:
        """An encoded value as a user would write it; dates and times to the millisecond."""
        if np.isnan(value):
            return ""
        if self.kind == "category":
            return self.levels[int(value)]
        with suppress(OverflowError):  # beyond the calendar, it stays a number
            if self.kind == "date":
                return _spell_date(value)
            if self.kind == "time":
                return _spell_clock(round(value * 3_600_000))
        return repr(float(value)).removesuffix(".0")

    def parse(self, text: str) -> float:
        """The encoded value of a user's text: the inverse of `spell`."""
        if not (text := text.strip()):
            return np.nan
        if self.kind == "category":
            if (level := LevelIndex(self.levels).get(text)) is None:
                raise UserError(f"{self.name!r} has no level {text!r}. {suggestion(text, self.levels)}")
            return float(level)
        if self.kind == "text":
            raise UserError(f"{self.name!r} is free text, so it cannot be set to a value.")
        try:
            if self.kind == "number":
                return float(text.removesuffix(self.unit))
            return _parse_date(text) if self.kind == "date" else _parse_clock(text)
        except (ValueError, OverflowError):
            example = EXAMPLES[self.kind]
            raise UserError(f"{self.name!r} takes a {self.kind} such as {example}, not {text!r}.") from None


@stored("loss_metric", "name shape")
class LossMetric(NamedTuple):
    """The metric that a loss calls for, where RMSE would judge it unfairly."""

    name: MetricName
    shape: float = 0.0  # the quantile, or the variance power

    @classmethod
    def of(cls, loss: Loss | None) -> "LossMetric | None":
        if loss is None or loss.metric is None:
            return None
        return cls(loss.metric, 0.0 if loss.metric == "mae" else loss.shape)


@stored("target", "name task classes transform unit label_type loss_metric")
@dataclass(frozen=True)
class Target:
    name: str
    task: TaskName
    classes: tuple[str, ...] = ()  # of two, the second is the positive one
    transform: Transform | None = None
    unit: str = ""
    label_type: LabelType = "text"
    loss_metric: LossMetric | None = None

    @property
    def labels(self) -> np.ndarray:
        """The classes as values that compare equal to the user's own: 1 rather than "1"."""
        if self.label_type == "flag":
            return np.array([name == "True" for name in self.classes])
        return np.array(self.classes, dtype=object).astype(LABEL_DTYPES[self.label_type])

    def find_class(self, label: str, where: str) -> int:
        """The position of the class that a user means by `label`. `where` names the option."""
        if (position := LevelIndex(self.classes).get(label)) is None:
            raise UserError(f"{where}: {self.name!r} has no class {label!r}. {suggestion(label, self.classes)}")
        return position

    def untransform(self, values: Floats) -> Floats:
        """From the scale that the model fits to the target's own units."""
        return np.exp(np.minimum(values, LARGEST_LOG)) if self.transform == "log" else values


@stored(
    "schema",
    "columns target weight offset left_out missing decimal date_order doubles groups_recur timeline derived sources",
)
@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    target: Target
    weight: str | None = None
    offset: str | None = None
    left_out: tuple[tuple[str, str], ...] = ()  # (column, why)
    missing: tuple[str, ...] = ()  # the user's own spellings of a missing value
    # How the training file was spelled. These settle only what a later file leaves open.
    decimal: DecimalMark | None = field(default=None, compare=False)
    date_order: DateOrder | None = field(default=None, compare=False)
    # Rows are recognised by their values in single precision, but for these columns. A model of treecli 0.1 has None:
    # it knows its rows bit for bit, and its splits took no account of copies.
    doubles: tuple[str, ...] | None = field(default=None, compare=False)
    groups_recur: bool = False  # through time, so the group column has no say in the splits
    timeline: str | None = None  # the column that the rows run along, whose trend must prove itself on later rows
    derived: tuple[str, ...] | None = None  # the user's own columns, each as NAME=EXPRESSION
    sources: tuple[Column, ...] | None = None  # the table's columns that those read: name, kind and unit

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def find(self, name: str) -> int:
        """The position of the feature that a user means by `name`, or an error that says why there is none."""
        index = NameIndex(self.names)
        if not index.matches(name):
            others = [(self.target.name, "it is the target"), *self.left_out]
            if found := NameIndex([other for other, _ in others]).matches(name):
                raise UserError(f"The model does not use {name!r} as a feature: {others[found[0]][1]}.")
        return index.find(name, "feature")

    @property
    def level_counts(self) -> Ints:
        """Each column's number of levels: 0 unless it is a category."""
        return np.array([len(column.levels) for column in self.columns], dtype=np.int64)

    @property
    def class_count(self) -> int:
        """0 for regression."""
        return len(self.target.classes)
