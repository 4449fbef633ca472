"""The passes over rows that updating a tree takes."""

import numpy as np

from treecli.models.bart.blocks import filled, load, store
from treecli.models.bart.rules import divide
from treecli.models.bart.state import Chain, Node, Rows, Tree
from treecli.runtime.arrays import Bools, Floats32, Words
from treecli.runtime.intrinsics import count_bits
from treecli.runtime.kernel import helper, inline
from treecli.runtime.vectors import total, where


@helper
def _sum_within(mask: Words, values: Floats32) -> float:
    sums = filled(np.float32(0))
    for word in range(np.uint64(len(mask))):
        sums = where(mask[word], sums + load(values, word), sums)
    return np.float64(total(sums))


@helper
def _weighted_sum_within(mask: Words, values: Floats32, weight: Floats32) -> float:
    sums = filled(np.float32(0))
    for word in range(np.uint64(len(mask))):
        sums = where(mask[word], sums + load(values, word) * load(weight, word), sums)
    return np.float64(total(sums))


@helper
def _count_within(mask: Words) -> int:
    count = 0
    for word in range(np.uint64(len(mask))):
        count += count_bits(mask[word])
    return count


@inline
def sum_residuals(node: Node, masks: Words, rows: Rows, residual: Floats32) -> None:
    mask = masks[node["mask"], : rows.train_words]
    if rows.weighted:
        node["total"] = _weighted_sum_within(mask, residual, rows.weight)
    else:
        node["total"] = _sum_within(mask, residual)


@helper
def share_total(tree: Tree, index: int, masks: Words, rows: Rows, residual: Floats32) -> None:
    """Split a node's total between its children. Summing the lighter one keeps rounding out of small leaves."""
    left = tree[index]["left"]
    right_is_lighter = tree[left + 1]["weight"] < tree[left]["weight"]
    lighter, heavier = tree[left + right_is_lighter], tree[left + 1 - right_is_lighter]
    sum_residuals(lighter, masks, rows, residual)
    heavier["total"] = tree[index]["total"] - lighter["total"]


@helper
def route(tree: Tree, index: int, masks: Words, rows: Rows, by_subset: Bools) -> int:
    """Fill the masks and weights of a node's children, and return the row count of the smaller."""
    node = tree[index]
    left, right = tree[node["left"]], tree[node["left"] + 1]
    left_mask, right_mask, column = masks[left["mask"]], masks[right["mask"]], node["column"]
    divide(rows.codes[column], node["rule"], by_subset[column], masks[node["mask"]], left_mask, right_mask)
    left_mask, right_mask = left_mask[: rows.train_words], right_mask[: rows.train_words]
    left_count, right_count = _count_within(left_mask), _count_within(right_mask)
    left["weight"] = _sum_within(left_mask, rows.weight) if rows.weighted else left_count
    right["weight"] = _sum_within(right_mask, rows.weight) if rows.weighted else right_count
    return min(left_count, right_count)


@helper
def exchange(leaving: Tree, entering: Tree, chain: Chain, masks: Words) -> None:
    """In one pass, take a tree's values out of the residuals and put the next tree's back in."""
    chosen, values, residual = chain.leaf_masks, chain.leaf_values, chain.residual
    middle = _list_leaves(leaving, np.float32(-1), chain, np.uint64(0))
    end = _list_leaves(entering, np.float32(1), chain, middle)
    one = np.uint64(1)
    for word in range(np.uint64(masks.shape[1])):
        taken, given = filled(values[0]), filled(values[middle])
        for leaf in range(one, middle):
            taken = where(masks[np.uint32(chosen[leaf]), word], filled(values[leaf]), taken)
        for leaf in range(middle + one, end):
            given = where(masks[np.uint32(chosen[leaf]), word], filled(values[leaf]), given)
        store(residual, word, load(residual, word) + (taken + given))


@inline
def _list_leaves(tree: Tree, sign: np.float32, chain: Chain, start: np.uint64) -> np.uint64:
    """List a tree's leaves from `start` on, and return the end. No tree at all counts as one leaf of 0."""
    chain.leaf_values[start] = 0
    end = start + np.uint64(len(tree) == 0)
    for index in range(len(tree)):
        chain.leaf_masks[end] = tree[index]["mask"]
        chain.leaf_values[end] = sign * tree[index]["value"]
        end += np.uint64(tree[index]["left"] == 0)
    return end
