"""Steps that several growers and tree walks share."""

import numpy as np

from treecli.runtime.arrays import Bytes, Floats, Ints
from treecli.runtime.jit import helper, inline, outlined
from treecli.trees.ensemble import Node, value_goes_right


@inline
def child(node: Node, value: float, plain: bool) -> np.uint32:
    """Where a `split_value` goes, counted from the tree's root. `plain` promises that it is not NaN."""
    return node["left"] + np.uint32(value >= node["threshold"] if plain else value_goes_right(node, value))


@inline
def sort_by_keys(items: Ints, keys: Floats) -> None:
    """Shell's sort of both arrays by the keys, and of equal keys by the items."""
    gap = 1
    while gap < len(items) // 9:
        gap = 3 * gap + 1
    while gap:
        for position in range(gap, len(items)):
            item, key = items[position], keys[position]
            while position >= gap:
                earlier = position - gap
                if keys[earlier] < key or (keys[earlier] == key and items[earlier] < item):
                    break
                items[position], keys[position] = items[earlier], keys[earlier]
                position = earlier
            items[position], keys[position] = item, key
        gap //= 3


@inline
def _partition(rows: np.ndarray, codes: np.ndarray, sides: Bytes, spare: np.ndarray, by_code: bool) -> int:
    """Each row is written to both sides and only one count advances, which avoids an unpredictable branch."""
    left = right = np.uint64(0)
    for position in range(np.uint64(len(rows))):
        row = rows[position]
        side = np.uint64(sides[codes[row]]) if by_code else np.uint64(sides[row])
        rows[left] = spare[right] = row
        left += np.uint64(1) - side
        right += side
    for position in range(right):
        rows[left + position] = spare[position]
    return int(np.int64(left))


@helper
def partition(rows: np.ndarray, sides: Bytes, spare: np.ndarray) -> int:
    """Put first the rows whose `sides[row]` is 0, keeping the order on each side, and return their number."""
    return _partition(rows, sides, sides, spare, False)


@outlined
def partition_by_code(rows: np.ndarray, codes: np.ndarray, sides: Bytes, spare: np.ndarray) -> int:
    """`partition`, by `sides[codes[row]]`."""
    return _partition(rows, codes, sides, spare, True)
