"""Following the loss, round by round, on rows that the trees do not learn from."""

import numpy as np

from treecli.data.dataset import Dataset
from treecli.models.gbm.losses import MEASURES, Objective, Rows, differentiate
from treecli.models.gbm.problem import Problem
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.executor import run_blocks
from treecli.runtime.kernel import kernel
from treecli.trees.ensemble import Ensemble
from treecli.trees.predict import find_leaves

BLOCK = 1024
MOST_TREES = 512  # at a time, which bounds the table of leaves


@kernel
def _add_rounds(objective: Objective, rows: Rows, start: int, steps: Floats, sums: Floats) -> None:
    """Add `steps[tree, row]` to the scores from row `start` on, and measure after each round."""
    outputs = len(rows.scores)
    for number in range(len(sums)):
        for output in range(outputs):
            scores, step = rows.scores[output, start:], steps[number * outputs + output]
            for row in range(len(step)):
                scores[row] += step[row]
        differentiate(objective, rows, start, start + steps.shape[1], sums[number])


@kernel
def _gather(trees: Ensemble, leaves: Ints, steps: Floats) -> None:
    for first in range(0, len(leaves), 32):
        for tree in range(leaves.shape[1]):
            for row in range(first, min(first + 32, len(leaves))):
                slot = trees.nodes[np.uint64(leaves[row, tree])]["slot"]
                steps[tree, row] += trees.tree_weights[tree] * trees.values[slot, 0]


def _some_trees(trees: Ensemble, first: int, stop: int) -> Ensemble:
    first = min(first, len(trees.depths))
    per_tree = {name: getattr(trees, name)[first:stop] for name in ("depths", "tree_weights", "tree_outputs")}
    return trees._replace(starts=trees.starts[first : stop + 1], **per_tree)


class Watcher:
    def __init__(self, data: Dataset, problem: Problem) -> None:
        self.objective, self.rows, self.weight = problem.objective, problem.rows(data), float(data.weight.sum())
        self.blocks = [np.ascontiguousarray(data.x[:, start : start + BLOCK]) for start in range(0, len(data), BLOCK)]

    def follow(self, parts: list[Ensemble]) -> Floats:
        """Add the parts' rounds side by side. Returns [round, measure], as weighted sums over the rows."""
        outputs = len(self.rows.scores)
        rounds, stride = max(len(part.depths) for part in parts) // outputs, max(MOST_TREES // outputs, 1)

        def follow_block(start: int, stop: int) -> Floats:
            sums = np.empty((rounds, MEASURES))
            for first in range(0, rounds, stride):
                steps = np.zeros((min(stride, rounds - first) * outputs, stop - start))
                for part in parts:
                    some = _some_trees(part, first * outputs, (first + stride) * outputs)
                    _gather(some, find_leaves(some, self.blocks[start // BLOCK]), steps)
                _add_rounds(self.objective, self.rows, start, steps, sums[first : first + stride])
            return sums

        return sum(run_blocks(follow_block, len(self.rows.y), BLOCK), start=np.zeros((rounds, MEASURES)))
