"""AdaBoost's own two kernels."""

from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.kernel import kernel
from treecli.trees.ensemble import Nodes


@kernel
def fill_covers(nodes: Nodes, weights: Floats) -> None:
    """Set one tree's covers from `weights[node]`, given at its leaves."""
    for index in range(len(nodes) - 1, -1, -1):
        left = nodes[index]["left"]
        if left != index:
            weights[index] = weights[left] + weights[left + 1]
        nodes[index]["cover"] = weights[index]


@kernel
def running_medians(votes: Floats, order: Ints, weights: Floats, places: Ints, medians: Floats) -> None:
    """`medians[tree, row]`: the weighted median of `votes[row, :tree + 1]`. `order[row]` sorts all its votes.

    A pointer into that order follows the median as trees are admitted; those still to come weigh nothing.
    """
    for row in range(len(votes)):
        ranked = order[row]
        for place in range(len(ranked)):
            places[ranked[place]] = place
        at, reached, total = places[0], 0.0, 0.0  # `reached` is the weight at or below the pointer
        for tree in range(len(weights)):
            total += weights[tree]
            reached += weights[tree] * (places[tree] <= at)
            while at > 0 and reached >= total / 2:
                reached -= weights[ranked[at]] * (ranked[at] <= tree)
                at -= 1
            while at + 1 < len(ranked) and reached < total / 2:
                at += 1
                reached += weights[ranked[at]] * (ranked[at] <= tree)
            medians[tree, row] = votes[row, ranked[at]]
