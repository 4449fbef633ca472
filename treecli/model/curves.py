"""Learning curves: measures of fit after each round, tree or sweep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from treecli.model.tasks import Task
from treecli.runtime.arrays import Floats
from treecli.runtime.records import require, stored


@stored("curve", "part measure values spread")
class Curve(NamedTuple):
    part: str  # "train", "valid" or "oob"; "test" for the folds of `cv`; empty if it is no measure of rows
    measure: str
    values: Floats  # [round]
    spread: Floats | None = None  # over folds, if `values` is their mean

    @property
    def name(self) -> str:
        return f"{self.part}_{self.measure}" if self.part else self.measure


@stored("curves", "entries")
@dataclass(frozen=True, eq=False)
class Curves:
    entries: tuple[Curve, ...] = ()

    @classmethod
    def of(cls, part: str, task: Task, *values: Floats) -> "Curves":
        """From the task's `curve_measures` in turn. Any further arrays are passed over."""
        return cls(tuple(Curve(part, *pair) for pair in zip(task.curve_measures, values, strict=False)))

    @classmethod
    def by_round(cls, part: str, task: Task, rounds: Sequence[list[float]]) -> "Curves":
        """From each round's `Task.curve_values`."""
        return cls.of(part, task, *np.array(rounds).T.copy())

    def __iter__(self) -> Iterator[Curve]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __add__(self, other: "Curves") -> "Curves":
        """The other's curves take the place of any of the same name."""
        return Curves(tuple({curve.name: curve for curve in (*self, *other)}.values()))

    @property
    def rounds(self) -> int:
        return max((len(curve.values) for curve in self), default=0)

    def get(self, part: str, measure: str | None = None) -> Curve | None:
        """Without a measure, the part's first: its loss."""
        return next((curve for curve in self if curve.part == part and measure in (None, curve.measure)), None)

    def only(self, part: str) -> "Curves":
        return Curves(tuple(curve for curve in self if curve.part == part))

    @property
    def table(self) -> pd.DataFrame:
        """What `log.csv` holds."""
        columns: dict[str, np.ndarray] = {"round": np.arange(1, self.rounds + 1)}
        for curve in self:
            if curve.spread is None:
                columns[curve.name] = curve.values
            else:
                columns[f"{curve.name}_mean"], columns[f"{curve.name}_std"] = curve.values, curve.spread
        return pd.DataFrame(columns)

    def check(self) -> None:
        is_sound = all(curve.values.shape == (self.rounds,) and curve.spread is None for curve in self)
        require(is_sound, "the learning curves")


def mean_curves(folds: Sequence[Curves]) -> Curves:
    """Over folds, round by round, as the `test` curves. A fold that stopped early keeps its last value."""
    rounds, means = max(curves.rounds for curves in folds), []
    for part, measure, *_ in folds[0]:
        found = [curve.values for curves in folds if (curve := curves.get(part, measure)) and len(curve.values)]
        if len(found) == len(folds):
            padded = np.array([np.pad(values, (0, rounds - len(values)), mode="edge") for values in found])
            spread = padded.std(axis=0, ddof=min(len(folds) - 1, 1))
            means.append(Curve("test" if part == "valid" else part, measure, padded.mean(axis=0), spread))
    return Curves(tuple(means))
