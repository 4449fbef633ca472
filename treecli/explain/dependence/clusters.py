"""Grouping rows' curves by their shape, with k-means."""

import numpy as np

from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.executor import checkpoint
from treecli.runtime.random import generator

STARTS = 4
MOST_ROUNDS = 50
MOST_FITTED_ROWS = 5000
SAME = 1e-9  # curves this close, for their size, differ only by rounding


def _distances(shapes: Floats, centres: Floats) -> Floats:
    """[row, centre], squared."""
    return (shapes**2).sum(axis=1)[:, None] - 2 * shapes @ centres.T + (centres**2).sum(axis=1)


def _first_centres(shapes: Floats, weight: Floats, count: int, random: np.random.Generator) -> Floats:
    """k-means++. It stops early if there are no more distinct shapes."""
    centres, gaps = list[Floats](), np.full(len(shapes), np.inf)
    chances = weight
    while len(centres) < count and chances.any():
        centres.append(shapes[random.choice(len(shapes), p=chances / chances.sum())])
        gaps = np.minimum(gaps, ((shapes - centres[-1]) ** 2).mean(axis=1))
        chances = weight * gaps * (gaps > SAME**2)
    return np.array(centres)


def _settle(shapes: Floats, weight: Floats, centres: Floats) -> tuple[float, Floats]:
    """Lloyd's rounds: the weighted squared distance that is left, and the centres."""
    for _ in range(MOST_ROUNDS):
        checkpoint()
        distances = _distances(shapes, centres)
        members = (distances.argmin(axis=1) == np.arange(len(centres))[:, None]) * weight
        members = members[members.any(axis=1)]
        before, centres = centres, members @ shapes / members.sum(axis=1, keepdims=True)
        if np.array_equal(before, centres):
            break
    return float(weight @ distances.min(axis=1)), centres


def cluster_curves(curves: Floats, weight: Floats, count: int, seed: int) -> Ints:
    """Each row's cluster, the heaviest being 0, for `curves[row, point, output]`. A curve's height plays no part."""
    shapes = (curves - curves.mean(axis=1, keepdims=True)).reshape(len(curves), -1)
    shapes = (shapes - shapes.mean(axis=0)) / (np.abs(curves).max() or 1)
    random = generator(seed, "clusters")
    some = random.permutation(len(shapes))[:MOST_FITTED_ROWS]
    fitted = shapes[some], weight[some]
    trials = [_settle(*fitted, _first_centres(*fitted, count, random)) for _ in range(STARTS)]
    labels = _distances(shapes, min(trials, key=lambda trial: trial[0])[1]).argmin(axis=1)
    return np.argsort(np.argsort(-np.bincount(labels, weight), kind="stable"))[labels]
