"""The Gibbs sampler of Chipman, George and McCulloch (2010): each tree in turn, given the others, then the noise."""

import math

from treecli.models.bart.moves import propose
from treecli.models.bart.noise import draw_latents, draw_sigma, log_errors
from treecli.models.bart.rules import Columns
from treecli.models.bart.state import (
    NODES_FILLED,
    NOT_KEPT,
    SIZES_FILLED,
    STRUCTURES,
    VALUES_FILLED,
    Chain,
    Pool,
    Prior,
    Record,
    Rows,
    Tree,
)
from treecli.models.bart.tally import exchange, share_total, sum_residuals
from treecli.models.bart.variates import normal
from treecli.runtime.arrays import Words
from treecli.runtime.kernel import helper, inline, kernel

# Trees overlap, so fresh draws of one tree's values given the rest only creep along. Adler's overrelaxation
# keeps them moving: a value's deviation from its conditional mean is carried over with this factor.
CARRY_OVER = -0.9


@inline
def _sum_nodes(tree: Tree, chain: Chain, masks: Words, rows: Rows) -> None:
    sum_residuals(tree[0], masks, rows, chain.residual)
    for index in range(len(tree)):
        if tree[index]["left"]:
            share_total(tree, index, masks, rows, chain.residual)


@inline
def _draw_leaves(tree: Tree, changed: bool, chain: Chain, prior: Prior) -> None:
    """The leaves that a move has `changed` have no value to carry over."""
    for index in range(len(tree)):
        node = tree[index]
        if node["left"] == 0:
            certainty = prior.leaf_precision + chain.precision[0] * node["weight"]
            mean = chain.precision[0] * node["total"] / certainty
            carry = 0.0 if changed and node["moved"] else CARRY_OVER
            spread = math.sqrt((1 - carry * carry) / certainty)
            node["value"] = mean + carry * (node["value"] - mean) + spread * normal(chain.random)


@inline
def _update_trees(chain: Chain, pool: Pool, rows: Rows, columns: Columns, prior: Prior) -> None:
    updated = no_tree = chain.draft[:0]
    for which in range(len(chain.sizes)):
        tree = chain.nodes[which, : chain.sizes[which]]
        exchange(updated, tree, chain, pool.masks)
        _sum_nodes(tree, chain, pool.masks, rows)
        changed = len(columns.usable) > 0 and propose(which, chain, pool, rows, columns, prior)
        updated = chain.nodes[which, : chain.sizes[which]]
        _draw_leaves(updated, changed, chain, prior)
    exchange(updated, no_tree, chain, pool.masks)


@inline
def _keep_structure(tree: Tree, record: Record) -> int:
    counts = record.counts
    for index in range(len(tree)):
        node, kept = tree[index], record.nodes[counts[NODES_FILLED] + index]
        kept["left"], kept["cover"] = node["left"], node["weight"]
        kept["column"], kept["rule"] = 0, 0
        if node["left"]:
            kept["column"], kept["rule"] = node["column"], node["rule"]
    record.sizes[counts[SIZES_FILLED]] = len(tree)
    counts[NODES_FILLED] += len(tree)
    counts[SIZES_FILLED] += 1
    counts[STRUCTURES] += 1
    return counts[STRUCTURES] - 1


@helper
def _keep_draw(chain: Chain, record: Record, draw: int) -> None:
    for which in range(len(chain.sizes)):
        tree = chain.nodes[which, : chain.sizes[which]]
        if chain.kept_as[which] == NOT_KEPT:
            chain.kept_as[which] = _keep_structure(tree, record)
        record.used[draw, which] = chain.kept_as[which]
        for index in range(len(tree)):
            if tree[index]["left"] == 0:
                record.values[record.counts[VALUES_FILLED]] = tree[index]["value"]
                record.counts[VALUES_FILLED] += 1


@inline
def _has_room(chain: Chain, pool: Pool, record: Record) -> bool:
    """Whether the masks and the record would last out a sweep in which every proposal grew its tree."""
    growth = 2 * len(chain.sizes)
    most_nodes = len(pool.free) - pool.free_count[0] + growth + len(chain.sizes)
    filled = max(record.counts[NODES_FILLED], record.counts[VALUES_FILLED])
    return pool.free_count[0] >= growth + len(chain.draft) and filled + most_nodes <= len(record.nodes)


@kernel
def run_sweeps(
    span: tuple[int, int], chain: Chain, pool: Pool, problem: tuple[Rows, Columns, Prior], record: Record
) -> int:
    """Make the sweeps in `span`, or as many as there is room for, and return the number of the next."""
    rows, columns, prior = problem
    for sweep in range(span[0], span[1]):
        if not _has_room(chain, pool, record):
            return sweep
        if prior.probit:
            draw_latents(chain, rows)
        _update_trees(chain, pool, rows, columns, prior)
        if not prior.probit:
            draw_sigma(chain, rows, prior)
        log_errors(chain, rows, prior.probit, record.log[sweep])
        past_burn = sweep + 1 - record.burn
        if past_burn > 0 and past_burn % record.thin == 0:
            _keep_draw(chain, record, past_burn // record.thin - 1)
    return span[1]
