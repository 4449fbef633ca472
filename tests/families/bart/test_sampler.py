"""BART as a sampler: it must draw from the distribution that it claims to."""

import math
from collections import Counter
from functools import cache
from itertools import product
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

from tests.support import encoded, mixed_table
from treecli.config.families import family_module
from treecli.config.families.bart import Bart
from treecli.families.bart.chain import advance_chain, run_chain, start_chain
from treecli.families.bart.draws import as_ensemble, leaf_counts, pool_draws
from treecli.families.bart.priors import chi_squared_quantile, make_chain_inputs
from treecli.families.bart.rules import ONLY_MISSING_SHARE
from treecli.families.bart.sweep import HEIGHTS, LAYER_AREA, WIDTHS, chi_squared, normal_above
from treecli.families.training import Training
from treecli.runtime.arrays import starts_of
from treecli.runtime.random import stream
from treecli.trees.predict import predict

normal_cdf = np.vectorize(NormalDist().cdf)


def posed(frame, parameters, **settings):
    return make_chain_inputs(Training(encoded(frame, "y", **settings), seed=1), parameters)


@pytest.fixture(scope="module")
def without_data():
    """Rows of no weight offer cuts and no evidence. They are so many that a rule seldom leaves a leaf empty."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.random((4000, 100))).add_prefix("x").assign(y=random.normal(size=4000))
    parameters = Bart(trees=50, burn=100, draws=2000, thin=5)
    problem, _, _ = posed(frame, parameters)
    problem = problem._replace(rows=problem.rows._replace(weight=problem.rows.weight * 0, weighted=True))
    return problem, run_chain((problem, parameters), 0)


def test_without_data_tree_sizes_are_those_published_for_the_prior(without_data):
    """Chipman, George and McCulloch (2010), section 2.2.2, to their two decimals."""
    draws = without_data[1].draws
    leaves = np.minimum(leaf_counts(draws)[draws.used].ravel(), 5)
    assert np.bincount(leaves)[1:] / len(leaves) == pytest.approx([0.05, 0.55, 0.28, 0.09, 0.03], abs=0.01)


def test_without_data_leaves_and_sigma_follow_their_priors(without_data):
    problem, sample = without_data
    standardised = sample.draws.values / (0.5 / (2 * math.sqrt(50)))
    assert np.quantile(standardised, [0.025, 0.5, 0.8413]) == pytest.approx([-1.96, 0, 1], abs=0.02)
    assert np.mean(sample.log[:, 0] < problem.rough_sigma) == pytest.approx(0.9, abs=0.01)


def ordered_rules(column):
    """(rows that go right, prior probability) for each rule on a numeric column."""
    missing, cuts = np.isnan(column), np.unique(column[~np.isnan(column)])[1:]
    if not missing.any():
        return [(column >= cut, 1 / len(cuts)) for cut in cuts]
    share = (1 - ONLY_MISSING_SHARE) / (2 * len(cuts))
    sided = [((column >= cut) | (missing & side), share) for cut in cuts for side in (False, True)]
    return [*sided, (~missing, ONLY_MISSING_SHARE)]


def subset_rules(column):
    """Of the levels and the missing value, which these rows lack, a subset of a uniformly drawn size."""
    count = int(column.max()) + 2
    subsets = [np.array(sides) for sides in product([False, True], repeat=count) if len(set(sides[1:])) == 2]
    chances = np.array([1 / math.comb(count, int(sides.sum())) for sides in subsets])
    return list(zip(np.array(subsets)[:, column.astype(int) + 1], chances / chances.sum(), strict=True))


def partition_prior(data, parameters):
    """The prior probability, unnormalised, of each way to part the rows into leaves, summed over all trees."""
    rules = [
        (frozenset(np.flatnonzero(right).tolist()), chance / len(data.x))
        for values, levels in zip(data.x, data.schema.level_counts, strict=True)
        for right, chance in (subset_rules if levels else ordered_rules)(values)
    ]

    @cache
    def below(rows, depth):
        split = parameters.split_probability / (1 + depth) ** parameters.depth_penalty
        found = Counter({frozenset([rows]): 1 - split})
        for right, chance in rules:
            if min(len(rows & right), len(rows - right)) >= parameters.min_leaf:
                halves = below(rows & right, depth + 1).items(), below(rows - right, depth + 1).items()
                for (one, first), (other, second) in product(*halves):
                    found[one | other] += split * chance * first * second
        return found

    every = below(frozenset(range(len(data))), 0)
    return {leaves: chance for leaves, chance in every.items() if len(leaves) <= parameters.max_leaves}


def same_leaf(leaves, rows):
    together = np.zeros((rows, rows))
    for leaf in leaves:
        together[np.ix_(list(leaf), list(leaf))] = 1
    return together


def regression_evidence(covariance, problem):
    """The marginal likelihood and the posterior mean, from the rows' joint normal, with σ on a grid."""
    count, prior = problem.rows.train_count, problem.prior
    y, weight = problem.rows.target[:count].astype(float), problem.rows.weight[:count].astype(float)
    variances = np.geomspace(1e-4, 30, 80)
    joint = covariance + variances[:, None, None] * np.diag(1 / weight)
    solved = np.linalg.solve(joint, y)
    log_prior = -prior.sigma_df / 2 * np.log(variances) - prior.sigma_squares / (2 * variances)
    density = np.exp(log_prior - np.linalg.slogdet(joint)[1] / 2 - solved @ y / 2)
    return density.sum(), covariance @ (density @ solved) / density.sum()


def sampled_partitions(data, parameters):
    predictor = family_module("bart").fit(Training(data, seed=1), parameters).predictor
    scores = predictor.score_draws(data.x)
    patterns, counts = np.unique((scores[:, None] == scores).argmax(axis=1), axis=1, return_counts=True)
    shares = {
        frozenset(frozenset(np.flatnonzero(pattern == first).tolist()) for first in set(pattern)): count / counts.sum()
        for pattern, count in zip(patterns.T, counts, strict=True)
    }
    return predictor, shares


def distance(exact, sampled):
    """Total variation."""
    total = sum(exact.values())
    return sum(abs(exact.get(key, 0) / total - sampled.get(key, 0)) for key in exact.keys() | sampled.keys()) / 2


GRID = pd.DataFrame(product([0.0, 1.0, 2.0], [0.0, 1.0]), columns=["a", "b"]).assign(y=[0.1, 0.9, 0.3, 2.2, 1.4, 2.0])
ONE_TREE = {"trees": 1, "chains": 1, "burn": 100, "draws": 60_000, "thin": 20, "depth_penalty": 0.7, "k": 1.5}


@pytest.mark.parametrize(
    ("frame", "settings", "limits"),
    [
        (GRID, {}, {}),
        (
            GRID.assign(w=[1, 3, 0.5, 1, 2, 1]),
            {"weight": "w"},
            {"max_leaves": 4, "thin": 80},
        ),  # one partition is hard to leave
        (GRID.assign(a=[0, 0, 1, 2, np.nan, np.nan]), {}, {}),
        (GRID.assign(a=list("ppqqrs")), {}, {}),
        (GRID.assign(a=range(6)), {}, {"min_leaf": 2}),
    ],
    ids=["numbers", "weights", "missing", "levels", "min_leaf"],
)
def test_one_tree_matches_the_enumerated_posterior(frame, settings, limits):
    parameters, data = Bart(**ONE_TREE | limits), encoded(frame, "y", **settings)
    problem, _, _ = posed(frame, parameters, **settings)
    exact = {
        leaves: chance * regression_evidence(same_leaf(leaves, 6) * (0.5 / 1.5) ** 2, problem)[0]
        for leaves, chance in partition_prior(data, parameters).items()
    }
    # As many independent draws would be 0.006 to 0.009 away.
    assert distance(exact, sampled_partitions(data, parameters)[1]) < 0.015


def test_two_trees_match_the_enumerated_posterior_mean():
    frame, parameters = GRID.head(4), Bart(**ONE_TREE | {"trees": 2, "thin": 5})
    data, (problem, _, scale) = encoded(frame, "y"), posed(frame, parameters)
    chances, means = [], []
    for (one, first), (other, second) in product(partition_prior(data, parameters).items(), repeat=2):
        covariance = (same_leaf(one, 4) + same_leaf(other, 4)) * (0.5 / 1.5) ** 2 / 2
        evidence, mean = regression_evidence(covariance, problem)
        chances.append(first * second * evidence)
        means.append(scale.base + scale.unit * mean)
    sampled = sampled_partitions(data, parameters)[0].predict(data.x)[:, 0]
    assert sampled == pytest.approx(np.average(means, axis=0, weights=chances), abs=0.01)


def test_probit_matches_the_enumerated_posterior():
    parameters, data = Bart(**ONE_TREE), encoded(GRID.assign(y=[0, 0, 0, 1, 0, 1]), "y")
    values = np.linspace(-10, 10, 401)
    density, positive = np.exp(-((values / 2) ** 2) / 2), normal_cdf(NormalDist().inv_cdf(1 / 3) + values)
    exact, means = {}, []
    for leaves, chance in partition_prior(data, parameters).items():
        exact[leaves], mean = chance, np.empty(6)
        for leaf in leaves:
            likelihood = density * math.prod(positive if data.y[row] else 1 - positive for row in leaf)
            exact[leaves] *= likelihood.sum() / density.sum()
            mean[list(leaf)] = np.average(positive, weights=likelihood)
        means.append(mean)
    predictor, sampled = sampled_partitions(data, parameters)
    assert distance(exact, sampled) < 0.015
    expected = np.average(means, axis=0, weights=list(exact.values()))
    assert predictor.predict(data.x)[:, 1] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("shape", [{"trees": 40}, {"trees": 2, "depth_penalty": 0.1, "max_leaves": 40}])
def test_running_residuals_equal_recomputed_ones(classes, shape):
    """The last draw is rebuilt as an ordinary ensemble, and applied to the uncoded rows."""
    data = encoded(mixed_table(333, classes).assign(w=np.linspace(1, 3, 333)), "y", weight="w")
    parameters = Bart(burn=2000, draws=1, **shape)
    problem, coding, scale = make_chain_inputs(Training(data, seed=1), parameters)
    chain = start_chain(problem, parameters, 0)
    draws = advance_chain(chain, problem, parameters, "").draws
    scores = predict(as_ensemble(draws, coding, draws.values.astype(float), problem.latent_base), data.x)[:, 0]
    response = chain.response[:333] if classes else (data.y - scale.base) / scale.unit
    assert chain.residual[:333] == pytest.approx(response - scores, abs=1e-4 if classes else 1e-5)


def test_merging_structures_keeps_every_draw():
    parameters = Bart(trees=10, burn=10, draws=100)
    problem, _, _ = posed(mixed_table(100), parameters)
    chains = [run_chain((problem, parameters), number).draws for number in range(2)]

    def spelled(draws):
        nodes, starts = draws.nodes[["column", "rule", "left"]].tolist(), starts_of(draws.sizes)
        return [tuple(nodes[starts[used] : starts[used + 1]]) for used in draws.used.ravel()]

    pooled = pool_draws(chains)
    assert spelled(pooled) == spelled(chains[0]) + spelled(chains[1])
    assert len(pooled.sizes) == len(set(spelled(pooled))) < sum(len(each.sizes) for each in chains)


@pytest.mark.parametrize(
    ("probability", "df", "tabled"), [(0.1, 3, 0.58437), (0.95, 1, 3.84146), (0.01, 10, 2.55821), (0.99, 100, 135.807)]
)
def test_chi_squared_quantiles_are_the_tabled_ones(probability, df, tabled):
    assert chi_squared_quantile(probability, df) == pytest.approx(tabled, rel=1e-5)


@pytest.mark.filterwarnings("ignore:overflow")  # the random stream wraps around by design
def test_variates_have_their_means():
    random = stream(0)
    for df in (0.5, 7):
        assert np.mean([chi_squared(df, random) for _ in range(3000)]) == pytest.approx(df, abs=0.1 * df**0.5)
    for bound in (-1.0, -0.3, 5.0):
        mean = NormalDist().pdf(bound) / NormalDist().cdf(-bound)
        assert np.mean([normal_above(bound, random) for _ in range(3000)]) == pytest.approx(mean, abs=0.04)


def test_the_ziggurat_has_layers_of_one_area_up_to_the_top():
    assert WIDTHS[1:-1] * np.diff(HEIGHTS[1:]) == pytest.approx(LAYER_AREA, rel=1e-9)
    tail = math.sqrt(2 * math.pi) * NormalDist().cdf(-WIDTHS[1])
    assert WIDTHS[1] * HEIGHTS[1] + tail == pytest.approx(LAYER_AREA, rel=1e-9)
