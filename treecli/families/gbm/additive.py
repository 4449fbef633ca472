"""The blend's additive member: an explainable boosting machine without pairs, written as one tree a term.

Its curves are smoother than those of boosted trees, which helps most where rows are few or the signal is weak.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from treecli.config.families.ebm import Ebm
from treecli.data.dataset import Dataset
from treecli.families.ebm.fit import fit as fit_ebm
from treecli.families.ebm.model import EbmPredictor
from treecli.families.gbm.bagging import EvalSet
from treecli.families.gbm.booster import BoostedRounds
from treecli.families.gbm.objective import Objective
from treecli.families.training import Training
from treecli.model.terms import Term
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.progress import muted
from treecli.trees.ensemble import NODE, Ensemble, Nodes, Ranks, make_ensemble

BINS = 64  # of a number, and groups of a category's levels


class Spans(NamedTuple):
    """A balanced tree over a run of cells, breadth first: each node's cells, and its left child."""

    start: Ints
    middle: Ints  # the first cell that goes right
    stop: Ints
    left: Ints


@cache
def _spans(cells: int) -> Spans:
    nodes, spans = [(0, cells)], []
    for index, (start, stop) in enumerate(nodes):
        middle = (start + stop) // 2
        spans.append((start, middle, stop, len(nodes) if stop - start > 1 else index))
        if stop - start > 1:
            nodes += [(start, middle), (middle, stop)]
    return Spans(*np.array(spans).T)


class Steps(NamedTuple):
    """A term as a step function. Cell 0 is for missing values."""

    cuts: Floats  # [cell]: its least value or rank
    values: Floats
    weight: Floats
    ranks: Ranks  # [level], if it is of a category


def _steps(term: Term, output: int) -> Steps:
    (axis,), scores = term.axes, term.scores[:, output]
    if not axis.is_category:
        return Steps(np.append([np.nan, -np.inf], axis.cuts), scores, term.weight, np.empty(0, dtype=np.int16))
    effects, weight = scores[axis.level_cells], term.weight[axis.level_cells]
    ranks = np.unique(effects, return_inverse=True)[1]
    if ranks.max() >= BINS:  # levels of nearly one effect share a leaf
        ranks = np.unique(ranks * BINS // (ranks.max() + 1), return_inverse=True)[1]
    means = np.bincount(ranks, effects) / np.bincount(ranks)
    cuts = np.append(np.nan, np.arange(len(means)) - 0.5)
    return Steps(
        cuts, np.append(scores[0], means), np.append(term.weight[0], np.bincount(ranks, weight)), ranks.astype(np.int16)
    )


def _tree(steps: Steps, column: int, first_value: int, first_rank: int) -> tuple[Nodes, Floats]:
    """The nodes, and the variance that each explains. Missing values go left all the way, to cell 0."""
    spans = _spans(len(steps.values))
    is_split, nodes = spans.stop - spans.start > 1, np.zeros(len(spans.left), dtype=NODE)
    weights, sums = (np.append(0, np.cumsum(each)) for each in (steps.weight, steps.weight * steps.values))
    cover = weights[spans.stop] - weights[spans.start]
    nodes["threshold"] = np.where(is_split, steps.cuts[spans.middle], np.nan)
    nodes["feature"], nodes["left"], nodes["cover"] = column * is_split, spans.left, cover / weights[-1]
    nodes["by_level"] = is_split & (len(steps.ranks) > 0)
    nodes["slot"] = np.where(is_split, first_rank * nodes["by_level"], first_value + spans.start)
    score = (sums[spans.stop] - sums[spans.start]) ** 2 / np.where(cover > 0, cover, np.inf)
    return nodes, np.maximum(score[spans.left] + score[spans.left + is_split] - score, 0) * is_split


def as_trees(predictor: EbmPredictor, objective: Objective) -> tuple[Ensemble, Floats]:
    """What the predictor adds to the starting score, in the objective's units; and each node's gain."""
    outputs, trees, gains, values, ranks = len(objective.base), [], [], [], []
    first_value = first_rank = 0
    for term in predictor.terms:
        for output in range(outputs):
            steps = _steps(term, output)
            shift = predictor.intercept[output] - objective.base[output] if term is predictor.terms[0] else 0.0
            nodes, gain = _tree(
                steps._replace(values=steps.values / objective.unit), term.columns[0], first_value, first_rank
            )
            trees.append(nodes)
            gains.append(gain)
            values.append((steps.values + shift) / objective.unit)
            ranks.append(steps.ranks)
            first_value, first_rank = first_value + len(steps.values), first_rank + len(steps.ranks)
    starts = np.cumsum([0, *map(len, trees)])
    ensemble = make_ensemble(
        np.concatenate(trees), starts, np.concatenate(values)[:, None], np.concatenate(ranks), np.zeros(outputs)
    )
    return ensemble._replace(tree_outputs=np.arange(len(trees)) % outputs), np.concatenate(gains)


def fit_additive(rows: Dataset, objective: Objective, monotone: dict[str, int] | None, seed: int) -> BoostedRounds:
    """It stops by some of these same rows, so that a bag's held-out rows have no say. A round is a term."""
    parameters = Ebm(bags=1, interactions=0, max_bins=BINS, monotone=monotone, xval=0)
    with muted():
        predictor = fit_ebm(Training(rows, seed, measures_itself=False), parameters).predictor
    assert isinstance(predictor, EbmPredictor)
    trees, gains = as_trees(predictor, objective)
    eval_set = EvalSet(rows, objective)
    return BoostedRounds(trees, gains, eval_set.follow([trees]) / eval_set.weight, None)
