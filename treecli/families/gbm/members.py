"""The members of a blend: each is one kind of model, fitted in every bag."""

from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np

from treecli.data.dataset import Dataset
from treecli.families.base import monotone_directions
from treecli.families.gbm.auto_features import AutoFeatures
from treecli.families.gbm.bagging import Bag, boost_bags, make_stopping
from treecli.families.gbm.booster import BoostedRounds
from treecli.families.gbm.defaults import Kind
from treecli.families.gbm.objective import Objective
from treecli.features.stage import FeatureStage
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.parallel import run_parallel
from treecli.runtime.progress import task
from treecli.runtime.random import derive_seed
from treecli.trees.ensemble import Ensemble, leaf_mask
from treecli.trees.predict import predict


@dataclass(frozen=True, eq=False)
class Member:
    kind: Kind
    bags: list[Bag]
    boosters: list[BoostedRounds]  # [bag]
    judged: list[Ensemble]  # as in `Boosted`
    values: list[list[int]] | None = None  # [bag]: what it reads from the pool of features; None for the columns
    weight: float = 1.0  # in the blend

    @property
    def rounds(self) -> int:
        return len(self.boosters[0].measures)

    @cached_property
    def held_out_steps(self) -> list[Floats]:
        """[part][output, row]: what it adds to the held-out rows' scores. The weight of a lone member needs none."""
        parts = [part for bag in self.bags for part in bag.held_out]
        return [predict(trees, part.x).T for trees, part in zip(self.judged, parts, strict=True)]

    def describe(self) -> str:
        parameters = self.kind.parameters
        size = f"{parameters.max_leaves} leaves" if parameters.max_leaves else f"depth {parameters.max_depth}"
        words = f"{self.rounds:,} {parameters.growth} rounds of {size} at rate {parameters.learning_rate:.2g}"
        if self.kind.is_additive:
            words = "additive curves"
        if self.values and self.kind.features:
            words += f" with {self.kind.features.describe()}"
        if len(self.boosters) > 1:
            words += f" in {len(self.boosters)} bags"
        return f"{words}, weight {self.weight:.2f}" if self.weight < 1 else words


def fit_member(data: Dataset, bags: list[Bag], objective: Objective, kind: Kind, is_strict: bool = False) -> Member:
    parameters = kind.parameters
    if not kind.is_additive:
        stopping = make_stopping(parameters.early_stopping, is_strict) if parameters.early_stopping else None
        return Member(kind, bags, *boost_bags(data, bags, objective, parameters, stopping, kind.overrun))
    from treecli.families.gbm.additive import fit_additive

    def fit(bag: Bag) -> BoostedRounds:
        grown = fit_additive(bag.rows(data), objective, parameters.monotone, bag.seed)
        advance(1)
        return grown

    with task("Additive curves", len(bags)) as advance:
        boosters = run_parallel(fit, bags)
    judged = [grown.trees for grown, bag in zip(boosters, bags, strict=True) for _ in bag.held_out]
    return Member(kind, bags, boosters, judged)


def _with_features(bag: Bag, stage: FeatureStage, name: int) -> Bag:
    return Bag(bag.train, tuple(map(stage.apply, bag.held_out)), derive_seed(bag.seed, "member", name), stage)


def fit_members(
    data: Dataset, bags: list[Bag], parts: list[Ints], objective: Objective, kinds: list[Kind]
) -> tuple[list[Member], AutoFeatures | None]:
    """The first kind's residuals on `parts[bag]`, the rows that the bags hold out, choose the others' features."""
    members = [fit_member(data, bags, objective, kind) for kind in kinds if kind.features is None]
    if len(members) == len(kinds) or len(bags) < 2:
        return members, None
    first, is_fixed = members[0], monotone_directions(kinds[0].parameters.monotone, data.schema) != 0
    is_fixed |= [name == data.schema.timeline for name in data.schema.names]  # later rows lie beyond its features too
    held_out = list(zip(parts, first.held_out_steps, strict=True))
    features = AutoFeatures(data, objective, first.boosters, held_out, is_fixed, bags[0].seed)
    for name, kind in enumerate(kinds):
        if kind.features is None:
            continue
        values = [features.draw(number, bag, kind.features, name) for number, bag in enumerate(bags)]
        if kind.is_additive or max(map(max, values)) >= len(data.x):
            own = [_with_features(bag, features.pool.stage(each), name) for bag, each in zip(bags, values, strict=True)]
            members.append(replace(fit_member(data, own, objective, kind), values=values))
    return members, features


def on_all_rows(member: Member, data: Dataset, objective: Objective, seed: int) -> Member:
    """The held-out rows have told how far to go; now learn from them too, with the first bag's features."""
    settled = msgspec.structs.replace(member.kind.parameters, trees=member.rounds, early_stopping=0)
    whole = Bag(None, (), seed, member.bags[0].stage)
    repeated = fit_member(data, [whole], objective, member.kind._replace(parameters=settled))
    return replace(repeated, values=member.values and member.values[:1], weight=member.weight)


def _split_features(grown: BoostedRounds) -> Ints:
    return grown.trees.nodes["feature"][~leaf_mask(grown.trees.nodes)]


def values_read(members: list[Member], columns: int) -> list[int]:
    """The columns, and those of the pool's features that some tree splits on."""
    read = set(range(columns))
    for member in members:
        for grown, values in zip(member.boosters, member.values or (), strict=False):
            read.update(values[feature] for feature in np.flatnonzero(np.bincount(_split_features(grown))))
    return sorted(read)


def with_weight(trees: Ensemble, weight: float) -> Ensemble:
    return trees._replace(tree_weights=np.full(len(trees.depths), weight))


def weighted_boosters(member: Member, weight: float, read: list[int]) -> list[BoostedRounds]:
    """[bag]: with this weight for each tree, and with its features numbered by their places in `read`."""
    boosters = []
    for number, grown in enumerate(member.boosters):
        trees = with_weight(grown.trees, weight)
        if member.values:
            places, nodes = np.searchsorted(read, member.values[number]), trees.nodes.copy()
            nodes["feature"][~leaf_mask(nodes)] = places[_split_features(grown)]
            trees = trees._replace(nodes=nodes)
        boosters.append(grown._replace(trees=trees))
    return boosters
