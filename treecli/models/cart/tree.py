"""A grown tree as a model keeps it, with all that `show` and `prune` need, and its form as an ensemble."""

from typing import Annotated, NamedTuple

import numpy as np

from treecli.data.schema import Schema
from treecli.models.cart.growth import Problem
from treecli.models.cart.pruning import surviving
from treecli.models.cart.records import Growing, Splits
from treecli.models.outline import tidy_thresholds
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.layout import starts_of, stretches
from treecli.trees.ensemble import NODE, SURROGATE, Ensemble, Ranks, make_ensemble

TREE_NODE = np.dtype(
    [
        *((name, np.int64) for name in ("left", "first_split", "competitors", "surrogates", "rows")),
        *((name, np.float64) for name in ("weight", "risk", "complexity")),  # complexity as a share, like cp
        ("missing_right", np.bool_),
    ]
)
TreeNodes = Annotated[np.ndarray, TREE_NODE]


class Tree(NamedTuple):
    nodes: TreeNodes  # `left` is 0 in a leaf
    values: Floats  # [node, output]
    splits: Splits  # for each inner node: its own, its competitors, its surrogates
    ranks: Ranks


def node_values(tree: Growing, problem: Problem) -> Floats:
    tallies = tree.tallies
    return tallies[:, :-1] / tallies[:, -1:] if problem.classes else tallies[:, :1] * problem.y_unit


def surrogate_positions(nodes: TreeNodes) -> Ints:
    return stretches(nodes["first_split"] + 1 + nodes["competitors"], nodes["surrogates"])


def _tidied(splits: Splits, problem: Problem, schema: Schema) -> Splits:
    splits = splits.copy()
    for column in np.unique(splits["feature"][~splits["by_level"]]):
        on_column = splits["feature"] == column
        ordered_values = problem.table.x[column][problem.ordered[column]]
        splits["threshold"][on_column] = tidy_thresholds(
            schema.columns[column], splits["threshold"][on_column], ordered_values
        )
    return splits


def finish(grown: Growing, problem: Problem, schema: Schema) -> Tree:
    """The kernel's tree in the data's own units."""
    nodes, risk_unit = (
        np.zeros(len(grown.nodes), dtype=TREE_NODE),
        problem.weight_unit * problem.y_unit * problem.y_unit,
    )
    is_inner = grown.nodes["left"] > 0
    for name in ("left", "first_split", "competitors", "surrogates", "missing_right"):
        nodes[name][is_inner] = grown.nodes[name][is_inner]
    nodes["rows"] = grown.nodes["stop"] - grown.nodes["start"]
    nodes["weight"] = grown.nodes["weight"] * problem.weight_unit
    nodes["complexity"] = is_inner * grown.nodes["complexity"] / (grown.nodes["risk"][0] or 1.0)
    splits = _tidied(grown.splits, problem, schema)
    is_gain = np.ones(len(splits), dtype=bool)
    is_gain[surrogate_positions(nodes)] = False
    with np.errstate(over="ignore", invalid="ignore"):  # a deviance beyond a double's range is only ever shown
        nodes["risk"] = grown.nodes["risk"] * risk_unit
        splits["score"][is_gain] *= risk_unit
    return Tree(nodes, node_values(grown, problem), splits, grown.ranks.copy())


def cut_back(tree: Tree, cp: float) -> Tree:
    """The tree without the branches whose complexity is at most `cp`."""
    is_kept, is_inner = surviving(tree.nodes, cp)
    nodes = tree.nodes.copy()
    for name in ("left", "first_split", "competitors", "surrogates", "complexity", "missing_right"):
        nodes[name][~is_inner] = 0
    counts = is_inner + nodes["competitors"] + nodes["surrogates"]
    positions = stretches(nodes["first_split"], counts)
    splits = tree.splits[positions]
    nodes["first_split"] = is_inner * (np.cumsum(counts) - counts)
    nodes["left"] = (np.cumsum(is_kept) - 1)[nodes["left"]]
    slots = np.append(tree.splits["slot"][tree.splits["by_level"]], len(tree.ranks)).astype(np.int64)
    slots.sort()  # the stretches lie end to end, so each runs up to the next
    starts = splits["slot"][splits["by_level"]].astype(np.int64)
    lengths = slots[slots.searchsorted(starts) + 1] - starts
    splits["slot"][splits["by_level"]] = np.cumsum(lengths) - lengths
    return Tree(nodes[is_kept], tree.values[is_kept], splits, tree.ranks[stretches(starts, lengths)])


def as_ensemble(tree: Tree) -> Ensemble:
    is_inner, positions = tree.nodes["left"] > 0, np.arange(len(tree.nodes))
    nodes = np.zeros(len(tree.nodes), dtype=NODE)
    nodes["threshold"], nodes["left"] = np.nan, np.where(is_inner, tree.nodes["left"], positions)
    nodes["slot"], nodes["missing_right"] = np.cumsum(~is_inner) - 1, tree.nodes["missing_right"]
    nodes["cover"] = np.minimum(tree.nodes["weight"], np.finfo(np.float32).max)
    for name in ("threshold", "feature", "slot", "by_level"):
        nodes[name][is_inner] = tree.splits[name][tree.nodes["first_split"][is_inner]]
    base = np.zeros(tree.values.shape[1])
    trees = make_ensemble(nodes, np.array([0, len(nodes)]), tree.values[~is_inner], tree.ranks, base)
    if not tree.nodes["surrogates"].any():
        return trees
    surrogates = tree.splits[list(SURROGATE.names or ())][surrogate_positions(tree.nodes)].astype(SURROGATE)
    return trees._replace(surrogates=surrogates, surrogate_starts=starts_of(tree.nodes["surrogates"]))
