"""Evaluating draws: rows go through each distinct structure once, as masks, and a draw is a masked sum of leaves."""

import numpy as np

from treecli.models.bart.blocks import filled, store
from treecli.models.bart.draws import Draws, Sums
from treecli.models.bart.rules import divide
from treecli.runtime.arrays import Bools, Bytes, Floats, Words
from treecli.runtime.kernel import kernel
from treecli.runtime.vectors import where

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
