from fractions import Fraction

import numpy as np

from treecli.runtime.jit import kernel
from treecli.runtime.jit.intrinsics import count_bits, lowest_set_bit, multiply_add, prefetch


def test_bits_are_found_and_counted():
    lowest, count = kernel(lambda word: lowest_set_bit(word)), kernel(lambda word: count_bits(word))
    words = np.random.default_rng(0).integers(0, 2**64, 64, dtype=np.uint64) | np.uint64(1)
    for shift, word in enumerate(words << np.arange(64, dtype=np.uint64)):
        assert (lowest(word), count(word)) == (shift, np.bitwise_count(word))
    assert (count(np.uint64(0)), count(np.uint64(2**64 - 1))) == (0, 64)


def test_multiply_add_rounds_once():
    fused = kernel(lambda left, right, addend: multiply_add(left, right, addend))
    for left, right in np.random.default_rng(0).normal(size=(20, 2)):
        lost = Fraction(left) * Fraction(right) - Fraction(left * right)
        assert fused(left, right, -left * right) == float(lost) != 0


def test_prefetch_changes_nothing_even_out_of_bounds():
    fetch = kernel(lambda array, index: prefetch(array, index))
    array = np.arange(6.0).reshape(2, 3)
    for index in (0, 5, -1, 2**40):
        fetch(array, index)
    assert list(array.flat) == list(range(6))
