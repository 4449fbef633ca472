"""Columns that cannot bear on the target, for real ones to beat: shuffled copies, and random probes."""

from dataclasses import replace
from itertools import count, islice

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.names import NameIndex
from treecli.data.schema import Column
from treecli.data.texts import text_keys
from treecli.runtime.arrays import Bools, Floats, Ints
from treecli.runtime.limits import require_memory
from treecli.runtime.naming import option
from treecli.runtime.random import generator


def _spare_names(data: Dataset, stem: str, wanted: int) -> list[str]:
    taken = NameIndex([*data.schema.names, *(name for name, _ in data.schema.left_out)])
    return list(islice((name for number in count(1) if not taken.matches(name := f"{stem}_{number}")), wanted))


def _widened(data: Dataset, columns: list[Column], x: Floats) -> Dataset:
    schema = replace(data.schema, columns=(*data.schema.columns, *columns))
    return replace(data, schema=schema, x=np.vstack([data.x, x]))


class _Groups:
    def __init__(self, x: Floats, group: Ints) -> None:
        _, first_rows, self.of_row = np.unique(group, return_index=True, return_inverse=True)
        self.count, self.first_values = len(first_rows), x[:, first_rows]
        firsts = self.first_values[:, self.of_row]
        same_text = np.isnan(x) & np.isnan(firsts) & (text_keys(x) == text_keys(firsts))
        self.is_constant: Bools = np.asarray(((x == firsts) | same_text).all(axis=1))


def _shuffled_between(x: Floats, groups: _Groups, random: np.random.Generator) -> Floats:
    """Each group takes another's values. A column that tells groups apart can match their effects by chance far
    better than one that is shuffled row by row, so its copy must have the same chance."""
    shuffled, by_group = np.empty_like(x), np.argsort(groups.of_row, kind="stable")
    for column, values in enumerate(x):
        donors = random.permutation(groups.count)[groups.of_row]
        if groups.is_constant[column]:
            shuffled[column] = groups.first_values[column, donors]
        else:
            shuffled[column, by_group] = values[np.lexsort((random.random(len(values)), donors))]
    return shuffled


def with_copies(data: Dataset, seed: int, draw: int) -> Dataset:
    """The columns, then a shuffled copy of each: as many values, levels and blanks, and no bearing on the target."""
    names, random = _spare_names(data, "shuffled", len(data.x)), generator(seed, "copies", draw)
    columns = [replace(column, name=name) for column, name in zip(data.schema.columns, names, strict=True)]
    if data.group is None:
        return _widened(data, columns, random.permuted(data.x, axis=1))
    return _widened(data, columns, _shuffled_between(data.x, _Groups(data.x, data.group), random))


def constant_in_groups(data: Dataset) -> Bools:
    """[column]"""
    return np.zeros(len(data.x), dtype=bool) if data.group is None else _Groups(data.x, data.group).is_constant


def with_probes(data: Dataset, probes: int, seed: int) -> Dataset:
    """The columns, then so many of normal random numbers for each kind of column: one number for each row, or one
    for each group."""
    require_memory(probes * (48 * len(data) + 20_000), f"{probes:,} probes", f"Use fewer {option('probes')}.")
    kinds = np.unique(constant_in_groups(data))
    x = generator(seed, "probes").normal(size=(len(kinds) * probes, len(data)))
    if data.group is not None and kinds[-1]:
        x[-probes:] = x[-probes:, np.unique(data.group, return_inverse=True)[1]]
    return _widened(data, [Column(name) for name in _spare_names(data, "random", len(x))], x)
