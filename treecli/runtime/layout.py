"""Arrays that hold consecutive runs."""

import numpy as np

from treecli.runtime.arrays import Ints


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
