"""Finding rows that were entered more than once, so that no split scores a model on a copy of a training row.

Rows of a few discrete columns also agree by chance. New rows will agree with them just as often, so those are not
copies, and keeping them together would make the errors too large.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from treecli.data.dataset import Dataset
from treecli.data.hashing import mix_in, value_bits
from treecli.runtime.arrays import Bools, Floats, Ints, Words, starts_of
from treecli.runtime.errors import counted
from treecli.runtime.progress import note, warn

RARE_RATE = 0.05  # equal rows are copies if chance explains less than this share of them
EXCESS = 5  # how many times more sets of copies there must be than chance would give
SAMPLED_ROWS = 2000  # for that estimate
FEWEST_DISTINCT = 10
SPIKE_SHARE, SPIKE_RATIO = 0.05, 10
MOST_DISCRETE_COPIES = 10  # where discrete rows typically come more often, they are the cells of a table
MOST_ENTRIES = 5  # times that a whole table is taken to have been entered, whatever its columns
FEWEST_GROUPS = 5


class EqualRows(NamedTuple):
    """The sets of equal rows, single ones included, in the random order of their hashes."""

    rows: Ints  # set after set, each in rising order
    sizes: Ints

    @classmethod
    def of(cls, hashes: Words) -> "EqualRows":
        return cls(np.argsort(hashes, kind="stable"), np.unique(hashes, return_counts=True)[1])

    @property
    def firsts(self) -> Ints:
        return self.rows[starts_of(self.sizes)[:-1]]


def _matching_rows(keys: np.ndarray, sizes: Ints, asked: Ints) -> Floats:
    """For each of the sets `asked`, the rows of all the sets that have its key."""
    codes, wanted = pd.factorize(keys[asked])
    return np.bincount(pd.Index(wanted).get_indexer(keys) + 1, sizes, len(wanted) + 1)[codes + 1]


def _chances(data: Dataset, sets: EqualRows, asked: Ints) -> tuple[Floats, Floats]:
    """How many rows would equal each of the sets `asked` by chance, and a score of how common its features are.

    Independent columns give one estimate of the former. Related columns agree more often, which shows in the rows
    that differ from the set in just one column. The largest estimate counts.
    """
    columns, firsts, count = data.compared_columns(), sets.firsts, len(data)

    def keys_of(column: int) -> Words:
        values, is_double = columns[column]
        salt = mix_in(np.full(1, column + 1, dtype=np.uint64), np.zeros(1, dtype=np.uint64))
        return mix_in(mix_in(salt.repeat(len(firsts)), value_bits(values[firsts], is_double)), salt)

    whole = np.zeros(len(firsts), dtype=np.uint64)  # a sum, so that a column can be taken out of it
    for column in range(len(columns)):
        whole += keys_of(column)
    independent, related, own = np.full(len(asked), np.log(count)), np.zeros(len(asked)), sets.sizes[asked]
    commonness = np.zeros(len(asked))
    for column in range(len(columns)):
        keys = keys_of(column)
        alike = _matching_rows(keys, sets.sizes, asked)
        near = _matching_rows(whole - keys, sets.sizes, asked) - own
        independent += np.log(alike / count)
        related = np.maximum(related, near * (alike - own) / np.maximum(count - alike, 1))
        if column < len(data.x):
            commonness += np.log1p(alike - own)
    return np.maximum(np.exp(np.maximum(independent, -100)), related), commonness


def _spares_rare_rows(commonness: Floats, classes: Ints, sampled: int) -> bool:
    """Of a sample of the sets, then of the repeated ones. Within a class, copying repeats rare rows as readily as
    common ones, and chance does not. That tells them apart where nested codes, as of teams within departments,
    agree more often than estimated."""
    is_rare, count = commonness <= np.quantile(commonness[:sampled], 0.25), classes.max() + 1
    rare = np.bincount(classes[:sampled], is_rare[:sampled], count)
    expected = (rare / np.bincount(classes[:sampled], minlength=count).clip(1))[classes[sampled:]].sum()
    return bool(is_rare[sampled:].sum() < 2 / 3 * expected - np.sqrt(expected))


def _are_spikes(data: Dataset, sets: EqualRows) -> Bools:
    """Sets such as the rows of all zeros, which are a common case of their own. An oversampled class has
    several large sets, so a set is compared with those of its class."""
    is_spike = sets.sizes > max(SPIKE_SHARE * len(data), SPIKE_RATIO * np.median(sets.sizes))
    if data.schema.class_count:
        classes = data.y[sets.firsts]
        for at in np.flatnonzero(is_spike):
            peers = sets.sizes[classes == classes[at]]
            is_spike[at] = len(peers) < 3 or sets.sizes[at] > SPIKE_RATIO * np.median(peers)
    return is_spike


def _are_copies(data: Dataset, sets: EqualRows) -> Bools:
    """Which sets are too large for chance; none, unless there are clearly more of them than chance would give."""
    is_copied = np.zeros(len(sets.sizes), dtype=bool)
    is_discrete = all(column.whole or column.levels for column in data.schema.columns)
    if is_discrete and np.median(sets.sizes) > MOST_DISCRETE_COPIES:
        return is_copied
    repeated = np.flatnonzero((sets.sizes > 1) & ~_are_spikes(data, sets))
    sample = np.arange(min(SAMPLED_ROWS, len(sets.sizes)))
    asked = np.concatenate([sample, repeated])
    rates, commonness = _chances(data, sets, asked)
    classes = data.y[sets.firsts[asked]].astype(np.int64) if data.schema.class_count else np.zeros_like(asked)
    if is_discrete and _spares_rare_rows(commonness, classes, len(sample)):
        return is_copied
    copied = repeated[rates[len(sample) :] < RARE_RATE * (sets.sizes[repeated] - 1)]
    by_chance = np.minimum(rates[sample], RARE_RATE).mean() * len(sets.sizes) / 2
    is_copied[copied] = len(copied) > EXCESS * by_chance + 3 * np.sqrt(by_chance)
    return is_copied


def _is_lookup(data: Dataset) -> bool:
    """Whether the target may follow from a label or two. Then a level's rows agree, and are all there is to learn."""
    return len(data.x) <= (2 if data.schema.class_count else 1) and bool(data.schema.level_counts.all())


def _find_originals(data: Dataset) -> Ints | None:
    ordered = np.sort(data.row_hashes())
    distinct = np.count_nonzero(ordered[1:] != ordered[:-1]) + 1
    if distinct == len(data) or distinct < FEWEST_DISTINCT or _is_lookup(data):
        return None
    sets = EqualRows.of(data.row_hashes())
    # If every set's size is even, the table was entered twice: sets that agree by chance are then cut into pairs.
    entries = int(np.gcd.reduce(sets.sizes))
    bundles = np.where(_are_copies(data, sets), sets.sizes, entries if entries <= MOST_ENTRIES else 1)
    if bundles.max() == 1:
        return None
    places = np.arange(len(data))
    rank = places - starts_of(sets.sizes)[:-1].repeat(sets.sizes)
    originals = np.empty_like(places)
    originals[sets.rows] = sets.rows[places - rank % bundles.repeat(sets.sizes)]
    return originals


def find_originals(data: Dataset) -> Ints | None:
    """For each row, the position of the first row that it is a copy of, or its own. None if there are no copies."""
    return data.derived("originals", lambda: _find_originals(data))


def _joined(group: Ints, originals: Ints) -> Ints:
    """Each row's group, once the groups that share copies are one: the graph's connected components."""
    root = np.arange(group.max() + 1)
    while (is_apart := (one := root[group]) != (other := root[group[originals]])).any():
        np.minimum.at(root, np.maximum(one, other)[is_apart], np.minimum(one, other)[is_apart])
        while (root[root] != root).any():
            root = root[root]
    return root[group]


def _can_be_split(joined: Ints, group: Ints) -> bool:
    before, after = np.bincount(group), np.bincount(joined)
    has_enough = np.count_nonzero(after) >= np.minimum(np.count_nonzero(before), FEWEST_GROUPS)
    return bool(has_enough and after.max() <= max(2 * before.max(), len(group) / 2))


def with_alike_grouped(data: Dataset, kinds: Ints) -> Dataset:
    """The rows with those of one kind in one group as well, unless that would leave too few groups to split."""
    _, firsts, codes = np.unique(kinds, return_index=True, return_inverse=True)
    if data.group is None:
        return data.with_groups(firsts[codes])
    group = _joined(data.group, firsts[codes])
    return data.with_groups(group) if _can_be_split(group, data.group) else data


def with_copies_grouped(data: Dataset) -> Dataset:
    """The rows with each one's copies in its group. Times and a fold column decide the splits by themselves."""
    if (originals := find_originals(data)) is None:
        return data
    if (deciding := data.time if data.fold is None else data.fold) is not None:
        if parted := int(np.sum(deciding != deciding[originals])):
            place = "at other times" if data.fold is None else "in other folds"
            copies = counted(parted, "row is a copy", "rows are copies")
            warn(f"{copies} of rows {place}. If they were entered twice, errors are optimistic: remove them.")
        return data
    copies = counted(int(np.sum(originals != np.arange(len(data)))), "row is a copy", "rows are copies")
    group = originals if data.group is None else _joined(data.group, originals)
    if data.group is not None and not _can_be_split(group, data.group):
        warn(f"{copies} of earlier rows, across too many groups to be kept together, so errors may be optimistic.")
        return data
    note(f"{copies} of earlier rows. Copies stay on one side of every split.")
    return data.with_groups(group)
