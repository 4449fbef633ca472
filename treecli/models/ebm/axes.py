"""Choosing each column's cells, from its values alone: the target has no say, so held-out rows stay unseen."""

import numpy as np

from treecli.data.binning import choose_bins
from treecli.data.dataset import Dataset
from treecli.models.lookup import Axis
from treecli.runtime.arrays import Floats
from treecli.runtime.executor import run_parallel


def _number_axis(column: int, values: Floats, most: int) -> Axis:
    ordered = np.sort(values[~np.isnan(values)])
    lowest, highest, cuts = np.empty((3, min(most, len(values)) + 1))
    count = choose_bins(ordered, lowest, highest, cuts)
    finite = ordered[np.isfinite(ordered)]
    low, high = (float(finite[0]), float(finite[-1])) if len(finite) else (0.0, 0.0)
    return Axis(column, cuts[2:count].copy(), np.empty(0, dtype=np.int64), low, high)


def _category_axis(column: int, values: Floats, levels: int, most: int) -> Axis:
    """If there are more than `most` levels, the rarest share the last cell."""
    cells = np.arange(1, levels + 1)
    if levels > most:
        counts = np.bincount(values[~np.isnan(values)].astype(np.int64), minlength=levels)
        common = np.sort(np.argsort(-counts, kind="stable")[: most - 1])
        cells = np.where(counts > 0, most, 0)
        cells[common] = np.arange(1, most)
    return Axis(column, np.empty(0), cells)


def make_axes(data: Dataset, most_bins: int, *, merge_levels: bool) -> list[Axis]:
    """An axis for each column, made once however many models are fitted to these rows."""
    level_counts = data.schema.level_counts

    def make_axis(column: int) -> Axis:
        if levels := int(level_counts[column]):
            return _category_axis(column, data.x[column], levels, most_bins if merge_levels else levels)
        return _number_axis(column, data.x[column], most_bins)

    return data.derived(("axes", most_bins, merge_levels), lambda: run_parallel(make_axis, range(len(data.x))))
