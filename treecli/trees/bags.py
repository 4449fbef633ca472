"""Drawing the rows that each tree sees."""

from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.splits import units
from treecli.runtime.arrays import Ints, Words
from treecli.runtime.kernel import kernel
from treecli.runtime.layout import starts_of
from treecli.runtime.random import below, derive_seed


class Sampling(NamedTuple):
    """How bags are drawn. With the training rows, this is enough to draw them again."""

    seed: int
    share: float
    replace: bool
    balanced: bool


class Urns(NamedTuple):
    """Units (rows, or whole groups) to draw from: one urn, or one a class."""

    members: Ints  # the units, urn after urn
    starts: Ints  # [urn + 1]
    draws: int  # from each urn
    replace: bool


@kernel
def _draw(urns: Urns, seeds: Words, counts: np.ndarray) -> None:
    for bag in range(len(seeds)):
        random = seeds[bag : bag + 1]
        for urn in range(len(urns.starts) - 1):
            members, wanted = urns.members[urns.starts[urn] : urns.starts[urn + 1]], urns.draws
            if urns.replace:
                for _ in range(wanted):
                    counts[bag, members[below(random, len(members))]] += 1
            else:
                for position in range(len(members)):
                    is_taken = below(random, len(members) - position) < wanted
                    counts[bag, members[position]] = is_taken
                    wanted -= is_taken


def tree_seeds(seed: int, purpose: str, trees: range) -> Words:
    return np.array([derive_seed(seed, purpose, tree) for tree in trees], dtype=np.uint64)


def _urn_of_units(data: Dataset, unit: Ints) -> Ints:
    """A unit of several classes counts for the rarest of them."""
    labels = data.y.astype(np.int64)
    rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    urn = np.zeros(unit.max() + 1, dtype=np.int64)
    np.maximum.at(urn, unit, rarity[labels])
    return urn


class Bags:
    """Each tree's sample, which depends only on the seed and the tree's number."""

    def __init__(self, data: Dataset, sampling: Sampling) -> None:
        unit = units(data)
        urn = _urn_of_units(data, unit) if sampling.balanced else np.zeros(unit.max() + 1, dtype=np.int64)
        sizes = np.bincount(urn)
        sizes = sizes[sizes > 0]
        draws = max(round(sampling.share * int(sizes.min())), 1)
        self.urns = Urns(np.argsort(urn, kind="stable"), starts_of(sizes), draws, sampling.replace)
        self.unit = None if data.group is None and data.time is None else unit
        self.seed = sampling.seed

    @property
    def leave_rows_out(self) -> bool:
        sizes = np.diff(self.urns.starts)
        return bool(sizes.max() > (1 if self.urns.replace else self.urns.draws))

    def counts(self, trees: range) -> np.ndarray:
        """[tree, row]: the times that the row is drawn."""
        counts = np.zeros((len(trees), len(self.urns.members)), dtype=np.uint32)
        _draw(self.urns, tree_seeds(self.seed, "bag", trees), counts)
        return counts if self.unit is None else counts.take(self.unit, axis=1)
