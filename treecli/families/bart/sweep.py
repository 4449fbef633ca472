"""The Gibbs sampler of Chipman, George and McCulloch (2010): each tree in turn, given the others, then the noise."""

import math

import numpy as np

from treecli.families.bart.moves import exchange, propose, share_total, sum_residuals
from treecli.families.bart.rules import WIDTH, RuleColumns
from treecli.families.bart.state import (
    NODES_FILLED,
    NOT_KEPT,
    SIZES_FILLED,
    STRUCTURES,
    VALUES_FILLED,
    Chain,
    ChainRecord,
    PackedRows,
    Pool,
    Prior,
    Tree,
)
from treecli.runtime.arrays import Floats, Floats32, Words
from treecli.runtime.jit import helper, inline, kernel, reordering
from treecli.runtime.random import as_uniform, next_bits, uniform

# The bell exp(-x²/2) is covered by a stack of layers of one area. The lowest includes the tail.
LAYERS = 256
TAIL_START = 3.6541528853610088
LAYER_AREA = 0.004928673233974655
PLAIN_REJECTION_BOUND = 0.7  # below this, a quarter or more of all normals will do


def _layer_widths() -> Floats:
    widths = [LAYER_AREA / math.exp(-(TAIL_START**2) / 2), TAIL_START]
    while len(widths) < LAYERS:
        widths.append(math.sqrt(-2 * math.log(LAYER_AREA / widths[-1] + math.exp(-(widths[-1] ** 2) / 2))))
    return np.array([*widths, 0.0])


WIDTHS = _layer_widths()
HEIGHTS = np.exp(-(WIDTHS**2) / 2)


@helper
def _tail_above(bound: float, random: Words) -> float:
    """Robert's rejection from an exponential."""
    rate = (bound + math.sqrt(bound * bound + 4)) / 2
    while True:
        deviate = bound - math.log(uniform(random)) / rate
        if uniform(random) < math.exp(-((deviate - rate) ** 2) / 2):
            return deviate


@inline
def normal(random: Words) -> float:
    while True:
        bits = next_bits(random)
        layer = np.int64(bits & np.uint64(LAYERS - 1))
        deviate = (2 * as_uniform(bits) - 1) * WIDTHS[layer]
        if abs(deviate) < WIDTHS[layer + 1]:
            return deviate
        if layer == 0:
            return math.copysign(_tail_above(TAIL_START, random), deviate)
        if HEIGHTS[layer] + uniform(random) * (HEIGHTS[layer + 1] - HEIGHTS[layer]) < math.exp(-deviate * deviate / 2):
            return deviate


@inline
def normal_above(bound: float, random: Words) -> float:
    """A standard normal variate, given that it exceeds `bound`."""
    while bound < PLAIN_REJECTION_BOUND:
        deviate = normal(random)
        if deviate > bound:
            return deviate
    return _tail_above(bound, random)


@helper
def chi_squared(df: float, random: Words) -> float:
    """Marsaglia and Tsang's gamma variate, which needs a shape of 1 or more; smaller ones are scaled down."""
    shape, scale = df / 2, 2.0
    if shape < 1:
        shape, scale = shape + 1, 2 * uniform(random) ** (1 / shape)
    centre = shape - 1 / 3
    while True:
        deviate = normal(random)
        cube = (1 + deviate / math.sqrt(9 * centre)) ** 3
        if cube > 0 and math.log(uniform(random)) < deviate**2 / 2 + centre * (1 - cube + math.log(cube)):
            return scale * centre * cube


SQRT_HALF = math.sqrt(0.5)
FAR_TAIL = 30.0  # standard deviations; a little further, a tail's probability underflows


@inline
def _upper_tail(bound: float) -> float:
    return math.erfc(min(bound, FAR_TAIL) * SQRT_HALF) / 2


# Interpolated, this is within 0.00001 of the log loss, which would otherwise take a third of a sweep.
LOSS_STEPS = 128  # to a standard deviation
LOSS_REACH = 8
LOSSES = -np.log([_upper_tail(LOSS_REACH - step / LOSS_STEPS) for step in range(2 * LOSS_REACH * LOSS_STEPS + 2)])


@inline
def _log_loss(margin: float) -> float:
    if margin < -LOSS_REACH:
        return -math.log(_upper_tail(-margin))
    position = (min(margin, LOSS_REACH) + LOSS_REACH) * LOSS_STEPS
    step = int(position)
    return LOSSES[step] + (position - step) * (LOSSES[step + 1] - LOSSES[step])


@inline
def _mean_above(bound: float) -> float:
    if bound > FAR_TAIL:
        return bound
    return math.exp(-bound * bound / 2) / math.sqrt(2 * math.pi) / _upper_tail(bound)


@helper
def draw_latents(chain: Chain, rows: PackedRows) -> None:
    """Albert and Chib's step. A row of weight w stands for w rows, so its latent gets the mean and variance of
    the average of w."""
    for row in range(np.uint64(rows.train_count)):
        side, fit = rows.target[row], chain.response[row] - chain.residual[row]
        bound = np.float64(-side * fit)
        deviate = normal_above(bound, chain.random)
        if rows.weighted:
            mean = _mean_above(bound)
            deviate = mean + (deviate - mean) / math.sqrt(rows.weight[row])
        chain.residual[row] = side * deviate
        chain.response[row] = fit + chain.residual[row]


@reordering
def _squares(residual: Floats32, weight: Floats32) -> float:
    squares = 0.0
    for row in range(np.uint64(len(residual))):
        squares += np.float64(weight[row]) * residual[row] * residual[row]
    return squares


@inline
def draw_sigma(chain: Chain, rows: PackedRows, prior: Prior) -> None:
    squares = _squares(chain.residual[: rows.train_count], rows.weight)
    evidence = chain.nodes[0, 0]["weight"]
    chain.precision[0] = chi_squared(prior.sigma_df + evidence, chain.random) / (prior.sigma_squares + squares)


@helper
def _class_errors(chain: Chain, rows: PackedRows, start: int, count: int) -> tuple[float, float]:
    loss = wrong = 0.0
    for row in range(np.uint64(start), np.uint64(start + count)):
        margin = np.float64(rows.target[row] * (chain.response[row] - chain.residual[row]))
        loss += rows.weight[row] * _log_loss(margin)
        wrong += rows.weight[row] * (margin < 0)
    return loss / count, wrong / count


@inline
def log_errors(chain: Chain, rows: PackedRows, probit: bool, entry: Floats) -> None:
    """Fill in a sweep's line of the log."""
    entry[0] = 1 / math.sqrt(chain.precision[0])
    for part in range(1 + (rows.eval_count > 0)):
        start, count = part * rows.train_words * WIDTH, rows.eval_count if part else rows.train_count
        if probit:
            entry[1 + 2 * part], entry[2 + 2 * part] = _class_errors(chain, rows, start, count)
        else:
            squares = _squares(chain.residual[start : start + count], rows.weight[start:])
            entry[1 + 2 * part] = math.sqrt(squares / count)


# Trees overlap, so fresh draws of one tree's values given the rest only creep along. Adler's overrelaxation
# keeps them moving: a value's deviation from its conditional mean is carried over with this factor.
CARRY_OVER = -0.9


@inline
def _sum_nodes(tree: Tree, chain: Chain, masks: Words, rows: PackedRows) -> None:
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
def _update_trees(chain: Chain, pool: Pool, rows: PackedRows, columns: RuleColumns, prior: Prior) -> None:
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
def _keep_structure(tree: Tree, record: ChainRecord) -> int:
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
def _keep_draw(chain: Chain, record: ChainRecord, draw: int) -> None:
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
def _has_room(chain: Chain, pool: Pool, record: ChainRecord) -> bool:
    """Whether the masks and the record would last out a sweep in which every proposal grew its tree."""
    growth = 2 * len(chain.sizes)
    most_nodes = len(pool.free) - pool.free_count[0] + growth + len(chain.sizes)
    filled = max(record.counts[NODES_FILLED], record.counts[VALUES_FILLED])
    return pool.free_count[0] >= growth + len(chain.draft) and filled + most_nodes <= len(record.nodes)


@kernel
def run_sweeps(
    span: tuple[int, int], chain: Chain, pool: Pool, inputs: tuple[PackedRows, RuleColumns, Prior], record: ChainRecord
) -> int:
    """Make the sweeps in `span`, or as many as there is room for, and return the number of the next."""
    rows, columns, prior = inputs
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
