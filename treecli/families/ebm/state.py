"""The arrays that the kernels of one bag work on."""

from typing import NamedTuple

import numpy as np

from treecli.runtime.arrays import Floats, Floats32, Ints

KINDS = ("squared", "logistic", "softmax")  # the derivatives that it has, as the table of losses names them
SQUARED, LOGISTIC, SOFTMAX = range(3)
NUMBER, CATEGORY, PAIR = range(3)
TRAIN, HELD_OUT, EVAL = range(3)

WORK_ARRAYS = 8
LEAST_LEAF = 1e-9  # a smaller hessian is lost in the rounding of running sums


class BagRows(NamedTuple):
    """A bag's rows: those it trains on, then those it holds out, then the eval set."""

    loss: int
    ends: Ints  # [part + 1]: where each of the three parts starts, and where the last ends
    cells: np.ndarray  # [term, row]
    label: Ints  # [row]: the class
    weight: Floats  # [row]: of mean 1
    error: Floats  # [row]: the residual under squared loss; the odds of the positive class under logistic loss
    shares: Floats32  # [row, class]: the probabilities under softmax, padded with zeros to whole lanes


class Terms(NamedTuple):
    """The terms being boosted. Their cells lie end to end; a pair's lie row by row."""

    kind: Ints  # [term]
    starts: Ints  # [term + 1]
    width: Ints  # [term]: the cells on a pair's second axis
    direction: Ints  # [term]: 1 or -1 if it is monotone, else 0
    counts: Floats  # [cell]: training rows
    scores: Floats  # [output, cell]
    gains: Floats  # [term]: of its best tree when it was last visited


class StepRules(NamedTuple):
    """How far a visit to a term goes."""

    rate: float
    smooth: bool  # take the mean of all one-cut trees, not the best
    threshold: float  # take best trees while their gain is above this…
    most_steps: int  # …but no more than these
    min_leaf: float
    l2: float
    noise: float  # the variance of a sum of gradients, per unit of hessian


class Histogram(NamedTuple):
    """One term and output during a visit, a value a cell."""

    gradient: Floats  # signed so that a positive sum asks for a higher score
    hessian: Floats
    counts: Floats
    scores: Floats
    change: Floats  # what the visit adds to the scores


class TermScratch(NamedTuple):
    """Room for the largest term."""

    sums: Floats  # [cell, 2 × padded outputs]: gradients, then hessians
    changes: Floats  # [output, cell]
    factors: Floats32  # [cell, padded outputs]
    work: Floats  # [WORK_ARRAYS, cell]
