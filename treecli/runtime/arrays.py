"""Keeping squares of huge or tiny values within the range of a double."""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Floats = Annotated[NDArray[np.float64], np.dtype(np.float64)]
Floats32 = Annotated[NDArray[np.float32], np.dtype(np.float32)]
Ints = Annotated[NDArray[np.int64], np.dtype(np.int64)]
Ints32 = Annotated[NDArray[np.int32], np.dtype(np.int32)]
Words = Annotated[NDArray[np.uint64], np.dtype(np.uint64)]
Bytes = Annotated[NDArray[np.uint8], np.dtype(np.uint8)]
Bools = Annotated[NDArray[np.bool_], np.dtype(np.bool_)]

# In inner loops indices are unsigned, which spares numba's check for negative ones.
Index = int | np.integer


def starts_of(sizes: np.ndarray | list[int]) -> Ints:
    """Where consecutive runs of these sizes begin, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def stretches(starts: np.ndarray, sizes: np.ndarray) -> Ints:
    """The runs of `sizes` consecutive numbers from `starts`, joined."""
    joined = starts_of(sizes)
    return np.repeat(starts - joined[:-1], sizes) + np.arange(joined[-1])


def with_room(array: np.ndarray, used: int, more: int) -> np.ndarray:
    """The array if it can take `more` rows after those `used`, else a larger one that starts with it."""
    if used + more <= len(array):
        return array
    larger = np.zeros((2 * used + more, *array.shape[1:]), dtype=array.dtype)
    larger[: len(array)] = array
    return larger


def unit_of(values: Floats) -> float:
    """Dividing by this brings the values to about 1. It is a power of two, so no rounding changes."""
    return math.ldexp(0.5, math.frexp(np.abs(values).max())[1])


def effective_rows(weight: Floats) -> float:
    """Kish's: how many rows of equal weight would tell as much."""
    shares = weight / weight.sum()
    return float(1 / (shares**2).sum())
