"""Dealing rows into training and held-out parts. Every split in treecli, inner ones too, is made here, so
that groups stay together, time runs forward and classes keep their shares everywhere."""

from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.runtime.arrays import Bools, Floats, Ints
from treecli.runtime.errors import UserError
from treecli.runtime.limits import require_memory
from treecli.runtime.naming import option
from treecli.runtime.random import generator


class Split(NamedTuple):
    """Row positions, each in ascending order."""

    train: Ints
    test: Ints


def _split(is_train: Bools, is_test: Bools) -> Split:
    return Split(np.flatnonzero(is_train), np.flatnonzero(is_test))


def units(data: Dataset) -> Ints:
    """For each row, the number of the unit that no split may cut: its group, its moment, or the row itself.

    With a time column units are numbered in time order, a group by its last moment.
    """
    if data.group is None:
        return np.arange(len(data)) if data.time is None else np.unique(data.time, return_inverse=True)[1]
    groups = np.unique(data.group, return_inverse=True)[1]
    if data.time is None:
        return groups
    ends: Floats = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(ends, groups, data.time)
    return np.unique(ends[groups], return_inverse=True)[1]


def _dealing_order(data: Dataset, unit: Ints, seed: int) -> Ints:
    """The units shuffled, then sorted by class, so that dealing them in turn stratifies."""
    order = generator(seed, "split").permutation(unit.max() + 1)
    if not data.schema.class_count:
        return order
    unit_class = np.zeros(len(order), dtype=np.uint16)
    unit_class[unit] = data.y
    return order[np.argsort(unit_class[order], kind="stable")]


def _deal(data: Dataset, unit: Ints, count: int, seed: int) -> Ints:
    """Each row's fold."""
    order = _dealing_order(data, unit, seed)
    if data.group is not None:  # large groups first, so that folds come out of a size
        order = order[np.argsort(-np.log2(np.bincount(unit))[order].astype(int), kind="stable")]
    unit_fold = np.empty_like(order)
    unit_fold[order] = np.arange(len(order)) % count
    return unit_fold[unit]


def _forward(data: Dataset, unit: Ints, shares: Floats) -> list[Split]:
    """Cut the timeline at these shares of the rows; each stretch is tested on a fit to those before it."""
    last = unit.max()
    steps = np.arange(len(shares))
    cuts = np.searchsorted(np.cumsum(np.bincount(unit)), shares * len(unit), side="right")
    cuts = np.clip(np.maximum.accumulate(cuts - steps), 1, last - steps[-1]) + steps  # no stretch is empty
    assert data.time is not None
    splits = []
    for start, stop in zip(cuts, [*cuts[1:], last + 1], strict=True):
        is_train = unit < start
        # A group's early rows may precede the training rows; testing on them would look back in time.
        is_later = data.time > data.time[is_train].max()
        splits.append(_split(is_train, (unit >= start) & (unit < stop) & is_later))
    return splits


def most_folds(data: Dataset) -> int:
    """The largest number of folds that these rows allow; under 2, they cannot be split at all."""
    return int(units(data).max()) + (data.time is None)


def require_room_for_folds(data: Dataset, count: int) -> None:
    """Each fold lists all the rows."""
    require_memory(8 * count * len(data), f"{count:,} folds of {len(data):,} rows", "Use fewer folds or repeats.")


def make_folds(data: Dataset, count: int, seed: int) -> list[Split]:
    """`count` folds; or those of the fold column, if the data has one."""
    if data.fold is not None and len(names := np.unique(data.fold)) > 1:
        require_room_for_folds(data, len(names))
        return [_split(data.fold != name, data.fold == name) for name in names]
    if count > most_folds(data):
        what = "moments" if data.time is not None else "groups" if data.group is not None else "rows"
        raise UserError(f"There are too few {what} for {count} folds. Give more data, or fewer {option('folds')}.")
    require_room_for_folds(data, count)
    unit = units(data)
    if data.time is not None:
        return _forward(data, unit, np.arange(1, count + 1) / (count + 1))
    fold = _deal(data, unit, count, seed)
    return [_split(fold != index, fold == index) for index in range(count)]


def make_holdout(data: Dataset, share: float, seed: int) -> Split:
    """Set about `share` of the rows aside: the latest ones, if there is a time column."""
    unit = units(data)
    if unit.max() == 0:
        raise UserError("No rows can be held out: there is only one row, group or moment.")
    if data.time is not None:
        return _forward(data, unit, np.array([1 - share]))[0]
    order = _dealing_order(data, unit, seed)
    count = int(np.clip(round(share * len(order)), 1, len(order) - 1))
    is_held = np.zeros(len(order), dtype=bool)
    is_held[order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]] = True
    return _split(~is_held[unit], is_held[unit])


def inner_splits(data: Dataset, folds: int, seed: int, *, latest_only: bool = False) -> list[Split]:
    """The splits that a family makes of its own training rows: `folds` of them, fewer if the rows allow no more,
    and none if they cannot be split. Rows in time order give just their last stretch if `latest_only`."""
    most = most_folds(data)
    if latest_only and data.time is not None:
        splits = [make_holdout(data, 1 / folds, seed)] if most else []
    else:
        splits = make_folds(data, min(folds, most), seed) if most > 1 else []
    return [split for split in splits if len(split.train) and len(split.test)]
