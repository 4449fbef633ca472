"""What a string's terms say of the target: ridge regression, for all folds at once, by conjugate gradients."""

from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.splits import Split
from treecli.features.text.matrix import TermMatrix
from treecli.runtime.arrays import Floats, Floats32, Ints, unit_of

MOST_SCORES = 12
CLIPPED_SHARE = 0.005  # of a numeric target, at either end
PENALTY = 1.0  # in rows
MOST_STEPS = 25
LEAST_GAIN = 0.002  # of the out-of-fold correlation, for another step


class Scores(NamedTuple):
    coefficients: Floats32  # [term, score], from all rows
    out_of_fold: Floats  # [score, row]; NaN for a row that no fold tests
    evidence: float  # that they predict the target, in standard errors


def scored_classes(data: Dataset) -> list[int]:
    """The classes that get a score: the positive one of two, else the commonest."""
    if data.schema.class_count <= 2:
        return [1] if data.schema.class_count else []
    return sorted(np.argsort(-data.class_shares(), kind="stable")[:MOST_SCORES].tolist())


def score_targets(data: Dataset) -> Floats:
    """[score, row]"""
    if classes := scored_classes(data):
        return (data.y == np.array(classes)[:, None]).astype(np.float64)
    y = data.y / unit_of(data.y)
    low, high = np.quantile(y, [CLIPPED_SHARE, 1 - CLIPPED_SHARE])
    y = y.clip(low, high) if low < high else y
    return ((y - y.mean()) / (y.std() or 1))[None]


def _normal_sums(
    strings: Ints, count: int, targets: Floats, weight: Floats, trains: list[Ints]
) -> tuple[Floats32, Floats32]:
    """[string, fit × score]: the weight of the fit's rows, and their weighted targets about the fit's own mean."""
    masses, pulls = np.empty((2, count, len(trains), len(targets)), np.float32)
    for fit, rows in enumerate(trains):
        own = weight[rows]
        masses[:, fit] = np.bincount(strings[rows], own, count)[:, None]
        for score, target in enumerate(targets[:, rows]):
            pulls[:, fit, score] = np.bincount(strings[rows], own * (target - np.average(target, weights=own)), count)
    return masses.reshape(count, -1), pulls.reshape(count, -1)


def _dots(one: np.ndarray, other: np.ndarray) -> Floats:
    return np.einsum("tc,tc->c", one, other, dtype=np.float64)


def _ratio(above: Floats, below: Floats) -> Floats32:
    return (above / np.where(below > 0, below, np.inf)).astype(np.float32)


def fit_scores(
    matrix: TermMatrix, weights: Floats32, strings: Ints, targets: Floats, weight: Floats, splits: list[Split]
) -> Scores:
    """`strings` are the rows' positions in the matrix. It stops when the folds gain no more, which also shrinks."""
    count, by_term = len(matrix.scales), weights[:, None]
    trains = [*(split.train for split in splits), np.arange(len(strings))]
    masses, pulls = _normal_sums(strings, count, targets, weight, trains)
    tested = np.concatenate([split.test for split in splits])
    fold = np.arange(len(splits)).repeat([len(split.test) for split in splits])
    own, wanted = weight[tested, None], targets.T[tested]
    wanted = own * (wanted - np.average(wanted, axis=0, weights=weight[tested]))

    residual = by_term * matrix.transposed_times(pulls, len(weights))
    direction, solved, predicted = residual.copy(), np.zeros_like(residual), np.zeros_like(pulls)
    size, best, kept = _dots(residual, residual), -np.inf, (solved, np.zeros_like(wanted, np.float32))
    for _ in range(MOST_STEPS):
        moved = matrix.times(by_term * direction)
        step = _ratio(size, _dots(moved, masses * moved) + PENALTY * _dots(direction, direction))
        solved, predicted = solved + step * direction, predicted + step * moved
        held_out = predicted.reshape(count, len(trains), -1)[strings[tested], fold]
        agreement = (wanted * held_out).sum() / (np.sqrt((own * held_out**2).sum()) or 1)
        if agreement <= best + LEAST_GAIN * max(best, 0):
            break
        best, kept = agreement, (solved, held_out)
        residual -= step * (by_term * matrix.transposed_times(masses * moved, len(weights)) + PENALTY * direction)
        before, size = size, _dots(residual, residual)
        direction = residual + _ratio(size, before) * direction

    solved, held_out = kept
    out_of_fold = np.full(targets.shape, np.nan)
    out_of_fold[:, tested] = held_out.T
    by_string = np.bincount(strings[tested], (wanted * held_out).sum(axis=1))
    # Each pair of strings counts twice, as either predicts the other.
    evidence = by_string.sum() / (np.sqrt(2 * (by_string**2).sum()) or 1)
    return Scores(by_term * solved[:, -len(targets) :], out_of_fold, float(evidence))
