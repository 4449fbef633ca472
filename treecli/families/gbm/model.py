"""A fitted gbm: the trees of all its boosters as one ensemble."""

from dataclasses import dataclass

import numpy as np

from treecli.data.schema import Schema
from treecli.families.gbm.booster import BoostedRounds
from treecli.families.gbm.objective import Objective
from treecli.model.abilities import TreePredictor
from treecli.runtime.arrays import Floats
from treecli.runtime.records import require_finite, stored
from treecli.trees.ensemble import concatenate, leaf_mask

MEASURES = ("gain", "cover", "frequency")


@stored("gbm", "link trees shares members")
@dataclass(frozen=True, eq=False)
class BoostedTrees(TreePredictor):
    shares: Floats  # [measure, column]
    members: tuple[str, ...]  # what was blended, in words

    def importances(self) -> dict[str, Floats]:
        return dict(zip(MEASURES, self.shares, strict=True))

    def summary(self, schema: Schema) -> dict[str, str | int | float]:
        sizes = {"trees": len(self.trees.depths), "leaves": int(leaf_mask(self.trees.nodes).sum())}
        return {**sizes, "boosting": "; ".join(self.members)}

    def check(self, schema: Schema) -> None:
        super().check(schema)
        require_finite(self.shares, (len(MEASURES), len(schema.columns)), "the importances")


def _as_shares(totals: Floats) -> Floats:
    sums = totals.sum(axis=1, keepdims=True)
    return totals / np.where(sums > 0, sums, 1)


def _split_shares(grown: BoostedRounds, columns: int) -> Floats:
    nodes = grown.trees.nodes
    is_split, features = ~leaf_mask(nodes), nodes["feature"].astype(np.int64)
    totals = [np.bincount(features, amounts, columns) for amounts in (grown.gains, nodes["cover"] * is_split, is_split)]
    return _as_shares(np.nan_to_num(totals)) * grown.trees.tree_weights[0]


def assemble(members: list[BoostedRounds], objective: Objective, columns: int, kinds: list[str]) -> BoostedTrees:
    shares = _as_shares(np.sum([_split_shares(grown, columns) for grown in members], axis=0))
    trees = concatenate([grown.trees for grown in members])
    trees = trees._replace(values=trees.values * objective.unit, base=objective.base)
    return BoostedTrees(objective.loss.link, trees, shares, tuple(kinds))
