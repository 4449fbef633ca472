"""Metropolis–Hastings steps on one tree's structure, with its leaves' values integrated out.

Every move works alike: copy the tree to a draft, give the nodes at and below one node masks of their own, alter
them, and route that node's rows again. New rules come from the prior, so their probabilities cancel.
"""

import math

import numpy as np

from treecli.families.bart.rules import RuleColumns, divide, draw_rule, filled, load, nudge_rule, store
from treecli.families.bart.state import NOT_KEPT, Chain, Node, PackedRows, Pool, Prior, Tree
from treecli.runtime.arrays import Bools, Floats32, Words
from treecli.runtime.jit import helper, inline
from treecli.runtime.jit.intrinsics import count_bits
from treecli.runtime.jit.simd import total, where
from treecli.runtime.random import below, uniform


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
def sum_residuals(node: Node, masks: Words, rows: PackedRows, residual: Floats32) -> None:
    mask = masks[node["mask"], : rows.train_words]
    if rows.weighted:
        node["total"] = _weighted_sum_within(mask, residual, rows.weight)
    else:
        node["total"] = _sum_within(mask, residual)


@helper
def share_total(tree: Tree, index: int, masks: Words, rows: PackedRows, residual: Floats32) -> None:
    """Split a node's total between its children. Summing the lighter one keeps rounding out of small leaves."""
    left = tree[index]["left"]
    right_is_lighter = tree[left + 1]["weight"] < tree[left]["weight"]
    lighter, heavier = tree[left + right_is_lighter], tree[left + 1 - right_is_lighter]
    sum_residuals(lighter, masks, rows, residual)
    heavier["total"] = tree[index]["total"] - lighter["total"]


@helper
def route(tree: Tree, index: int, masks: Words, rows: PackedRows, by_subset: Bools) -> int:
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


GROW, PRUNE, CHANGE, NUDGE, SWAP = range(5)
RESIZE_SHARE = 0.25  # of growing, and of pruning too
CHANGE_SHARE = 0.2
NUDGE_SHARE = 0.2


@inline
def _choose_move(size: int, random: Words) -> int:
    """A bare root can only grow."""
    chance = uniform(random)
    if size == 1 or chance < RESIZE_SHARE:
        return GROW
    if chance < 2 * RESIZE_SHARE:
        return PRUNE
    if chance < 2 * RESIZE_SHARE + CHANGE_SHARE:
        return CHANGE
    return NUDGE if chance < 2 * RESIZE_SHARE + CHANGE_SHARE + NUDGE_SHARE else SWAP


@inline
def _suits(move: int, tree: Tree, index: int) -> bool:
    left = tree[index]["left"]
    if left == 0:
        return move == GROW
    if move == PRUNE:
        return tree[left]["left"] == 0 and tree[left + 1]["left"] == 0
    return index > 0 if move == SWAP else move != GROW


@helper
def _count_suitable(move: int, tree: Tree) -> int:
    count = 0
    for index in range(len(tree)):
        count += _suits(move, tree, index)
    return count


@inline
def _choose_node(move: int, tree: Tree, random: Words) -> int:
    """-1 if the move suits none."""
    skipped = below(random, _count_suitable(move, tree))
    for index in range(len(tree)):
        skipped -= _suits(move, tree, index)
        if skipped < 0:
            return index
    return -1


@inline
def _borrow_mask(pool: Pool) -> int:
    pool.free_count[0] -= 1
    return pool.free[pool.free_count[0]]


@helper
def _return_masks(tree: Tree, top: int, pool: Pool) -> None:
    """Those of the nodes below `top`; its own is shared by the tree and the draft."""
    for index in range(top + 1, len(tree)):
        if tree[index]["moved"]:
            pool.free[pool.free_count[0]] = tree[index]["mask"]
            pool.free_count[0] += 1


@inline
def _copy_marking(tree: Tree, top: int, draft: Tree) -> None:
    for index in range(len(tree)):
        node = tree[index]
        node["moved"] = index == top or (index > top and tree[node["parent"]]["moved"])
        draft[index] = node


@inline
def _add_children(draft: Tree, size: int, index: int) -> None:
    for child in range(size, size + 2):
        draft[child] = draft[index]
        draft[child]["parent"] = index
        draft[child]["depth"] += 1
    draft[index]["left"] = size


@inline
def _remove_children(draft: Tree, size: int, index: int) -> None:
    gap = draft[index]["left"]
    draft[index]["left"] = 0
    for later in range(gap, size - 2):
        draft[later] = draft[later + 2]
    for other in range(size - 2):
        node = draft[other]
        node["left"] -= 2 * (node["left"] > gap)
        node["parent"] -= 2 * (node["parent"] > gap)


@inline
def _swap_rules(one: Node, other: Node) -> None:
    one["column"], other["column"] = other["column"], one["column"]
    one["rule"], other["rule"] = other["rule"], one["rule"]


@helper
def _growth_odds(larger: Tree) -> float:
    """The chance of proposing to prune `larger` back, over that of having proposed to grow it."""
    leaves_before = len(larger) // 2
    return (RESIZE_SHARE if leaves_before == 1 else 1.0) * leaves_before / _count_suitable(PRUNE, larger)


@inline
def _alter(move: int, index: int, tree: Tree, chain: Chain, columns: RuleColumns) -> tuple[int, float]:
    """Make the move on the draft. Return its size, and its odds apart from those that `_log_posterior` gives."""
    draft, size = chain.draft, len(tree)
    if move == PRUNE:
        _remove_children(draft, size, index)
        return size - 2, 1 / _growth_odds(tree)
    if move == SWAP:
        _swap_rules(draft[index], draft[tree[index]["parent"]])
        return size, 1.0
    if move == NUDGE:
        draft[index]["rule"], odds = nudge_rule(columns, tree[index]["column"], tree[index]["rule"], chain.random)
        return size, odds
    draft[index]["column"], draft[index]["rule"] = draw_rule(columns, chain.random)
    if move == CHANGE:
        return size, 1.0
    _add_children(draft, size, index)
    return size + 2, _growth_odds(draft[: size + 2])


@helper
def _log_posterior(tree: Tree, prior: Prior, precision: float) -> float:
    """The moved nodes' part in the log of the shape's prior times the marginal likelihood."""
    score = 0.0
    for index in range(len(tree)):
        node = tree[index]
        if node["moved"] and node["left"]:
            score += prior.log_split[node["depth"]]
        elif node["moved"]:
            certainty = prior.leaf_precision + precision * node["weight"]
            evidence = (precision * node["total"]) ** 2 / certainty - math.log(certainty / prior.leaf_precision)
            score += prior.log_stay[node["depth"]] + evidence / 2
    return score


@inline  # a call, with all these arrays for arguments, would cost more than the move on a small table
def propose(which: int, chain: Chain, pool: Pool, rows: PackedRows, columns: RuleColumns, prior: Prior) -> bool:
    """Try one move on a tree whose totals are up to date, leave them so, and tell whether it was made."""
    tree = chain.nodes[which, : chain.sizes[which]]
    move = _choose_move(len(tree), chain.random)
    chosen = _choose_node(move, tree, chain.random)
    if chosen < 0 or (move == GROW and len(tree) == len(chain.draft)):
        return False
    top = tree[chosen]["parent"] if move == SWAP else chosen
    _copy_marking(tree, top, chain.draft)
    size, odds = _alter(move, chosen, tree, chain, columns)
    draft, possible = chain.draft[:size], odds > 0
    for index in range(top + 1, size):
        if draft[index]["moved"]:
            draft[index]["mask"] = _borrow_mask(pool)
    for index in range(top, size):
        if possible and draft[index]["moved"] and draft[index]["left"]:
            possible = route(draft, index, pool.masks, rows, columns.by_subset) >= prior.min_leaf
            if possible:
                share_total(draft, index, pool.masks, rows, chain.residual)
    if possible:
        gain = _log_posterior(draft, prior, chain.precision[0]) - _log_posterior(tree, prior, chain.precision[0])
        possible = math.log(uniform(chain.random) / odds) < gain
    _return_masks(tree if possible else draft, top, pool)
    if possible:
        for index in range(size):
            chain.nodes[which, index] = draft[index]
        chain.sizes[which] = size
        chain.kept_as[which] = NOT_KEPT
    return possible
