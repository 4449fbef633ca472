import operator

import numpy as np
import pytest

from treecli.runtime.jit import kernel, simd
from treecli.runtime.jit.simd import WIDTH, load, store

LEFT = np.array([1.5, -2.25, 0.0, 7.0, np.nan, np.inf, -0.5, 2.0])
RIGHT = np.array([0.3, -2.25, 0.0, 9.0, 1.0, -4.0, 0.0, np.nan])


def word(flags):
    return sum(1 << int(lane) for lane in np.flatnonzero(flags))


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_takes_vectors_and_numbers(operation):
    @kernel
    def apply(left, right, out):
        store(out, 0, operation(load(left, 0), load(right, 0)))
        store(out, 1, operation(load(left, 0), 3))
        store(out, 2, operation(0.7, load(right, 0)))

    apply(LEFT, RIGHT, out := np.zeros((3, WIDTH)))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, [operation(LEFT, RIGHT), operation(LEFT, 3), operation(0.7, RIGHT)])


@pytest.mark.parametrize("operation", [operator.lt, operator.le, operator.gt, operator.ge])
def test_comparisons_give_masks_and_are_false_for_nan(operation):
    @kernel
    def compare(left, right):
        a, b = load(left, 0), load(right, 0)
        first, second, third = operation(a, b), operation(a, 0), operation(0.3, b)
        return simd.mask_bits(first), simd.mask_bits(second), simd.mask_bits(third), simd.mask_bits(first & second)

    first, second, third = operation(LEFT, RIGHT), operation(LEFT, 0), operation(0.3, RIGHT)
    assert compare(LEFT, RIGHT) == (word(first), word(second), word(third), word(first & second))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.float64])
def test_rows_load_as_doubles_and_store_in_the_arrays_type(dtype):
    @kernel
    def move(rows, doubles):
        store(doubles, 0, load(rows, 1))
        store(rows, 2, load(rows, 1) + 0.75)

    top = 1000.5 if dtype is np.float64 else np.iinfo(dtype).max  # the sign bit is set
    rows = (top - np.arange(4 * WIDTH)).astype(dtype).reshape(4, WIDTH)
    expected = rows.copy()
    expected[2] = rows[1] + 0.75
    move(rows, doubles := np.zeros(WIDTH))
    np.testing.assert_array_equal(doubles, rows[1])
    np.testing.assert_array_equal(rows, expected)


@pytest.mark.parametrize(("width", "step", "dtype"), [(8, 1, np.float32), (64, 64, np.float32), (4, 2, np.float64)])
def test_other_widths_and_steps_keep_their_type_or_widen(width, step, dtype):
    read, widen = simd.loader(width, step), simd.loader(width, step, as_doubles=True)
    write, fill = simd.storer(step), simd.filler(width)

    @kernel
    def scale(values, factor, same, doubles):
        write(same, 1, simd.floor(read(values, 2) * fill(factor)) / 3)
        write(doubles, 0, widen(values, 2) / 3)

    values = np.random.default_rng(0).normal(size=2 * step + width).astype(dtype)
    scale(values, dtype(9.1), same := np.zeros(step + width + 1, dtype), doubles := np.zeros(width))
    np.testing.assert_array_equal(same, np.pad(np.floor(values[2 * step :] * dtype(9.1)) / 3, (step, 1)))
    np.testing.assert_array_equal(doubles, values[2 * step :].astype(np.float64) / 3)


def test_splat_and_gather():
    @kernel
    def collect(codes, offsets, out):
        store(out, 0, simd.splat(3))
        store(out, 1, simd.gather(codes, 5, offsets))

    codes, offsets = np.arange(226, 256, dtype=np.uint8).reshape(5, 6), (0, 24, 3, 3, -5, 11, 1, 17)
    collect(codes, offsets, out := np.zeros((2, WIDTH)))
    np.testing.assert_array_equal(out, [np.full(WIDTH, 3), codes.ravel()[5 + np.array(offsets)]])


def test_where_takes_masks_or_words_and_vectors_or_numbers():
    @kernel
    def choose(left, right, bits, out):
        a, b = load(left, 0), load(right, 0)
        store(out, 0, simd.where(a > b, a, b))
        store(out, 1, simd.where(a > b, -1, b))
        store(out, 2, simd.where(a > b, 1.0, 0.0))
        store(out, 3, simd.where(bits, a, 0.0))

    more = LEFT > RIGHT
    choose(LEFT, RIGHT, np.uint8(word(~more)), out := np.zeros((4, WIDTH)))
    expected = [np.where(more, LEFT, RIGHT), np.where(more, -1, RIGHT), more, np.where(~more, LEFT, 0)]
    np.testing.assert_array_equal(out, expected)


def test_a_word_chooses_among_64_lanes():
    read, write = simd.loader(64, 64), simd.storer(64)

    @kernel
    def keep(values, bits):
        write(values, 0, simd.where(bits, read(values, 0), 0))

    flags = np.arange(64) % 3 == 0
    keep(values := np.ones(64, np.float32), np.uint64(word(flags)))
    np.testing.assert_array_equal(values, flags)


def test_single_lanes_and_reductions():
    @kernel
    def reduce(values, lane):
        vector = load(values, 0)
        return simd.lane_of(vector, lane), simd.total(vector), simd.largest(vector)

    for lane in range(WIDTH):
        values = -np.random.default_rng(lane).lognormal(0, 5, WIDTH)
        values[lane] = values.max() / 2
        halves = values[:4] + values[4:]
        assert reduce(values, lane) == (values[lane], (halves[:2] + halves[2:]).sum(), values.max())


def test_only_lane_is_empty_beyond_the_vector():
    only = kernel(lambda lane: simd.mask_bits(simd.only_lane(lane)))
    for lane in range(-1, WIDTH + 2):
        assert only(lane) == word(np.arange(WIDTH) == lane)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_codes_are_compared_and_looked_up_64_at_a_time(dtype):
    read = simd.loader(64, 64)

    @kernel
    def route(codes, least, subset):
        return simd.at_least(read(codes, 0), least), simd.among(read(codes, 1), subset)

    random = np.random.default_rng(0)
    codes = np.array([random.integers(0, np.iinfo(dtype).max, 64), random.permutation(64)], dtype)
    members = np.arange(64) % 3 == 0
    for least in (dtype(0), codes[0, 7], codes[0].max()):
        assert route(codes, least, np.uint64(word(members))) == (word(codes[0] >= least), word(members[codes[1]]))


def test_add_pair_carries_nothing_between_the_two():
    add = kernel(lambda cells, index, first, second: simd.add_pair(cells, index, first, second))
    add(cells := np.array([5, -1, 2**40, 7]), 1, 1, -(2**41))
    assert list(cells) == [5, 0, -(2**40), 7]


@pytest.mark.parametrize(("shape", "dtype"), [((3, WIDTH), np.float64), ((5,), np.uint8), ((2, 3, 1), np.float32)])
def test_aligned_zeros_start_on_a_cache_line(shape, dtype):
    for array in [simd.aligned_zeros(shape, dtype) for _ in range(8)]:
        np.testing.assert_array_equal(array, np.zeros(shape, dtype), strict=True)
        assert array.ctypes.data % simd.CACHE_LINE == 0 and array.flags.c_contiguous and array.flags.writeable
