"""Leaves for the absolute and quantile losses, whose gradients give a direction but no distance."""

from treecli.models.gbm.histograms import sample_size
from treecli.models.gbm.losses import Rows
from treecli.models.gbm.state import SAMPLE_START, SAMPLE_STOP, Shared
from treecli.runtime.arrays import Floats
from treecli.runtime.kernel import helper
from treecli.runtime.team import Team


@helper
def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """The least value with `share` of the weight at or below it, by quickselect. Reorders both arrays."""
    wanted = 0.0
    for weight in weights:
        wanted += share * weight
    start, stop = 0, len(values)
    while True:
        pivot, less, at, more = values[(start + stop) // 2], start, start, stop
        below = equal = 0.0
        while at < more:
            value, weight = values[at], weights[at]
            if value > pivot:
                more -= 1
                values[at], weights[at], values[more], weights[more] = values[more], weights[more], value, weight
                continue
            if value < pivot:
                values[at], weights[at], values[less], weights[less] = values[less], weights[less], value, weight
                less, below = less + 1, below + weight
            else:
                equal += weight
            at += 1
        # The margin keeps the answer the same in whatever order the weights were added.
        if wanted <= below * (1 + 1e-10) and less > start:
            stop = less
        elif wanted <= (below + equal) * (1 + 1e-10) or more == stop:
            return pivot
        else:
            start, wanted = more, wanted - below - equal


@helper
def leaf_quantile(rows: Rows, shared: Shared, team: Team, leaf: int, first: int, share: float) -> float:
    """The quantile of a leaf's residuals. The spent gradients and hessians from `first` on serve as scratch."""
    stop = first + sample_size(shared, leaf, team)
    residuals, weights, filled = rows.gradients[0, first:stop], rows.hessians[0, first:stop], 0
    for member in range(team.size):
        stretch = shared.stretches[member, leaf]
        for row in shared.lists[stretch[SAMPLE_START] : stretch[SAMPLE_STOP]]:
            residuals[filled], weights[filled] = rows.y[row] - rows.scores[0, row], rows.weight[row]
            filled += 1
    return weighted_quantile(residuals, weights, share) if filled else 0.0
