"""Fitted forests and AdaBoost models."""

import hashlib
from dataclasses import dataclass

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.data.splits import units
from treecli.families.forest.bags import Bags, Sampling
from treecli.families.forest.staged import pack_rows, staged_mean
from treecli.model.abilities import TreePredictor
from treecli.runtime.arrays import Bytes, Floats
from treecli.runtime.records import require, require_finite, stored


def ordered_digest(data: Dataset) -> str:
    """Differs unless the rows, their order and their groups are the same."""
    return data.derived(
        "ordered digest", lambda: hashlib.sha256(data.row_hashes() + units(data).view("u8")).hexdigest()
    )


@stored("forest", "link trees impurity mtry sampling rows_digest")
@dataclass(frozen=True, eq=False)
class BaggedPredictor(TreePredictor):
    impurity: Floats  # [column]: the decrease of squared error or of rows × Gini impurity, averaged over trees
    mtry: int
    sampling: Sampling
    rows_digest: str

    def importances(self) -> dict[str, Floats]:
        return {"impurity": self.impurity}

    def summary(self, schema: Schema) -> dict[str, str | int | float]:
        count = len(self.trees.depths)
        return {
            "trees": count,
            "columns tried at each split": self.mtry,
            "mean leaves": round((len(self.trees.nodes) / count + 1) / 2, 1),
            "mean depth": round(float(self.trees.depths.mean()), 1),
        }

    def out_of_bag(self, data: Dataset) -> Bytes | None:
        if data.time is not None or ordered_digest(data) != self.rows_digest:
            return None
        bags = Bags(data, self.sampling)
        if not bags.leave_rows_out:
            return None
        return np.vstack([pack_rows(bags.counts(range(tree, tree + 1)) == 0) for tree in range(len(self.trees.depths))])

    def predict_out_of_bag(self, data: Dataset) -> Floats | None:
        left_out = self.out_of_bag(data)
        return None if left_out is None else staged_mean(self.trees, data, left_out).predicted

    def check(self, schema: Schema) -> None:
        super().check(schema)
        require(self.link == "identity" and len(self.trees.depths), "the trees")
        require(self.impurity.shape == (len(schema.columns),) and (self.impurity >= 0).all(), "the importances")
        require(0 < self.sampling.share <= 1 and (schema.class_count or not self.sampling.balanced), "the bags")


@stored("adaboost", "link trees impurity temperature ending")
@dataclass(frozen=True, eq=False)
class AdaboostPredictor(TreePredictor):
    impurity: Floats  # [column]: its share of each tree's decrease of impurity, averaged by the trees' votes
    temperature: float
    ending: str

    def importances(self) -> dict[str, Floats]:
        return {"impurity": self.impurity}

    def summary(self, schema: Schema) -> dict[str, str | int | float]:
        facts: dict[str, str | int | float] = {
            "method": "SAMME" if schema.class_count else "AdaBoost.R2",
            "trees": len(self.trees.depths),
            "greatest depth": int(self.trees.depths.max(initial=0)),
        }
        if schema.class_count:
            facts["temperature"] = self.temperature
        return facts | ({"ended because": self.ending} if self.ending else {})

    def check(self, schema: Schema) -> None:
        super().check(schema)
        require_finite(self.impurity, (len(schema.columns),), "the importances")
