"""The routing rule in ONNX's general operators.

Its own tree operators have no surrogates, medians or levels that count as missing. Here all rows go down a
block of trees together, a level at a time, in double precision.
"""

from typing import NamedTuple

import numpy as np

from treecli.output.export.formula import TIE
from treecli.output.export.onnx_graph import DOUBLE, INTEGER, Graph, Value
from treecli.trees.ensemble import AS_MISSING, SURROGATE, Ensemble, leaf_mask

TREES_PER_BLOCK = 16  # bounds the memory that a row takes


class Splits(NamedTuple):
    """A split for each node, as constants."""

    feature: Value
    threshold: Value
    slot: Value | None  # -1 for a number; None if all are numbers
    flipped: Value | None
    is_absent: Value | None


class Walk:
    def __init__(self, graph: Graph, trees: Ensemble, x: Value) -> None:
        """`x` is [row, column]."""
        self.graph, self.trees, self.x = graph, trees, x
        nodes, self.is_leaf = trees.nodes, leaf_mask(trees.nodes)
        self.roots = trees.starts[:-1]
        self.ranks = np.where(trees.level_ranks == AS_MISSING, np.nan, trees.level_ranks)
        self.left = nodes["left"] + np.repeat(self.roots, np.diff(trees.starts))
        self.rows = graph("Shape", x, end=1)

    def _splits(self, splits: np.ndarray, is_absent: np.ndarray | None = None) -> Splits:
        constant = self.graph.constant
        slots = np.where(splits["by_level"], splits["slot"].astype(np.int64), -1)
        return Splits(
            constant(splits["feature"].astype(np.int64)),
            constant(splits["threshold"]),
            constant(slots) if splits["by_level"].any() else None,
            None if is_absent is None else constant(splits["flipped"]),
            None if is_absent is None else constant(is_absent),
        )

    def _in_turn(self) -> list[Splits]:
        """The nodes' own splits, their first surrogates, their second, and so on."""
        turns, counts = [self._splits(self.trees.nodes)], np.diff(self.trees.surrogate_starts)
        for turn in range(counts.max(initial=0)):
            splits = np.zeros(len(counts), dtype=SURROGATE)
            splits[counts > turn] = self.trees.surrogates[self.trees.surrogate_starts[:-1][counts > turn] + turn]
            turns.append(self._splits(splits, counts <= turn))
        return turns

    def _value(self, splits: Splits, at: Value) -> Value:
        """What the split compares with its threshold; NaN if that is missing."""
        graph = self.graph
        value = graph("GatherElements", self.x, graph("Gather", splits.feature, at), axis=1)
        if splits.slot:
            slot = graph("Gather", splits.slot, at)
            is_kept = graph("Or", graph("Less", slot, 0), graph("IsNaN", value))
            place = graph("Where", is_kept, 0, graph("Add", slot, graph("Cast", value, to=INTEGER)))
            value = graph("Where", is_kept, value, graph("Gather", self.ranks, place))
        return graph("Where", graph("Gather", splits.is_absent, at), np.nan, value) if splits.is_absent else value

    def _step(self, turn: Value, at: Value) -> Value:
        graph = self.graph
        right = graph("Gather", self.trees.nodes["missing_right"], at)
        for splits in reversed(self._in_turn()):
            value = self._value(splits, at)
            above = graph("GreaterOrEqual", value, graph("Gather", splits.threshold, at))
            above = graph("Xor", above, graph("Gather", splits.flipped, at)) if splits.flipped else above
            is_missing = graph("IsNaN", value)
            right = graph("Or", graph("And", is_missing, right), graph("And", graph("Not", is_missing), above))
        return graph("Add", graph("Gather", self.left, at), graph("Cast", right, to=INTEGER))

    def _leaves(self, roots: Value, depth: Value) -> Value:
        """[row, tree, width]: the values of the leaves that the rows reach."""
        graph = self.graph
        start = graph("Expand", roots, graph("Concat", self.rows, [1], axis=0))
        slots = self.trees.nodes["slot"].astype(np.int64) * self.is_leaf
        at = graph.repeat(depth, start, INTEGER, self._step)
        return graph("Gather", self.trees.values, graph("Gather", slots, at))

    def median(self) -> Value:
        """[row, 1]"""
        graph, weights = self.graph, self.trees.tree_weights
        leaves = self._leaves(graph.constant(self.roots), graph.constant(self.trees.depths.max()))
        votes, order = graph.several(2, "TopK", graph("Squeeze", leaves, [2]), [len(weights)], largest=0)
        is_short = graph("Less", graph("CumSum", graph("Gather", weights, order), 1), weights.sum() / 2 * TIE)
        middle = graph("ReduceSum", graph("Cast", is_short, to=INTEGER), [1])
        return graph("GatherElements", votes, middle, axis=1)

    def total(self, start: Value) -> Value:
        """[row, output]: `start` plus the weighted leaves."""
        graph, trees = self.graph, self.trees
        width, outputs, size = trees.values.shape[1], len(trees.base), min(TREES_PER_BLOCK, len(self.roots))

        def in_blocks(values: np.ndarray) -> np.ndarray:
            """The last is filled up with the first tree, at no weight."""
            return np.pad(values, (0, -len(values) % size)).reshape(-1, size)

        def add_block(block: Value, scores: Value) -> Value:
            def of_block(values: np.ndarray) -> Value:
                return graph("Gather", values, block)

            leaves = self._leaves(of_block(in_blocks(self.roots)), of_block(in_blocks(trees.depths).max(axis=1)))
            weighted = graph("Mul", leaves, of_block(in_blocks(trees.tree_weights)[..., None]))
            targets = (in_blocks(trees.tree_outputs)[..., None] + np.arange(width)).reshape(-1, size * width)
            dealing = graph("Gather", np.eye(outputs), of_block(targets))
            return graph("Add", scores, graph("MatMul", graph("Flatten", weighted), dealing))

        return graph.repeat(-(-len(self.roots) // size), start, DOUBLE, add_block) if size else start
