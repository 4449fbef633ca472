"""The work within histograms, against naive twins that go back to the rows for every tree."""

from itertools import product

import numpy as np
import pytest

from tests.support import encoded, mixed_table
from treecli.families.ebm.boost_terms import boost_terms
from treecli.families.ebm.booster import Schedule, TermBooster
from treecli.families.ebm.state import CATEGORY, NUMBER, PAIR, StepRules
from treecli.families.ebm.training_set import Layout, scale_rows

ROWS, RATE, MIN_LEAF = 300, 0.3, 5


def one_term(shape, kind, classes=0):
    """A booster over one term of random cells, with random weights."""
    random = np.random.default_rng(1)
    frame = mixed_table(ROWS, classes=min(classes, 2)).assign(w=random.uniform(0.5, 2, ROWS))
    if classes > 2:
        frame["y"] = [f"class {k}" for k in random.integers(0, classes, ROWS)]
    problem = scale_rows(encoded(frame, "y", weight="w"), None)
    cells = random.integers(kind == NUMBER, np.prod(shape), (1, ROWS)).astype(np.uint16)
    layout = Layout([shape], np.array([kind]), np.zeros(1, dtype=np.int64), cells)
    everyone = np.arange(ROWS)
    start = np.tile(problem.best_constant(everyone), (ROWS, 1))
    rows = problem.kernel_rows([everyone, everyone[:0], everyone[:0]], cells, start)
    schedule = Schedule(RATE, 0, 1, None, False, MIN_LEAF, 0.0)
    return problem, start, TermBooster(rows, layout.blank_terms(ROWS, problem.outputs), schedule, 0)


def visit(booster, steps, smooth=False, noise=1.0):
    pace = StepRules(RATE, smooth, -1.0, steps, float(MIN_LEAF), 0.0, noise)
    boost_terms(booster.rows, booster.terms, np.array([0]), pace, booster.scratch)


def all_trees(cells, shape):
    """Each tree's leaf for each row."""
    if len(shape) == 1:
        return [(cells > cut).astype(int) for cut in range(1, shape[0] - 1)]
    first, second = np.divmod(cells, shape[1])
    return [2 * (first > i) + (second > j) for i, j in product(range(shape[0] - 1), range(shape[1]))]


def leaf_means(leaves, residual, weight):
    means = np.bincount(leaves, residual * weight) / np.maximum(np.bincount(leaves, weight), 1e-300)
    return np.where(np.bincount(leaves) >= MIN_LEAF, means, 0)[leaves]


@pytest.mark.parametrize(("shape", "kind"), [((12,), NUMBER), ((6, 9), PAIR)])
def test_many_trees_in_one_visit_equal_trees_fitted_to_the_rows(shape, kind):
    _, _, booster = one_term(shape, kind)
    cells, weight, residual = booster.rows.cells[0], booster.rows.weight, booster.rows.error.copy()
    for _ in range(21):
        fits = [leaf_means(leaves, residual, weight) for leaves in all_trees(cells, shape)]
        gains = [weight @ fit**2 for fit in fits]
        expected, residual = residual, residual - RATE * fits[np.argmax(gains)]
    visit(booster, 20)
    np.testing.assert_allclose(booster.rows.error, expected, atol=1e-9)
    assert booster.terms.gains[0] == pytest.approx(max(gains))


@pytest.mark.parametrize(("shape", "kind"), [((12,), NUMBER), ((6, 9), PAIR)])
def test_a_smoothing_visit_takes_the_mean_of_all_trees(shape, kind):
    _, _, booster = one_term(shape, kind)
    cells, weight, residual = booster.rows.cells[0], booster.rows.weight, booster.rows.error.copy()
    trees = [leaves for leaves in all_trees(cells, shape) if kind == NUMBER or (leaves % 2).any()]
    visit(booster, 1, smooth=True)
    mean = np.mean([leaf_means(leaves, residual, weight) for leaves in trees], axis=0)
    np.testing.assert_allclose(booster.terms.scores[0, cells], RATE * mean, atol=1e-9)


def test_without_noise_a_category_reaches_its_levels_means():
    _, _, booster = one_term((8,), CATEGORY)
    cells = booster.rows.cells[0]
    means = leaf_means(cells, booster.rows.error, booster.rows.weight)
    visit(booster, 200, noise=0.0)
    np.testing.assert_allclose(booster.terms.scores[0, cells], means, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3, 8, 11])
def test_running_probabilities_and_their_sums_equal_recomputed_ones(classes):
    problem, start, booster = one_term((12,), NUMBER, classes)
    cells = booster.rows.cells[0]
    for _ in range(10):
        visit(booster, 5)
    assert np.abs(booster.terms.scores).max() > 0.1
    predicted = problem.predictions(start + booster.terms.scores.T[cells], np.arange(ROWS))
    truth = np.eye(classes)[problem.y.astype(int)]
    visit(booster, 0)
    for output, k in enumerate([1] if classes == 2 else range(classes)):
        lanes = 1 if classes == 2 else 8
        at = output + output // lanes * lanes
        gradient, hessian = truth[:, k] - predicted[:, k], predicted[:, k] * (1 - predicted[:, k])
        for column, values in ((at, gradient), (at + lanes, hessian)):
            expected = np.bincount(cells, values * problem.weight)
            np.testing.assert_allclose(booster.scratch.sums[:, column], expected, atol=1e-4)
