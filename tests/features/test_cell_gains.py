import numpy as np

from treecli.features.cell_gains import BINS, PRIOR_ROWS, Residuals, cell_gains, quantile_cells
from treecli.features.crosses import positions

RANDOM = np.random.default_rng(0)


def naive_gain(cells, gradients, hessians, prior):
    total = 0.0
    for cell in set(cells):
        own = gradients[cells == cell]
        total += sum(a * b for i, a in enumerate(own) for j, b in enumerate(own) if i != j) / (
            hessians[cells == cell].sum() + prior
        )
    return total


def test_gains_are_those_of_a_naive_twin_without_each_fold():
    cells, fold = RANDOM.integers(0, 7, (2, 60)).astype(np.int32), RANDOM.integers(0, 3, 60)
    gradients, hessians = RANDOM.normal(size=(2, 60)), RANDOM.uniform(0.1, 1, (2, 60))
    expected = [
        [
            sum(
                naive_gain(own[fold != out], g[fold != out], h[fold != out], PRIOR_ROWS * h.mean())
                for g, h in zip(gradients, hessians, strict=True)
            )
            for out in range(4)
        ]
        for own in cells
    ]
    np.testing.assert_allclose(cell_gains(cells, Residuals(gradients, hessians, fold, 3)), expected)


def test_cells_are_even_and_blanks_have_their_own():
    values = np.array([np.where(np.arange(240) < 80, np.nan, RANDOM.lognormal(size=240)), np.full(240, np.nan)])
    some, none = quantile_cells(values)
    assert (some[:80] == BINS).all() and (none == BINS).all()
    assert np.abs(np.bincount(some[80:]) - 10).max() <= 1


def test_positions_are_of_equal_values_only():
    known = np.array([-np.inf, -1.5, 0.0, 7.0, np.inf])
    values = np.array([7.0, -0.0, 3.0, np.nan, np.inf, -np.inf, -2.0])
    assert positions(values, known).tolist() == [4, 3, 0, 0, 5, 1, 0]
    assert not positions(values, np.empty(0)).any()
