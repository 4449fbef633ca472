"""Evaluating draws: rows go through each distinct structure once, as masks, and a draw is a masked sum of leaves."""

from typing import NamedTuple

import numpy as np

from treecli.families.bart.coding import Coding
from treecli.families.bart.rules import CUT_BITS, MISSING_RIGHT, divide, filled, store
from treecli.families.bart.state import KeptNodes
from treecli.runtime.arrays import Bools, Bytes, Floats, Floats32, Ints, Ints32, Words, starts_of, stretches
from treecli.runtime.jit import kernel
from treecli.runtime.jit.simd import where
from treecli.runtime.random import GOLDEN_GAMMA
from treecli.runtime.records import stored
from treecli.trees.ensemble import NODE, Ensemble, Nodes, Ranks, make_ensemble


@stored("bart_draws", "nodes sizes used values")
class Draws(NamedTuple):
    nodes: KeptNodes
    sizes: Bytes  # [structure]: its number of nodes
    used: Ints32  # [draw, tree]: a structure
    values: Floats32  # for each draw, tree and leaf in turn


class Sums(NamedTuple):
    """Sums of leaves. The leaves of all the structures are numbered in one run."""

    starts: Ints  # [sum + 1]
    leaves: Ints32  # [term]
    values: Floats  # [term]


def _positions(sizes: Bytes) -> Ints:
    """Each node's number within its structure."""
    return stretches(np.zeros(len(sizes), dtype=np.int64), sizes)


def _scrambled(words: Words) -> Words:
    for _ in range(2):
        words = (words ^ (words >> np.uint64(32))) * GOLDEN_GAMMA
    return words ^ (words >> np.uint64(32))


def _structure_hashes(nodes: KeptNodes, sizes: Bytes) -> Words:
    place = nodes["column"].astype(np.int64) << 16 | _positions(sizes) << 8 | nodes["left"]
    return np.add.reduceat(_scrambled(_scrambled(place.view(np.uint64)) + nodes["rule"]), starts_of(sizes)[:-1])


def pool_draws(chains: list[Draws]) -> Draws:
    """The chains' draws in turn. Structures that recur, in any tree or chain, are merged."""
    nodes, sizes = np.concatenate([each.nodes for each in chains]), np.concatenate([each.sizes for each in chains])
    offsets = starts_of([len(each.sizes) for each in chains])
    used = np.concatenate([each.used + offset for each, offset in zip(chains, offsets, strict=False)])
    _, first, merged = np.unique(_structure_hashes(nodes, sizes), return_index=True, return_inverse=True)
    kept = np.sort(first)  # in order of appearance, so that a draw's structures lie close together
    return Draws(
        nodes=nodes.take(stretches(starts_of(sizes)[kept], sizes[kept])),
        sizes=sizes[kept],
        used=np.searchsorted(kept, first).astype(np.int32)[merged[used]],
        values=np.concatenate([each.values for each in chains]),
    )


def leaf_counts(draws: Draws) -> Ints:
    """[structure]"""
    return draws.sizes.astype(np.int64) // 2 + 1


def trees_reading(draws: Draws, columns: list[int]) -> Draws:
    """Each draw's trees that split on these columns, and enough others that all draws have as many."""
    node_starts, counts = starts_of(draws.sizes), leaf_counts(draws)
    is_reading = np.isin(draws.nodes["column"], columns) & (draws.nodes["left"] > 0)
    reads = np.logical_or.reduceat(is_reading, node_starts[:-1])[draws.used]
    chosen = np.argsort(~reads, axis=1, kind="stable")[:, : max(reads.sum(axis=1).max(), 1)]
    places = (chosen + np.arange(len(chosen))[:, None] * reads.shape[1]).ravel()
    used = draws.used.ravel()
    kept, renumbered = np.unique(used[places], return_inverse=True)
    return Draws(
        nodes=draws.nodes.take(stretches(node_starts[kept], draws.sizes[kept])),
        sizes=draws.sizes[kept],
        used=renumbered.reshape(chosen.shape).astype(np.int32),
        values=draws.values[stretches(starts_of(counts[used])[places], counts[used[places]])],
    )


def sums_by_draw(draws: Draws, unit: float) -> Sums:
    counts = leaf_counts(draws)
    leaves = stretches(starts_of(counts)[draws.used.ravel()], counts[draws.used.ravel()])
    return Sums(starts_of(counts[draws.used].sum(axis=1)), leaves.astype(np.int32), draws.values * np.float64(unit))


def mean_of(sums: Sums, leaf_count: int) -> Sums:
    """One sum, with a term for every leaf."""
    values = np.bincount(sums.leaves, sums.values / (len(sums.starts) - 1), leaf_count)
    return Sums(np.array([0, leaf_count]), np.arange(leaf_count, dtype=np.int32), np.asarray(values, dtype=np.float64))


def _set_subsets(nodes: Nodes, chosen: Ints, kept: KeptNodes, coding: Coding) -> Ranks:
    """Spell out the rules of the `chosen` nodes as ranks, which follow those of `coding.level_codes`."""
    ranks, filled = [coding.level_codes.astype(np.int16)], len(coding.level_codes)
    columns = kept["column"][chosen]
    for column in np.unique(columns):
        here = chosen[columns == column]
        codes = coding.level_codes[coding.level_starts[column] : coding.level_starts[column + 1]]
        subsets, which = np.unique(kept["rule"][here], return_inverse=True)
        nodes["slot"][here] = filled + which * len(codes)
        nodes["missing_right"][here] = kept["rule"][here] & np.uint64(1)
        ranks.append((subsets[:, None] >> codes & np.uint64(1)).astype(np.int16).ravel())
        filled += len(ranks[-1])
    nodes["threshold"][chosen] = 0.5
    return np.concatenate(ranks)


def _set_cuts(nodes: Nodes, chosen: Ints, kept: KeptNodes, coding: Coding) -> None:
    """An ordered category's ranks are its codes."""
    column, rule, by_level = kept["column"][chosen], kept["rule"][chosen], nodes["by_level"][chosen]
    cut = (rule & CUT_BITS).astype(np.int64)
    threshold = cut - 0.5
    threshold[~by_level] = coding.cuts[(coding.cut_starts[column] + cut - 1)[~by_level]]
    nodes["threshold"][chosen] = threshold
    nodes["slot"][chosen] = coding.level_starts[column] * by_level
    nodes["missing_right"][chosen] = (rule & MISSING_RIGHT > 0) | (coding.missing_codes[column] >= cut)


def as_ensemble(draws: Draws, coding: Coding, values: Floats, base: float) -> Ensemble:
    """The structures as ordinary trees, with `values` in their leaves."""
    kept, nodes = draws.nodes, np.zeros(len(draws.nodes), dtype=NODE)
    splits, by_subset = kept["left"] > 0, coding.by_subset[kept["column"]]
    nodes["feature"], nodes["cover"], nodes["threshold"] = kept["column"], kept["cover"], np.nan
    nodes["left"] = np.where(splits, kept["left"], _positions(draws.sizes))
    nodes["by_level"] = splits & (np.diff(coding.level_starts) > 0)[kept["column"]]
    nodes["slot"][~splits] = np.arange(len(values))
    _set_cuts(nodes, np.flatnonzero(splits & ~by_subset), kept, coding)
    ranks = _set_subsets(nodes, np.flatnonzero(splits & by_subset), kept, coding)
    return make_ensemble(nodes, starts_of(draws.sizes), values[:, None].copy(), ranks, np.array([base]))


MOST_NODES = 256


@kernel
def find_leaves(draws: Draws, by_subset: Bools, codes: Bytes, masks: Words, leaf_masks: Words) -> None:
    """Fill `leaf_masks[word, leaf]` for the rows of `codes`. `masks[node, word]` is scratch space."""
    words, start, leaf = np.uint64(masks.shape[1]), np.int64(0), np.uint64(0)
    for word in range(words):
        masks[0, word] = ~np.uint64(0)
    for structure in range(len(draws.sizes)):
        for index in range(np.int64(draws.sizes[structure])):
            node = draws.nodes[start + index]
            left, column = np.int64(node["left"]), node["column"]
            if left:
                divide(codes[column], node["rule"], by_subset[column], masks[index], masks[left], masks[left + 1])
            else:
                for word in range(words):
                    leaf_masks[word, leaf] = masks[index, word]
                leaf += np.uint64(1)
        start += np.int64(draws.sizes[structure])


@kernel
def add_leaves(sums: Sums, leaf_masks: Words, results: Floats) -> None:
    """Fill `results[sum, row]`."""
    for word in range(len(leaf_masks)):
        masks = leaf_masks[word]
        for which in range(len(results)):
            block = filled(0.0)
            for term in range(np.uint64(sums.starts[which]), np.uint64(sums.starts[which + 1])):
                block = where(masks[np.uint32(sums.leaves[term])], block + filled(sums.values[term]), block)
            store(results[which], word, block)
