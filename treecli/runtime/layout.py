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
