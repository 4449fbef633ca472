"""The error of the mean of the first one, two, three… trees, where each row may be closed to some of them."""

from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.model.metrics import LEAST_PROBABILITY
from treecli.runtime.arrays import Bytes, Floats
from treecli.runtime.jit import inline, kernel
from treecli.runtime.parallel import checkpoint, run_blocks
from treecli.trees.ensemble import Ensemble
from treecli.trees.predict import LANES, STEPS_PER_CALL, Lanes, descend_moving, is_plain, make_lanes

# Blocks of rows depend on the table alone, so that sums do not depend on the number of threads.
BLOCKS = 8
MOST_BLOCK_ROWS = 1 << 14


class EvalRows(NamedTuple):
    x: Floats  # [column, row]
    y: Floats
    weight: Floats
    unit: float  # errors are divided by this before they are squared


class Running(NamedTuple):
    """Each row's state after the trees so far."""

    sums: Floats  # [row, output]
    votes: Floats  # [row]: the trees that it was open to
    losses: Floats  # [row, 2]: weight × (squared error or log loss), and weight if the class is wrong


class Staged(NamedTuple):
    predicted: Floats  # [row, output], by all the trees; NaN for a row that was open to none
    losses: Floats  # [tree]: root mean squared error, or log loss
    error_rates: Floats  # [tree]


@inline
def _add_vote(rows: EvalRows, running: Running, row: np.uint64, leaf: Floats) -> None:
    sums, weight, chosen, most = running.sums[row], rows.weight[row], 0, -np.inf
    running.votes[row] += 1
    for output in range(len(leaf)):
        sums[output] += leaf[output]
        chosen, most = output if sums[output] > most else chosen, max(most, sums[output])
    if len(leaf) == 1:
        running.losses[row, 0] = weight * ((sums[0] / running.votes[row] - rows.y[row]) / rows.unit) ** 2
    else:
        probability = max(sums[int(rows.y[row])] / running.votes[row], LEAST_PROBABILITY)
        running.losses[row, 0] = -weight * np.log(probability)
        running.losses[row, 1] = weight * (chosen != rows.y[row])


@kernel
def _add_stages(
    trees: Ensemble,
    first_tree: int,
    is_open: Bytes,
    rows: EvalRows,
    scratch: tuple[Running, Lanes, Lanes],
    totals: Floats,
) -> None:
    """`is_open[tree]` has a bit a row. `totals[tree]` gets the sums of both losses and of the weight judged."""
    running, lanes, listed = scratch
    plain, size = is_plain(trees, rows.x, 0, len(rows.y)), len(rows.y)
    for stage in range(len(totals)):
        tree = first_tree + stage
        for first in range(0, size, LANES):
            count = 0
            for lane in range(min(LANES, size - first)):
                lanes.at[lane], lanes.moving[count], listed.moving[count] = 0, lane, lane
                count += (is_open[stage, (first + lane) >> 3] >> (lane & 7)) & 1
            descend_moving(trees, tree, rows.x, first, count, lanes, plain)
            for position in range(count):
                lane = listed.moving[position]
                slot = trees.nodes[trees.starts[tree] + lanes.at[lane]]["slot"]
                _add_vote(rows, running, np.uint64(first + lane), trees.values[slot])
        loss = wrong = judged = 0.0
        for row in range(size):
            loss, wrong = loss + running.losses[row, 0], wrong + running.losses[row, 1]
            judged += rows.weight[row] * (running.votes[row] > 0)
        totals[stage, 0], totals[stage, 1], totals[stage, 2] = loss, wrong, judged


def pack_rows(is_open: np.ndarray) -> Bytes:
    """[tree, row] truth values as `staged_mean` takes them."""
    return np.packbits(is_open, axis=1, bitorder="little")


def staged_mean(trees: Ensemble, data: Dataset, is_open: Bytes | None) -> Staged:
    """Measure `data` after each tree. Without `is_open`, every row is open to every tree."""
    count, outputs = len(trees.depths), len(trees.base)
    unit = max(float(np.abs(data.y).max()), abs(trees.values.max()), abs(trees.values.min())) or 1.0
    weight, predicted = data.weight / data.weight.max(), np.zeros((len(data), outputs))

    def measure(start: int, stop: int) -> Floats:
        x, size = np.ascontiguousarray(data.x[:, start:stop]), stop - start
        rows = EvalRows(x, data.y[start:stop], weight[start:stop], unit)
        running, totals = Running(predicted[start:stop], np.zeros(size), np.zeros((size, 2))), np.empty((count, 3))
        step, span = max(STEPS_PER_CALL // 16 // size, 1), slice(start // 8, -(-stop // 8))
        for first in range(0, count, step):
            checkpoint()
            part = totals[first : first + step]
            bits = np.empty((len(part), span.stop - span.start), dtype=np.uint8)
            bits[:] = 0xFF if is_open is None else is_open[first : first + step, span]
            _add_stages(trees, first, bits, rows, (running, make_lanes(), make_lanes()), part)
        predicted[start:stop] /= np.where(running.votes > 0, running.votes, np.nan)[:, None]
        return totals

    block = min((len(data) // (BLOCKS * LANES) + 1) * LANES, MOST_BLOCK_ROWS)
    losses, wrong, judged = np.sum(run_blocks(measure, len(data), block), axis=0).T
    judged = np.where(judged > 0, judged, np.nan)
    return Staged(predicted, losses / judged if outputs > 1 else unit * np.sqrt(losses / judged), wrong / judged)
