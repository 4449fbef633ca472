"""Laying arrays out: on cache lines, and as consecutive runs."""

import math

import numpy as np

from treecli.runtime.arrays import Ints

CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An array that starts on a cache line; vector loads that straddle two are slower."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, dtype=np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def starts_of(sizes: np.ndarray | list[int]) -> Ints:
    """Where consecutive runs of these sizes begin, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def stretches(starts: np.ndarray, sizes: np.ndarray) -> Ints:
    """The runs of `sizes` consecutive numbers from `starts`, joined."""
    joined = starts_of(sizes)
    return np.repeat(starts - joined[:-1], sizes) + np.arange(joined[-1])
