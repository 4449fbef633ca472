"""Random streams keyed by what they are for, so that results do not depend on who draws first."""

import hashlib

import numpy as np

from treecli.runtime.arrays import Words
from treecli.runtime.jit import inline

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def derive_seed(seed: int, *keys: int | str) -> int:
    """A seed of its own for each use, such as `derive_seed(seed, "tree", 7)`."""
    text = "/".join(map(str, (seed, *keys)))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def generator(seed: int, *keys: int | str) -> np.random.Generator:
    """A stream for Python code."""
    return np.random.default_rng(derive_seed(seed, *keys))


def stream(seed: int, *keys: int | str) -> Words:
    """A stream for kernels: the one word of SplitMix64's state."""
    return np.array([derive_seed(seed, *keys)], dtype=np.uint64)


@inline
def bits_at(key: np.uint64, position: int) -> np.uint64:
    """Draw number `position` of the stream that starts at `key`, without making the earlier ones."""
    bits = np.uint64(key) + np.uint64(position) * GOLDEN_GAMMA
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def as_uniform(bits: np.uint64) -> float:
    """Random bits as a number strictly between 0 and 1."""
    return (float(np.int64(bits >> np.uint64(12))) + 0.5) * 2.0**-52


@inline
def next_bits(state: Words) -> np.uint64:
    state[0] += GOLDEN_GAMMA
    return bits_at(state[0], 0)


@inline
def uniform(state: Words) -> float:
    return as_uniform(next_bits(state))


@inline
def below(state: Words, limit: int) -> int:
    """A whole number from 0 to `limit` - 1, for a limit under 2³²."""
    return int(np.int64(((next_bits(state) >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32)))
