"""The directions in which strings differ most: a randomised SVD (Halko, Martinsson and Tropp, 2011) of their terms."""

import numpy as np

from treecli.features.text.matrix import TermMatrix
from treecli.runtime.arrays import Floats, Floats32
from treecli.runtime.jit import kernel, reordering

SPARE_DIRECTIONS = 8
POWER_STEPS, ROTATING_STEPS = 2, 30
NEGLIGIBLE = 1e-10  # of a direction's squared length: what is left of it is rounding


@reordering
def _dot(one: Floats, other: Floats) -> float:
    total = 0.0
    for at in range(len(one)):
        total += one[at] * other[at]
    return total


@kernel
def _gram_schmidt(rows: Floats) -> None:
    for position in range(len(rows)):
        row = rows[position]
        before = _dot(row, row)
        for earlier in range(position):
            shared = _dot(row, rows[earlier])
            for at in range(len(row)):
                row[at] -= shared * rows[earlier, at]
        after = _dot(row, row)
        scale = 1 / np.sqrt(after) if after > NEGLIGIBLE * before else 0.0
        for at in range(len(row)):
            row[at] *= scale


def _orthonormal(columns: np.ndarray) -> Floats:
    """Without those that depend on earlier ones."""
    _gram_schmidt(rows := np.array(columns.T, np.float64, order="C"))
    return rows[rows.any(axis=1)].T


def find_components(matrix: TermMatrix, weights: Floats32, count: int, rng: np.random.Generator) -> Floats32:
    """[term, component], up to `count` of them, over the terms that have `weights`. Those are multiplied in."""
    by_term: np.ndarray = weights[:, None]
    basis = rng.standard_normal((len(weights), count + SPARE_DIRECTIONS))
    for _ in range(POWER_STEPS + 1):
        basis = _orthonormal(by_term * matrix.transposed_times(matrix.times(by_term * basis), len(weights)))
    projected = matrix.times(by_term * basis).astype(np.float64)
    gram = np.einsum("si,sj->ij", projected, projected)
    rotation = np.eye(len(gram))
    for _ in range(ROTATING_STEPS):  # towards its eigenvectors, the largest first
        rotation = _orthonormal(np.einsum("ij,jk->ik", gram, rotation))
    return np.ascontiguousarray(by_term * np.einsum("ti,ij->tj", basis, rotation[:, :count]), np.float32)
