"""A fitted CART tree, and what it can say of itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd

from treecli.data.schema import Schema
from treecli.families.cart.grower import SortedRows
from treecli.families.cart.pruning import CpRows, row_by_leaves, surviving
from treecli.families.cart.state import BLANK_SPLIT, LEFT, RIGHT, Growing, Record, Splits
from treecli.families.single_tree import require_same
from treecli.model.abilities import TreePredictor
from treecli.model.outline import Branch, comparison, membership, node_table, tidy_thresholds
from treecli.model.tasks import Task
from treecli.runtime.arrays import Floats, Ints, starts_of, stretches
from treecli.runtime.records import require, require_finite, stored
from treecli.trees.ensemble import NODE, SURROGATE, Ensemble, Ranks, make_ensemble

TREE_NODE = np.dtype(
    [
        *((name, np.int64) for name in ("left", "first_split", "competitors", "surrogates", "rows")),
        *((name, np.float64) for name in ("weight", "risk", "complexity")),  # complexity as a share, like cp
        ("missing_right", np.bool_),
    ]
)
TreeNodes = Annotated[np.ndarray, TREE_NODE]


@stored("cart_tree", "nodes values splits ranks")
class BinaryTree(NamedTuple):
    nodes: TreeNodes  # `left` is 0 in a leaf
    values: Floats  # [node, output]
    splits: Splits  # for each inner node: its own, its competitors, its surrogates
    ranks: Ranks


def node_values(tree: Growing, training_set: SortedRows) -> Floats:
    sums = tree.sums
    return sums[:, :-1] / sums[:, -1:] if training_set.classes else sums[:, :1] * training_set.y_unit


def surrogate_positions(nodes: TreeNodes) -> Ints:
    return stretches(nodes["first_split"] + 1 + nodes["competitors"], nodes["surrogates"])


def _tidied(splits: Splits, training_set: SortedRows, schema: Schema) -> Splits:
    splits = splits.copy()
    for column in np.unique(splits["feature"][~splits["by_level"]]):
        on_column = splits["feature"] == column
        ordered_values = training_set.table.x[column][training_set.ordered[column]]
        splits["threshold"][on_column] = tidy_thresholds(
            schema.columns[column], splits["threshold"][on_column], ordered_values
        )
    return splits


def finish(grown: Growing, training_set: SortedRows, schema: Schema) -> BinaryTree:
    """The kernel's tree in the data's own units."""
    nodes, risk_unit = (
        np.zeros(len(grown.nodes), dtype=TREE_NODE),
        training_set.weight_unit * training_set.y_unit * training_set.y_unit,
    )
    is_inner = grown.nodes["left"] > 0
    for name in ("left", "first_split", "competitors", "surrogates", "missing_right"):
        nodes[name][is_inner] = grown.nodes[name][is_inner]
    nodes["rows"] = grown.nodes["stop"] - grown.nodes["start"]
    nodes["weight"] = grown.nodes["weight"] * training_set.weight_unit
    nodes["complexity"] = is_inner * grown.nodes["complexity"] / (grown.nodes["risk"][0] or 1.0)
    splits = _tidied(grown.splits, training_set, schema)
    is_gain = np.ones(len(splits), dtype=bool)
    is_gain[surrogate_positions(nodes)] = False
    with np.errstate(over="ignore", invalid="ignore"):  # a deviance beyond a double's range is only ever shown
        nodes["risk"] = grown.nodes["risk"] * risk_unit
        splits["score"][is_gain] *= risk_unit
    return BinaryTree(nodes, node_values(grown, training_set), splits, grown.ranks.copy())


def cut_back(tree: BinaryTree, cp: float) -> BinaryTree:
    """The tree without the branches whose complexity is at most `cp`."""
    is_kept, is_inner = surviving(tree.nodes, cp)
    nodes = tree.nodes.copy()
    for name in ("left", "first_split", "competitors", "surrogates", "complexity", "missing_right"):
        nodes[name][~is_inner] = 0
    counts = is_inner + nodes["competitors"] + nodes["surrogates"]
    positions = stretches(nodes["first_split"], counts)
    splits = tree.splits[positions]
    nodes["first_split"] = is_inner * (np.cumsum(counts) - counts)
    nodes["left"] = (np.cumsum(is_kept) - 1)[nodes["left"]]
    slots = np.append(tree.splits["slot"][tree.splits["by_level"]], len(tree.ranks)).astype(np.int64)
    slots.sort()  # the stretches lie end to end, so each runs up to the next
    starts = splits["slot"][splits["by_level"]].astype(np.int64)
    lengths = slots[slots.searchsorted(starts) + 1] - starts
    splits["slot"][splits["by_level"]] = np.cumsum(lengths) - lengths
    return BinaryTree(nodes[is_kept], tree.values[is_kept], splits, tree.ranks[stretches(starts, lengths)])


def as_ensemble(tree: BinaryTree) -> Ensemble:
    is_inner, positions = tree.nodes["left"] > 0, np.arange(len(tree.nodes))
    nodes = np.zeros(len(tree.nodes), dtype=NODE)
    nodes["threshold"], nodes["left"] = np.nan, np.where(is_inner, tree.nodes["left"], positions)
    nodes["slot"], nodes["missing_right"] = np.cumsum(~is_inner) - 1, tree.nodes["missing_right"]
    nodes["cover"] = np.minimum(tree.nodes["weight"], np.finfo(np.float32).max)
    for name in ("threshold", "feature", "slot", "by_level"):
        nodes[name][is_inner] = tree.splits[name][tree.nodes["first_split"][is_inner]]
    base = np.zeros(tree.values.shape[1])
    trees = make_ensemble(nodes, np.array([0, len(nodes)]), tree.values[~is_inner], tree.ranks, base)
    if not tree.nodes["surrogates"].any():
        return trees
    surrogates = tree.splits[list(SURROGATE.names or ())][surrogate_positions(tree.nodes)].astype(SURROGATE)
    return trees._replace(surrogates=surrogates, surrogate_starts=starts_of(tree.nodes["surrogates"]))


SPLIT_COLUMNS = "node role feature improvement share n missing agreement adjusted routed rule".split()  # noqa: SIM905


@stored("cart", "link trees tree subtrees column_count brier")
@dataclass(frozen=True, eq=False)
class CartTree(TreePredictor):
    tree: BinaryTree
    subtrees: CpRows
    column_count: int
    brier: bool  # the risks are Brier scores, not misclassified weight

    def check(self, schema: Schema) -> None:
        super().check(schema)
        nodes, values, splits, ranks = self.tree
        require(nodes.ndim == splits.ndim == ranks.ndim == self.subtrees.ndim == 1, "the arrays' shapes")
        require(self.column_count == len(schema.columns), "the columns")
        require_finite(values, (len(self.trees.nodes), len(self.trees.base)), "the nodes' values")
        require(((nodes["left"] >= 0) & (nodes["left"] < len(nodes))).all(), "the nodes' children")
        counts = np.array([nodes[name] for name in ("first_split", "competitors", "surrogates")])
        require(((counts >= 0) & (counts <= len(splits))).all(), "the nodes' splits")
        require((counts.sum(axis=0) + (nodes["left"] > 0) <= len(splits)).all(), "the nodes' splits")
        require(counts[1:].sum() + np.count_nonzero(nodes["left"]) == len(splits), "the nodes' splits")
        levels = schema.level_counts[splits["feature"]]
        require(
            ((levels > 0) == splits["by_level"]).all() and (splits["slot"] + levels <= len(ranks)).all(), "the splits"
        )
        require_same(self.trees, as_ensemble(self.tree))
        sizes = self.subtrees["nsplit"]
        require(sizes[0] == 0 and (np.diff(sizes) > 0).all() and sizes[-1] == len(nodes) // 2, "the CP table's rows")

    def cp_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.subtrees)

    def pruned(self, leaves: int) -> "CartTree":
        rows = self.subtrees[: row_by_leaves(self.subtrees, leaves) + 1]
        return make_predictor(cut_back(self.tree, rows["cp"][-1]), rows, self.column_count, self.brier)

    def errors(self, task: Task) -> dict[str, dict[str, float]]:
        root, last = self.tree.nodes[0], self.subtrees[-1]
        found = {}
        for part, relative in (("valid", last["xerror"]), ("train", last["rel_error"])):
            if not np.isnan(relative):
                found[part] = self._risk_as_metrics(float(relative), float(root["risk"] / root["weight"]))
        if (classes := self.tree.values.shape[1]) > 1:  # each leaf and class stands for its rows
            is_leaf = self.tree.nodes["left"] == 0
            shares = self.tree.values[is_leaf]
            weight = (shares * self.tree.nodes["weight"][is_leaf, None]).ravel()
            rows = (np.tile(np.arange(classes), len(shares)) * 1.0, shares.repeat(classes, axis=0), weight)
            found["train"] = task.score(*(values[weight > 0] for values in rows))
        return found

    def _risk_as_metrics(self, relative: float, root_loss: float) -> dict[str, float]:
        outputs, loss = self.tree.values.shape[1], relative * root_loss
        if outputs == 1:
            return {"rmse": loss**0.5, "r2": 1 - relative}
        return {"brier": loss / 2 if outputs == 2 else loss} if self.brier else {"accuracy": 1 - loss}

    def importances(self) -> dict[str, Floats]:
        """A split earns its improvement, and each of its surrogates that times its adjusted agreement."""
        inner = self.tree.nodes[self.tree.nodes["left"] > 0]
        own, surrogates = self.tree.splits[inner["first_split"]], self.tree.splits[surrogate_positions(inner)]
        earned = own["score"].repeat(inner["surrogates"]) * surrogates["adjusted"]
        primary = np.bincount(own["feature"], own["score"], self.column_count).astype(np.float64)
        return {
            "impurity": primary + np.bincount(surrogates["feature"], earned, self.column_count),
            "primary": primary,
        }

    def summary(self, schema: Schema) -> dict[str, str | int | float]:
        return {"leaves": len(self.trees.values), "depth": int(self.trees.depths[0])}

    def tables(self, schema: Schema) -> dict[str, pd.DataFrame]:
        complexities = [self.tree.nodes["complexity"][index] or np.nan for index, _, _ in self._walk()]
        counts = dict.fromkeys(("n", "missing", "routed"), "Int64")
        return {
            "cp": self.cp_table(),
            "nodes": node_table(self.outline(schema), schema, complexity=complexities),
            "splits": pd.DataFrame(self._split_rows(schema), columns=SPLIT_COLUMNS).astype(counts),
        }

    def _walk(self) -> Iterator[tuple[int, int, int]]:
        """(node, its number, its parent) in rpart's order: node k's children are 2k, of the lower mean, and 2k + 1."""
        waiting = [(0, 1, -1)]
        while waiting:
            yield (visit := waiting.pop())
            index, number, _ = visit
            if left := int(self.tree.nodes["left"][index]):
                first = int(self.tree.splits["right_first"][self.tree.nodes["first_split"][index]])
                waiting += [(left + 1 - first, 2 * number + 1, index), (left + first, 2 * number, index)]

    def _condition(self, split: Record, side: int, schema: Schema) -> str:
        column = schema.columns[split["feature"]]
        if split["threshold"] == BLANK_SPLIT:
            return "is blank" if side == LEFT else "is not blank"
        if not split["by_level"]:
            return comparison(column, float(split["threshold"]), below=side == LEFT)
        ranks = self.tree.ranks[split["slot"] : split["slot"] + len(column.levels)]
        return membership(column, np.flatnonzero(ranks == side))

    def outline(self, schema: Schema) -> list[Branch]:
        branches = []
        for index, number, parent in self._walk():
            node, way_in = self.tree.nodes[index], ("", "", False)
            if index:
                above = self.tree.nodes[parent]
                split, side = self.tree.splits[above["first_split"]], index - above["left"]
                name = schema.columns[split["feature"]].name
                way_in = (name, self._condition(split, side, schema), bool(above["missing_right"] == side))
            place = (number, number // 2 or None, number.bit_length() - 1)
            sizes = (int(node["rows"]), float(node["weight"]), float(node["risk"]))
            branches.append(Branch(*place, *way_in, *sizes, self.tree.values[index], not node["left"]))
        return branches

    def _split_rows(self, schema: Schema) -> Iterator[dict[str, Any]]:
        """Each rule is the one for the first child. `share` is rpart's `improve` for a numeric target."""
        for index, number, _ in self._walk():
            node = self.tree.nodes[index]
            roles = ["primary"] if node["left"] else []
            roles += ["competitor"] * int(node["competitors"]) + ["surrogate"] * int(node["surrogates"])
            for role, split in zip(roles, self.tree.splits[node["first_split"] :], strict=False):
                name = schema.columns[split["feature"]].name
                condition = self._condition(split, RIGHT if split["right_first"] else LEFT, schema)
                row = {"node": number, "role": role, "feature": name, "rule": f"{name} {condition}"}
                if role == "surrogate":
                    yield row | {"agreement": split["score"], "adjusted": split["adjusted"], "routed": split["rows"]}
                else:
                    share = np.nan if schema.class_count else float(split["score"]) / (float(node["risk"]) or np.nan)
                    counts = {"n": split["rows"], "missing": node["rows"] - split["rows"]}
                    yield row | {"improvement": split["score"], "share": share} | counts


def make_predictor(tree: BinaryTree, subtrees: CpRows, column_count: int, brier: bool) -> CartTree:
    return CartTree("identity", as_ensemble(tree), tree, subtrees, column_count, brier)
