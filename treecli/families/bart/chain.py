"""Running one chain."""

from typing import NamedTuple

import numpy as np

from treecli.config.families.bart import Bart, Schedule
from treecli.families.bart.draws import Draws
from treecli.families.bart.priors import ChainInputs
from treecli.families.bart.rules import WIDTH
from treecli.families.bart.state import KEPT_NODE, LIVE_NODE, NOT_KEPT, STRUCTURES, Chain, ChainRecord, PackedRows, Pool
from treecli.families.bart.sweep import run_sweeps
from treecli.runtime.arrays import Floats
from treecli.runtime.jit.simd import aligned_zeros
from treecli.runtime.progress import task
from treecli.runtime.random import stream

MASKS_PER_TREE = 12  # to begin with
RECORDED_PER_MASK = 16

# A call's work is counted in passes over a row, with a sweep's other costs in the same unit.
WORK_PER_CALL = 1e9
WORK_PER_NODE = 2000
WORK_PER_ROW = 500


class ChainResult(NamedTuple):
    """What a chain returns."""

    draws: Draws
    log: Floats  # as in Record


def start_chain(inputs: ChainInputs, parameters: Bart, number: int) -> Chain:
    """Bare roots, which share mask 0 and add up to the target's mean."""
    rows, most_nodes = inputs.rows, 2 * parameters.max_leaves - 1
    nodes = np.zeros((parameters.trees, most_nodes), dtype=LIVE_NODE)
    nodes["weight"][:, 0] = rows.weight[: rows.train_count].sum(dtype=np.float64)
    nodes["value"][:, 0] = share = np.float32(inputs.start / parameters.trees)
    response = np.full_like(rows.target, 0) if inputs.prior.probit else rows.target
    residual = aligned_zeros(response.shape, np.float32)
    residual[:] = response - (float(share) * parameters.trees + inputs.latent_base)
    return Chain(
        nodes=nodes,
        sizes=np.ones(parameters.trees, dtype=np.int64),
        kept_as=np.full(parameters.trees, NOT_KEPT, dtype=np.int32),
        response=response,
        residual=residual,
        precision=np.array([inputs.rough_sigma**-2]),
        random=stream(inputs.seed, "chain", number),
        draft=np.zeros(most_nodes, dtype=LIVE_NODE),
        leaf_masks=np.zeros(most_nodes + 1, dtype=np.int32),
        leaf_values=np.zeros(most_nodes + 1, dtype=np.float32),
    )


def _root_pool(rows: PackedRows) -> Pool:
    present = np.zeros(len(rows.target), dtype=bool)
    present[: rows.train_count] = present[rows.train_words * WIDTH :][: rows.eval_count] = True
    root = np.packbits(present, bitorder="little").view(np.uint64)
    return Pool(root[None, :], np.zeros(1, dtype=np.int32), np.zeros(1, dtype=np.int64))


def _enlarged(pool: Pool, extra: int) -> Pool:
    """The new masks go to the bottom of the stack, so that their memory is touched only if it is needed."""
    count, words = pool.masks.shape
    masks = aligned_zeros((count + extra, words), np.uint64)
    masks[:count] = pool.masks
    fresh = np.arange(count + extra - 1, count - 1, -1, dtype=np.int32)
    return Pool(masks, np.concatenate([fresh, pool.free]), pool.free_count + extra)


def _with_room(record: ChainRecord, pool: Pool) -> ChainRecord:
    room = RECORDED_PER_MASK * len(pool.free)
    nodes, sizes, values = np.empty(room, KEPT_NODE), np.empty(room, np.int64), np.empty(room, np.float32)
    return record._replace(nodes=nodes, sizes=sizes, values=values)


def _empty_record(schedule: Schedule, trees: int) -> ChainRecord:
    return ChainRecord(
        burn=schedule.burn,
        thin=schedule.thin,
        log=np.zeros((schedule.sweeps, 5)),
        used=np.empty((schedule.draws, trees), dtype=np.int32),
        nodes=np.empty(0, KEPT_NODE),
        sizes=np.empty(0, np.int64),
        values=np.empty(0, np.float32),
        counts=np.zeros(STRUCTURES + 1, dtype=np.int64),
    )


def _sweeps_per_call(chain: Chain) -> int:
    nodes, rows = int(chain.sizes.sum()) + 4 * len(chain.sizes), len(chain.residual)
    return max(int(WORK_PER_CALL / (nodes * (rows + WORK_PER_NODE) + rows * WORK_PER_ROW)), 1)


def advance_chain(chain: Chain, inputs: ChainInputs, parameters: Bart, label: str) -> ChainResult:
    """Make all of a new chain's sweeps."""
    pool = _enlarged(_root_pool(inputs.rows), MASKS_PER_TREE * parameters.trees + len(chain.draft))
    schedule = parameters.schedule(inputs.rows.train_count)
    record = _with_room(_empty_record(schedule, parameters.trees), pool)
    pieces, done = [], 0
    with task(label, schedule.sweeps) as advance:
        while done < schedule.sweeps:
            span = done, min(done + _sweeps_per_call(chain), schedule.sweeps)
            done = run_sweeps(span, chain, pool, (inputs.rows, inputs.columns, inputs.prior), record)
            buffers: list[np.ndarray] = [record.nodes, record.sizes, record.values]
            pieces.append([buffer[:count].copy() for buffer, count in zip(buffers, record.counts, strict=False)])
            record.counts[:STRUCTURES] = 0
            if done == span[0]:  # even an empty record left no room: the masks ran short
                pool = _enlarged(pool, len(pool.free))
                record = _with_room(record, pool)
            advance(done - span[0])
    nodes, sizes, values = map(np.concatenate, zip(*pieces, strict=True))
    return ChainResult(Draws(nodes, sizes.astype(np.uint8), record.used, values), record.log)


def run_chain(shared: tuple[ChainInputs, Bart], number: int) -> ChainResult:
    inputs, parameters = shared
    label = f"Chain {number + 1} of {parameters.chains}"
    return advance_chain(start_chain(inputs, parameters, number), inputs, parameters, label)
