"""A fitted BART model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from treecli.data.schema import Schema
from treecli.families.bart.coding import MOST_SUBSET_LEVELS, Coding, encode
from treecli.families.bart.draws import (
    MOST_NODES,
    Draws,
    Sums,
    add_leaves,
    as_ensemble,
    find_leaves,
    leaf_counts,
    mean_of,
    sums_by_draw,
    trees_reading,
)
from treecli.families.bart.priors import Scale
from treecli.families.bart.rules import WIDTH, word_count
from treecli.model.abilities import Trace, TreePredictor
from treecli.model.links import apply_link
from treecli.runtime.arrays import Floats, starts_of
from treecli.runtime.jit import inline, kernel
from treecli.runtime.parallel import run_blocks
from treecli.runtime.records import NOT_STORED, require, require_starts, stored
from treecli.trees.ensemble import Ensemble

# Predictive limits. A new observation follows a mixture with a normal for each draw; solving for its quantiles,
# rather than adding random noise to the draws, gives a row the same limits whatever file it comes in.

TOLERANCE = 1e-3  # for the last Newton step, in σ; the error left is about its square
MOST_STEPS = 100


@inline
def _quantile(means: Floats, sigma: Floats, tail: float, guess: float, reach: float) -> float:
    """Newton's method within ±`reach`, bisecting whenever a step would leave the bracket."""
    low, high = -reach, reach
    for _ in range(MOST_STEPS):
        excess, density = -tail * len(means), 0.0
        for draw in range(len(means)):
            distance = (means[draw] - guess) / (sigma[draw] * math.sqrt(2))
            excess += math.erfc(distance) / 2
            density += math.exp(-distance * distance) / sigma[draw]
        step = -excess * math.sqrt(2 * math.pi) / density
        if abs(step) < TOLERANCE:
            return guess + step
        low, high = (low, guess) if excess > 0 else (guess, high)
        guess = guess + step if low < guess + step < high else (low + high) / 2
    return guess


@kernel
def _lower_limits(means: Floats, sigma: Floats, tail: float, limits: Floats, reach: Floats) -> None:
    """`limits` holds the first guesses."""
    for row in range(len(means)):
        limits[row] = _quantile(means[row], sigma, tail, limits[row], reach[row])


def mixture_limits(means: Floats, sigma: Floats, level: float) -> Floats:
    """[row, 2]: the central interval of an equal mixture of normals, `means[row, draw]` with `sigma[draw]`."""
    unit, centre = float(sigma.mean()), means.mean(axis=1, keepdims=True)
    if unit == 0:
        return means[:, [0, 0]]
    means, sigma, tail = (means - centre) / unit, sigma / unit, (1 - level) / 2
    deviate = NormalDist().inv_cdf(tail)
    reach = np.abs(means).max(axis=1) - deviate * sigma.max()
    lower = deviate * np.sqrt(means.var(axis=1) + np.mean(sigma**2))
    mirrored = lower.copy()
    _lower_limits(means, sigma, tail, lower, reach)
    _lower_limits(-means, sigma, tail, mirrored, reach)
    return centre + unit * np.column_stack([lower, -mirrored])


MOST_WORDS = 8  # of rows at a time
WORK_PER_BLOCK = 1 << 23  # masks and scores, which bounds a block's time and memory


def _mean_ensemble(predictor: "BartPredictor") -> Ensemble:
    return as_ensemble(predictor.kept, predictor.coding, predictor.mean.values, predictor.scale.base)


_BUILT_WHEN_USED: Any = cached_property(_mean_ensemble)


@stored("bart", "link kept coding scale burn thin trace mixing")
@dataclass(frozen=True, eq=False, kw_only=True)
class BartPredictor(TreePredictor):
    """`trees` and `scores` are the posterior mean on the additive scale."""

    trees: Ensemble = field(init=False, repr=False, default=_BUILT_WHEN_USED, metadata=NOT_STORED)
    kept: Draws
    coding: Coding
    scale: Scale
    burn: int
    thin: int
    trace: Floats  # [chain, sweep]: σ, or for classes the training rows' log loss
    mixing: Floats  # [quantity, 2]: R-hat and effective size of the trace, then of some training rows' scores

    @cached_property
    def by_draw(self) -> Sums:
        return sums_by_draw(self.kept, self.scale.unit)

    @cached_property
    def mean(self) -> Sums:
        return mean_of(self.by_draw, self._leaf_count)

    @cached_property
    def _leaf_count(self) -> int:
        return int(leaf_counts(self.kept).sum())

    @property
    def kept_trace(self) -> Floats:
        """[chain, draw]"""
        return self.trace[:, self.burn + self.thin - 1 :: self.thin]

    def _reduce(self, x: Floats, sums: Sums, width: int, summarise: Callable[[Floats], Floats]) -> Floats:
        """[row, width]: `summarise` of the scores [row, sum], which exist for only a block of rows at a time."""
        codes, results = encode(self.coding, x), np.empty((x.shape[1], width))

        def score(start: int, stop: int) -> None:
            words = word_count(stop - start)
            block = codes[:, start : start + words * WIDTH].copy()
            leaf_masks = np.empty((words, self._leaf_count), dtype=np.uint64)
            find_leaves(self.kept, self.coding.by_subset, block, np.empty((MOST_NODES, words), np.uint64), leaf_masks)
            scores = np.empty((len(sums.starts) - 1, words * WIDTH))
            add_leaves(sums, leaf_masks, scores)
            results[start:stop] = summarise(np.add(scores[:, : stop - start].T, self.scale.base, order="C"))

        work = len(sums.values) + WIDTH * len(sums.starts)
        run_blocks(score, len(results), WIDTH * min(max(WORK_PER_BLOCK // work, 1), MOST_WORDS))
        return results

    def _linked(self, scores: Floats) -> Floats:
        return apply_link(self.link, scores.reshape(-1, 1))[:, -1].reshape(scores.shape)

    def scores(self, x: Floats) -> Floats:
        return self._reduce(x, self.mean, 1, lambda scores: scores)

    def score_draws(self, x: Floats) -> Floats:
        """[row, draw], on the additive scale, a chain after another."""
        return self._reduce(x, self.by_draw, len(self.kept.used), lambda scores: scores)

    def part_reading(self, columns: list[int]) -> "BartPredictor":
        return replace(self, kept=trees_reading(self.kept, columns))

    def draws(self, x: Floats) -> Floats:
        return self._reduce(x, self.by_draw, len(self.kept.used), self._linked)

    @property
    def predicts_from_scores(self) -> bool:
        return False  # it evaluates its draws, not its trees

    def predict(self, x: Floats, offset: Floats | None = None) -> Floats:
        """For classes the mean of the draws' probabilities, which is less extreme than that of the mean score."""
        if self.link == "identity":
            return self.scores(x)
        positive = self._reduce(x, self.by_draw, 1, lambda scores: self._linked(scores).mean(axis=1, keepdims=True))
        return np.hstack([1 - positive, positive])

    def interval(self, x: Floats, level: float, predictive: bool) -> Floats:
        """A class has no noise to add, so its interval is always that of the probability."""
        tails = np.array([1 - level, 1 + level]) / 2
        if predictive and self.link == "identity":
            sigma = self.kept_trace.ravel()
            return self._reduce(x, self.by_draw, 2, lambda scores: mixture_limits(scores, sigma, level))
        return self._reduce(x, self.by_draw, 2, lambda scores: self._linked(np.quantile(scores, tails, axis=1).T))

    def importances(self) -> dict[str, Floats]:
        """The share of all the draws' splits that are on each column, and of their trees that split on it."""
        kept, count = self.kept, len(self.coding.by_subset)
        splits = kept.nodes["left"] > 0
        structure, column = np.repeat(np.arange(len(kept.sizes)), kept.sizes)[splits], kept.nodes["column"][splits]
        uses = np.bincount(kept.used.ravel(), minlength=len(kept.sizes))
        by_splits = np.bincount(column, uses[structure], count)
        structure, column = np.divmod(np.unique(structure * count + column), count)
        by_trees = np.bincount(column, uses[structure], count)
        return {"inclusion": by_splits / max(by_splits.sum(), 1), "tree_inclusion": by_trees / kept.used.size}

    @property
    def trace_name(self) -> str:
        return "sigma" if self.link == "identity" else "train_logloss"

    def chain_trace(self) -> Trace:
        return Trace(self.trace, self.burn, *self.mixing[0])

    def convergence(self) -> pd.DataFrame:
        """`quantity, r_hat, effective_size`: the trace's, and the predictions' at a typical row and the worst."""
        r_hats, sizes = self.mixing[1:].T
        rows = [
            (self.trace_name, *self.mixing[0]),
            ("prediction, median row", np.median(r_hats), np.median(sizes)),
            ("prediction, worst row", r_hats.max(), sizes.min()),
        ]
        return pd.DataFrame(rows, columns=["quantity", "r_hat", "effective_size"])

    def summary(self, schema: Schema) -> dict[str, str | int | float]:
        facts: dict[str, str | int | float] = {
            "trees": self.kept.used.shape[1],
            "leaves per tree": len(self.kept.values) / self.kept.used.size,
            "chains": len(self.trace),
            "sweeps per chain": self.trace.shape[1],
            "kept draws": len(self.kept.used),
        }
        if self.link == "identity":
            facts["sigma"] = float(self.kept_trace.mean())
        table = self.convergence().assign(quantity=[self.trace_name, "predictions", ""]).head(2).dropna()
        for name, r_hat, size in table.itertuples(index=False):
            facts |= {f"R-hat of {name}": r_hat, f"effective draws of {name}": round(size)}
        return facts

    def tables(self, schema: Schema) -> dict[str, pd.DataFrame]:
        chain, sweep = np.indices(self.trace.shape).reshape(2, -1) + 1
        trace = {"chain": chain, "sweep": sweep, "burn_in": sweep <= self.burn, self.trace_name: self.trace.ravel()}
        return {"convergence": self.convergence(), "trace": pd.DataFrame(trace)}

    def check(self, schema: Schema) -> None:
        require(self.link == ("probit" if schema.class_count else "identity"), "the link and the task")
        _check_coding(self.coding, schema)
        _check_draws(self.kept, len(schema.columns))
        require(self.trace.ndim == 2 and self.burn >= 0 and self.thin >= 1, "the chains")
        require(self.kept_trace.size == len(self.kept.used), "the chains")
        require(np.isfinite(self.trace).all() and np.isfinite(self.scale).all(), "the chains")
        require(self.mixing.ndim == 2 and self.mixing.shape[1] == 2 and len(self.mixing) > 1, "the diagnostics")
        super().check(schema)


def _check_coding(coding: Coding, schema: Schema) -> None:
    count = len(schema.columns)
    require(coding.cuts.ndim == coding.level_codes.ndim == 1, "the columns' codes")
    require(coding.missing_codes.shape == coding.by_subset.shape == (count,), "the columns' codes")
    require_starts(coding.cut_starts, len(coding.cuts), "the columns' cuts")
    require(len(coding.cut_starts) == count + 1 and np.diff(coding.cut_starts).max() < 256, "the columns' cuts")
    require_starts(coding.level_starts, len(coding.level_codes), "the levels' codes")
    require(np.array_equal(coding.level_starts, starts_of(schema.level_counts)), "the levels' codes")
    in_subsets = coding.level_codes[np.repeat(coding.by_subset, schema.level_counts)]
    require(in_subsets.max(initial=0) <= MOST_SUBSET_LEVELS, "the levels' codes")
    require(not (coding.by_subset & ((schema.level_counts == 0) | (coding.missing_codes > 0))).any(), "the codes")


def _check_draws(kept: Draws, column_count: int) -> None:
    """The links between nodes are checked as part of the mean's ensemble."""
    require(kept.nodes.ndim == kept.sizes.ndim == 1 and kept.used.ndim == 2 and kept.used.size, "the draws' shapes")
    require_starts(starts_of(kept.sizes), len(kept.nodes), "the structures' sizes", least_size=1)
    require(kept.nodes["column"].max() < column_count, "the structures' columns")
    require(kept.used.min() >= 0 and kept.used.max() < len(kept.sizes), "the draws' structures")
    leaves = leaf_counts(kept)[kept.used].sum()
    require(kept.values.shape == (leaves,) and np.isfinite(kept.values).all(), "the draws' values")
