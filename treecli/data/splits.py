"""Dealing rows into training and held-out parts. Every split in treecli, inner ones too, is made here, so
that groups stay together, time runs forward and classes keep their shares everywhere."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.runtime.arrays import Bools, Floats, Ints
from treecli.runtime.errors import UserError
from treecli.runtime.limits import require_memory
from treecli.runtime.naming import option
from treecli.runtime.random import generator

ENOUGH_ROWS = 4000  # held out; they give an error to about a percent
CHOOSING_BLOCKS = 5
LATEST_CUTS = np.array([0.5, 0.6, 0.7, 0.8, 0.9])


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


def blocks(data: Dataset, count: int) -> Ints:
    """For each row, one of at most `count` blocks of whole units. Rows in time order form consecutive blocks."""
    unit = units(data)
    count = min(count, int(unit.max()) + 1)
    return unit % count if data.time is None else unit * count // (unit.max() + 1)


def each_block(data: Dataset) -> list[tuple[Bools, Bools]]:
    """For choices that no row may make for itself: each block's rows, and those that choose for it. A table of one
    unit has no others."""
    block = blocks(data, CHOOSING_BLOCKS)
    return [(block == own, (block != own) | (block.max() == 0)) for own in range(block.max() + 1)]


def given_folds(data: Dataset) -> int:
    """How many folds the user's fold column makes."""
    return 0 if data.fold is None or (count := len(np.unique(data.fold))) < 2 else count


def suits_bags(data: Dataset) -> bool:
    """Whether rows out of bag can measure a model. Bags heed groups, but neither time nor the user's folds."""
    return data.time is None and not given_folds(data)


def _folds_as_groups(data: Dataset) -> Dataset:
    """The user's folds may keep related rows together, so no other split cuts one."""
    return replace(data, group=data.fold, time=None, fold=None) if given_folds(data) else data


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
    if given := given_folds(data):
        assert data.fold is not None
        require_room_for_folds(data, given)
        return [_split(data.fold != name, data.fold == name) for name in np.unique(data.fold)]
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
    data = _folds_as_groups(data)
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


def _usable(splits: list[Split]) -> list[Split]:
    return [split for split in splits if len(split.train) and len(split.test)]


def inner_splits(data: Dataset, folds: int, seed: int, *, latest_only: bool = False) -> list[Split]:
    """The splits that a family makes of its own training rows: `folds` of them, fewer if the rows allow no more,
    and none if they cannot be split. Rows in time order give just their last stretch if `latest_only`."""
    if given_folds(data) > folds:
        data = _folds_as_groups(data)
    most = given_folds(data) or most_folds(data)
    if latest_only and data.time is not None and not given_folds(data):
        return _usable([make_holdout(data, 1 / folds, seed)] if most else [])
    return _usable(make_folds(data, min(folds, most), seed) if most > 1 else [])


def folds_needed(splits: list[Split], enough_rows: int = ENOUGH_ROWS) -> int:
    """How many, from the last one back, hold out enough rows."""
    return int(np.searchsorted(np.cumsum([len(split.test) for split in reversed(splits)]), enough_rows)) + 1


def measuring_splits(data: Dataset, folds: int, seed: int, enough_rows: int = ENOUGH_ROWS) -> list[Split]:
    """Just so many inner splits as hold out enough rows. In time order they are the latest tenths of the rows, back
    to the middle at most: a model of fewer rows would say little of the one that has all."""
    if data.time is None or given_folds(data):
        splits = inner_splits(data, folds, seed)
    else:
        unit = units(data)
        splits = _usable(_forward(data, unit, LATEST_CUTS[-unit.max() :])) if unit.max() else []
    return splits[::-1][: folds_needed(splits, enough_rows)]
