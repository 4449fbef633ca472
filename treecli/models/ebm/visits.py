"""The kernels that Python calls."""

import numpy as np

from treecli.models.ebm.curves import boost_category, boost_number
from treecli.models.ebm.quadrants import boost_pair
from treecli.models.ebm.rows import read_sums, sum_gradients, take_in
from treecli.models.ebm.state import CATEGORY, NUMBER, Histogram, Pace, Rows, Scratch, Terms
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.kernel import kernel


@kernel
def visit_terms(rows: Rows, terms: Terms, order: Ints, pace: Pace, scratch: Scratch) -> None:
    """For each term in `order`: sum the gradients by cell, boost within those sums, and update the rows."""
    work = scratch.work
    for term in order:
        start, stop = terms.starts[term], terms.starts[term + 1]
        size, has_moved = stop - start, False
        sum_gradients(rows, rows.cells[term], size, scratch.sums)
        terms.gains[term] = 0.0
        for output in range(len(terms.scores)):
            scores, change = terms.scores[output, start:stop], scratch.changes[output, :size]
            histogram = Histogram(work[0, :size], work[1, :size], terms.counts[start:stop], scores, change)
            read_sums(scratch.sums, output, rows.loss, histogram)
            if terms.kind[term] == NUMBER:
                gain, moved = boost_number(histogram, terms.direction[term], pace, work)
            elif terms.kind[term] == CATEGORY:
                gain, moved = boost_category(histogram, pace, work)
            else:
                gain, moved = boost_pair(histogram, terms.width[term], pace, work)
            terms.gains[term] = max(terms.gains[term], gain)
            has_moved |= moved
            for cell in range(np.uint64(size)):
                scores[cell] += change[cell]
        if has_moved:
            take_in(rows, rows.cells[term], size, scratch)


@kernel
def add_scores(cells: np.ndarray, table: Floats, scores: Floats) -> None:
    """Add `table[cells]` to `scores[row, output]`."""
    for row in range(np.uint64(len(cells))):
        for output in range(np.uint64(table.shape[1])):
            scores[row, output] += table[cells[row], output]
