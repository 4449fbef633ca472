"""Metropolis–Hastings steps on one tree's structure, with its leaves' values integrated out.

Every move works alike: copy the tree to a draft, give the nodes at and below one node masks of their own, alter
them, and route that node's rows again. New rules come from the prior, so their probabilities cancel.
"""

import math

from treecli.models.bart.rules import Columns, draw_rule, nudge_rule
from treecli.models.bart.state import NOT_KEPT, Chain, Node, Pool, Prior, Rows, Tree
from treecli.models.bart.tally import route, share_total
from treecli.runtime.arrays import Words
from treecli.runtime.kernel import helper, inline
from treecli.runtime.random import below, uniform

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
def _alter(move: int, index: int, tree: Tree, chain: Chain, columns: Columns) -> tuple[int, float]:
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


@helper
def propose(which: int, chain: Chain, pool: Pool, rows: Rows, columns: Columns, prior: Prior) -> bool:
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
