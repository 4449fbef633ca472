import numpy as np

from treecli.data.splits import Split
from treecli.features.text import matrix as matrices
from treecli.features.text import scores
from treecli.features.text.components import find_components
from treecli.features.text.matrix import TermMatrix
from treecli.runtime.arrays import starts_of


def both_forms(has, random):
    scales = random.uniform(0.1, 0.3, len(has))
    return TermMatrix(np.nonzero(has)[1].astype(np.int32), starts_of(has.sum(axis=1)), scales), has * scales[:, None]


def test_products_are_those_of_the_dense_matrix(monkeypatch):
    monkeypatch.setattr(matrices, "BLOCK_STRINGS", 16)
    random = np.random.default_rng(0)
    matrix, dense = both_forms(random.random((70, 30)) < 0.1, random)
    by_term, by_string = random.random((20, 3)), random.random((70, 3))
    np.testing.assert_allclose(matrix.times(by_term), dense[:, :20] @ by_term, 1e-5)
    np.testing.assert_allclose(matrix.transposed_times(by_string, 20), dense[:, :20].T @ by_string, 1e-5)


def test_components_are_the_singular_vectors_and_no_more_than_the_rank():
    random = np.random.default_rng(0)
    topics = random.random((4, 50)) < 0.3
    matrix, dense = both_forms(topics[random.choice(4, 300, p=[0.6, 0.25, 0.1, 0.05])], random)
    weights = random.uniform(1, 2, 50).astype(np.float32)
    found = matrix.times(find_components(matrix, weights, 10, random))
    left, values, _ = np.linalg.svd(dense * weights, full_matrices=False)
    np.testing.assert_allclose(np.abs(found), np.abs(left * values)[:, :4], atol=1e-3)


def test_scores_reach_the_ridge_solution_of_each_fold(monkeypatch):
    monkeypatch.setattr(scores, "LEAST_GAIN", -1.0)  # never stop
    random = np.random.default_rng(0)
    matrix, dense = both_forms(random.random((100, 12)) < 0.3, random)
    strings, weight, rows = random.integers(0, 100, 150), random.uniform(0.5, 2, 150), np.arange(150)
    x = dense[strings] * 2
    targets = (x @ random.normal(size=(12, 2))).T + random.normal(0, 0.1, (2, 150))
    splits = [Split(rows[:50], rows[50:100]), Split(rows[:100], rows[100:])]
    found = scores.fit_scores(matrix, np.full(12, 2, np.float32), strings, targets, weight, splits)

    def ridge(train):
        centred = targets.T[train] - np.average(targets.T[train], axis=0, weights=weight[train])
        weighted = x[train].T * weight[train]
        return np.linalg.solve(weighted @ x[train] + scores.PENALTY * np.eye(12), weighted @ centred)

    np.testing.assert_allclose(found.coefficients, 2 * ridge(rows), atol=1e-3)
    for train, test in splits:
        np.testing.assert_allclose(found.out_of_fold.T[test], x[test] @ ridge(train), atol=1e-3)
    assert np.isnan(found.out_of_fold[:, :50]).all() and found.evidence > 2.5
