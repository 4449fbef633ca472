import numpy as np
import pytest

from treecli.runtime.jit import kernel
from treecli.trees.ensemble import NODE
from treecli.trees.primitives import child, partition, partition_by_code, sort_by_keys


@kernel
def compiled(items, keys, rows, codes, sides, spare):
    sort_by_keys(items, keys)
    return partition(rows[0], sides[0], spare), partition_by_code(rows[1], codes, sides[1], spare)


@pytest.mark.parametrize("size", [0, 1, 2, 17, 300])
def test_sorting_and_partitioning_equal_numpys_stable_sort(size):
    random = np.random.default_rng(size)
    keys, items = random.integers(0, 9, size).astype(float), np.arange(size)
    codes, sides = random.permutation(size), random.integers(0, 2, (2, size), dtype=np.uint8)
    rows = np.tile(random.permutation(size).astype(np.uint32), (2, 1))
    goes_right = sides[0][rows[0]], sides[1][codes[rows[1]]]
    expected = np.argsort(keys, kind="stable"), [rows[0][np.argsort(each, kind="stable")] for each in goes_right]
    lefts = compiled(items, keys, rows, codes, sides, np.empty(size, dtype=np.uint32))
    assert list(items) == list(expected[0]) and (np.diff(keys) >= 0).all()
    assert np.array_equal(rows, expected[1]) and lefts == tuple(size - each.sum() for each in goes_right)


@pytest.mark.parametrize(
    ("value", "missing_right", "expected"), [(0.9, 1, 3), (1, 0, 4), (np.nan, 0, 3), (np.nan, 1, 4)]
)
def test_a_value_at_the_threshold_goes_right(value, missing_right, expected):
    node = np.zeros(1, dtype=NODE)[0]
    node["threshold"], node["left"], node["missing_right"] = 1, 3, missing_right
    assert child(node, value, plain=False) == expected
