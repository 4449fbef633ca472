"""Drawing the rows that each tree sees."""

from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.splits import units
from treecli.runtime.arrays import Floats, Ints, Words, starts_of
from treecli.runtime.jit import kernel
from treecli.runtime.random import below, derive_seed, uniform
from treecli.runtime.records import stored

HEAVIEST_ROWS, HEAVIEST_SHARE = 20, 0.01  # so many outstanding weights do not make all other rows count as light


@stored("bag_sampling", "seed share replace balanced")
class Sampling(NamedTuple):
    """How bags are drawn. With the training rows, this is enough to draw them again."""

    seed: int
    share: float
    replace: bool
    balanced: bool


class Strata(NamedTuple):
    """Units (rows, or whole groups) to draw from: one stratum, or one a class."""

    members: Ints  # the units, stratum after stratum
    starts: Ints  # [stratum + 1]
    draws: int  # from each stratum
    replace: bool


@kernel
def _draw(strata: Strata, seeds: Words, counts: np.ndarray) -> None:
    for bag in range(len(seeds)):
        random = seeds[bag : bag + 1]
        for stratum in range(len(strata.starts) - 1):
            members, wanted = strata.members[strata.starts[stratum] : strata.starts[stratum + 1]], strata.draws
            if strata.replace:
                for _ in range(wanted):
                    counts[bag, members[below(random, len(members))]] += 1
            else:
                for position in range(len(members)):
                    is_taken = below(random, len(members) - position) < wanted
                    counts[bag, members[position]] = is_taken
                    wanted -= is_taken


def tree_seeds(seed: int, purpose: str, trees: range) -> Words:
    return np.array([derive_seed(seed, purpose, tree) for tree in trees], dtype=np.uint64)


def _stratum_of_units(data: Dataset, unit: Ints) -> Ints:
    """A unit of several classes counts for the rarest of them."""
    labels = data.y.astype(np.int64)
    rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    stratum = np.zeros(unit.max() + 1, dtype=np.int64)
    np.maximum.at(stratum, unit, rarity[labels])
    return stratum


class Bags:
    """Each tree's sample, which depends only on the seed and the tree's number."""

    def __init__(self, data: Dataset, sampling: Sampling) -> None:
        unit = units(data)
        stratum = _stratum_of_units(data, unit) if sampling.balanced else np.zeros(unit.max() + 1, dtype=np.int64)
        sizes = np.bincount(stratum)
        sizes = sizes[sizes > 0]
        draws = max(round(sampling.share * int(sizes.min())), 1)
        self.strata = Strata(np.argsort(stratum, kind="stable"), starts_of(sizes), draws, sampling.replace)
        self.unit = None if data.group is None and data.time is None else unit
        self.seed = sampling.seed

    @property
    def leave_rows_out(self) -> bool:
        sizes = np.diff(self.strata.starts)
        return bool(sizes.max() > (1 if self.strata.replace else self.strata.draws))

    def counts(self, trees: range) -> np.ndarray:
        """[tree, row]: the times that the row is drawn."""
        counts = np.zeros((len(trees), len(self.strata.members)), dtype=np.uint32)
        _draw(self.strata, tree_seeds(self.seed, "bag", trees), counts)
        return counts if self.unit is None else counts.take(self.unit, axis=1)


@kernel
def _thin(chances: Floats, seeds: Words, counts: np.ndarray, kept: np.ndarray) -> None:
    for bag in range(len(seeds)):
        random = seeds[bag : bag + 1]
        for row in range(len(chances)):
            kept[bag, row] = counts[bag, row] * (uniform(random) < chances[row])


class Thinning(NamedTuple):
    """Weights as chances of staying in a bag. A tree that parts every row from the others gives each a leaf
    whatever its weight, so a light row can only count for less by being in fewer trees."""

    chances: Floats | None  # [row]; None if every row stays
    weight: Floats  # [row]: what it weighs if it stays, so that on average it has its own weight

    def apply(self, counts: np.ndarray, seed: int, trees: range) -> np.ndarray:
        if self.chances is None:
            return counts
        kept = np.empty_like(counts)
        _thin(self.chances, tree_seeds(seed, "thinning", trees), counts, kept)
        is_empty = ~kept.any(axis=1)
        kept[is_empty] = counts[is_empty]
        return kept

    @property
    def gain_unit(self) -> float:
        """The mean of `weight`, in units of the rows' own mean weight."""
        return 1.0 if self.chances is None else float(1 / np.average(self.chances, weights=self.weight))


def plan_thinning(weight: Floats, bags: Bags) -> Thinning:
    """Rows from the typical weight up always stay. That is Σw² / Σw, which leaves about Kish's effective size."""
    if weight.min() == weight.max() or not bags.leave_rows_out:
        return Thinning(None, weight)
    rank = -1 - min(max(HEAVIEST_ROWS, int(HEAVIEST_SHARE * len(weight))), len(weight) // 2)
    ceiling = np.partition(weight, rank)[rank]
    capped = np.minimum(weight, ceiling) / ceiling
    typical = ceiling * np.average(capped, weights=capped)
    return Thinning(np.minimum(weight, typical) / typical, np.maximum(weight, typical) / weight.max())
