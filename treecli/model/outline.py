"""The abilities of a model that is one tree: to be read branch by branch, and to be cut back."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from treecli.data.schema import Column, Schema
from treecli.model.abilities import Predictor
from treecli.model.tasks import Task
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError

SAFE_DIGITS = 15  # any decimal this short survives being read as a double
SAME_ERROR = 1e-10  # closer than this, relatively, only rounding parts two errors


class Branch(NamedTuple):
    """A node as people see it. A list of these runs depth first from the root."""

    number: int
    parent: int | None  # its number
    depth: int
    feature: str  # that the parent splits on; empty at the root
    condition: str  # such as "< 9.725" or "in {a, b}"
    takes_missing: bool  # rows that nothing else can route come this way
    rows: int
    weight: float
    deviance: float  # squared error, or the weight that is misclassified
    value: Floats  # the mean on the fitted scale, or the classes' shares
    is_leaf: bool

    @property
    def rule(self) -> str:
        return "root" if self.parent is None else f"{self.feature} {self.condition}".strip()


@runtime_checkable
class Outlined(Protocol):
    """The ability of a predictor that is a single tree."""

    def outline(self, schema: Schema) -> list[Branch]: ...


@runtime_checkable
class Prunable(Protocol):
    """The ability of a tree that holds a sequence of its own subtrees."""

    def cp_table(self) -> pd.DataFrame:
        """`cp, nsplit, rel_error, xerror, xstd`: a row for each subtree, the smallest first."""

    def pruned(self, leaves: int) -> Predictor:
        """The largest subtree with at most this many leaves."""

    def errors(self, task: Task) -> dict[str, dict[str, float]]:
        """Such metrics as follow from the tree alone, by the kind of rows that they describe."""


def row_by_rule(xerror: Floats, xstd: Floats, rule: str) -> int:
    """The smallest subtree with the least cross-validated error, or within one standard error of it."""
    if np.isnan(xerror).any():
        raise UserError(f"The rule {rule} needs cross-validated errors, and this tree has none. Fit it with xval=10.")
    least = int(xerror.argmin())
    limit = xerror[least] + (xstd[least] if rule == "1se" else 0)
    return int(np.argmax(xerror <= limit * (1 + SAME_ERROR)))


def _as_written(column: Column, value: float) -> float:
    """The nearest value that has a brief spelling."""
    if column.kind != "number":
        with suppress(UserError):  # beyond the calendar, it is spelled as a number
            return column.parse(column.spell(value))
    return float(f"{value:.{SAFE_DIGITS}g}")


def tidy_thresholds(column: Column, thresholds: Floats, ordered_values: Floats) -> Floats:
    """Thresholds that `comparison` can spell briefly. Halfway between 9.71 and 9.74 lies 9.725 only up to rounding;
    this makes it that decimal or the next double, whichever leaves 9.725 and all the values on their sides."""
    short = np.array([_as_written(column, threshold) for threshold in thresholds.tolist()])
    tidy = np.where(short < thresholds, np.nextafter(short, np.inf), short)
    return np.where(ordered_values.searchsorted(tidy) == ordered_values.searchsorted(thresholds), tidy, thresholds)


def comparison(column: Column, threshold: float, below: bool) -> str:
    """The words for one side of a threshold. They are exact: they route every value as the model does."""
    if column.is_count:
        threshold = float(np.ceil(threshold))
    before = math.nextafter(threshold, -math.inf)
    if _as_written(column, threshold) != threshold and _as_written(column, before) == before:
        return f"{'<=' if below else '>'} {column.spell(before)}"
    return f"{'<' if below else '>='} {column.spell(threshold)}"


def membership(column: Column, codes: Iterable[int]) -> str:
    """The words for some of a category's levels; one that could be misread is quoted."""
    levels = (column.levels[code] for code in codes)
    return "in {" + ", ".join(repr(level) if set(level) & set(",{}") else level for level in levels) + "}"


def node_table(branches: list[Branch], schema: Schema, **more: Any) -> pd.DataFrame:
    """A row for each node, with `more` columns. The rule comes last, as it may be long."""
    values, target = np.array([branch.value for branch in branches]), schema.target
    columns: dict[str, Any] = {
        "node": [branch.number for branch in branches],
        "parent": pd.array([branch.parent for branch in branches], dtype="Int64"),
        "depth": [branch.depth for branch in branches],
        "leaf": [branch.is_leaf for branch in branches],
        "n": [branch.rows for branch in branches],
        "weight": [branch.weight for branch in branches],
        "deviance": [branch.deviance for branch in branches],
        "value": [target.classes[best] for best in values.argmax(axis=1)] if target.classes else values[:, 0],
    }
    if target.transform:
        columns["prediction"] = target.untransform(values[:, 0])
    columns |= {f"p_{name}": values[:, position] for position, name in enumerate(target.classes)}
    columns |= {"takes_missing": [branch.takes_missing for branch in branches], **more}
    return pd.DataFrame(columns | {"rule": [branch.rule for branch in branches]})
