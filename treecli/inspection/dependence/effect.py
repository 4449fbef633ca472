"""The effect of one or two columns under one or more models, and its tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from treecli.data.dataset import Dataset
from treecli.data.schema import Target
from treecli.inspection.dependence.grid import Grid
from treecli.inspection.dependence.partial import Dependence
from treecli.inspection.naming import free_names
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, Ints

BAND_LEVEL = 0.9


@dataclass(frozen=True, eq=False)
class Effect:
    """`table` has the means, `ice` each row's curve, and `cluster_table` the clusters' means."""

    by_model: dict[str, Dependence]  # the grids, rows, curves and clusters are those of the first
    rows: Dataset
    is_centred: bool = False
    has_points: bool = False  # the rows are to be drawn too
    level: float = BAND_LEVEL  # of credible bands
    clusters: Ints | None = None  # [row]
    steps: Dependence | None = None  # a lone tree's exact effect: at the least value, each cut, and the greatest

    @property
    def first(self) -> Dependence:
        return next(iter(self.by_model.values()))

    @property
    def grids(self) -> tuple[Grid, ...]:
        return self.first.grids

    @property
    def target(self) -> Target:
        return self.first.target

    @property
    def names(self) -> list[str]:
        return [grid.column.name for grid in self.grids]

    @property
    def scale(self) -> str:
        """What the curves measure."""
        what = task_of(self.target).prediction_words
        return f"change in mean {what}" if self.is_centred else f"mean {what}"

    @property
    def remarks(self) -> list[str]:
        """What a reader must know about the points."""
        return [
            f"Every {grid.column.name} on the grid is {grid.shared}, so that shorter cycles do not blur the trend."
            for grid in self.grids
            if grid.shared
        ]

    @property
    def outputs(self) -> list[int]:
        """Those worth drawing: of two classes, the positive one."""
        return task_of(self.target).telling_outputs

    @cached_property
    def counts(self) -> Ints:
        """[*grid]: how many rows lie nearest to each point."""
        cells = np.array([grid.nearest(grid.read(self.rows.x)) for grid in self.grids])
        counts = np.zeros([len(grid.values) for grid in self.grids], dtype=np.int64)
        np.add.at(counts, tuple(cells[:, (cells >= 0).all(axis=0)]), 1)
        return counts

    def cluster_means(self) -> list[tuple[float, Floats]]:
        """Each cluster's share of the weight, and its mean curve [point, output]."""
        if self.clusters is None or self.first.curves is None:
            return []
        weights = [self.rows.weight * (self.clusters == number) for number in range(self.clusters.max() + 1)]
        curves, total = self.first.curves, self.rows.weight.sum()
        return [(weight.sum() / total, np.einsum("r,rpo->po", weight / weight.sum(), curves)) for weight in weights]

    def _frame(self, before: dict[str, Any], predicted: Floats, after: dict[str, Any]) -> pd.DataFrame:
        """For `predicted[curve, point, output]`; `before` has a value a curve, and `after` one a point."""
        curves, points, outputs = predicted.shape
        headers = task_of(self.target).output_names
        results = dict(zip(headers, predicted.reshape(-1, outputs).T, strict=True)) | after
        places = np.tile(np.indices([len(grid.values) for grid in self.grids]).reshape(-1, points), curves)
        names = free_names(self.names, [*before, *results], " (value)")
        values = {name: grid.spelled().take(at) for name, grid, at in zip(names, self.grids, places, strict=True)}
        return pd.DataFrame({name: np.repeat(each, points) for name, each in before.items()} | values | results)

    @property
    def table(self) -> pd.DataFrame:
        """The grid's columns, then `prediction` or `p_<class>`. Several models add `model`, posterior draws
        `lower` and `upper`, and two columns `rows`, the count of rows in the cell."""
        models, after = list(self.by_model.values()), {}
        bands = [each.band(self.level) for each in models]
        if any(band is not None for band in bands):
            nothing = np.full((2, len(self.first.mean)), np.nan)
            after["lower"], after["upper"] = np.hstack([nothing if band is None else band for band in bands])
        if len(self.grids) == 2:
            after["rows"] = np.tile(self.counts.ravel(), len(models))
        before = {"model": list(self.by_model)} if len(models) > 1 else {}
        return self._frame(before, np.array([each.mean for each in models]), after)

    @property
    def ice(self) -> pd.DataFrame | None:
        """`row` (counted from 1), any `cluster`, the grid's column and the row's prediction there."""
        if self.first.curves is None:
            return None
        before = {"row": self.rows.row + 1} | ({} if self.clusters is None else {"cluster": self.clusters + 1})
        return self._frame(before, self.first.curves, {})

    @property
    def cluster_table(self) -> pd.DataFrame | None:
        """`cluster`, its `share` of the rows, the grid's column and the cluster's mean prediction there."""
        if not (found := self.cluster_means()):
            return None
        shares, means = zip(*found, strict=True)
        return self._frame({"cluster": np.arange(len(found)) + 1, "share": shares}, np.array(means), {})


def joint_table(effects: list[Effect]) -> pd.DataFrame:
    """The tables of several columns as one, with `feature` and `value` in place of the grid's column."""
    tables = []
    for effect in effects:
        table, (grid,) = effect.table, effect.grids
        place = int(len(effect.by_model) > 1)
        table = table.drop(columns=table.columns[place])
        table.insert(place, "feature", grid.column.name)
        table.insert(place + 1, "value", [grid.column.spell(value) for value in grid.values] * len(effect.by_model))
        tables.append(table)
    return pd.concat(tables, ignore_index=True)
