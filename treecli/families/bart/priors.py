"""From a table and parameters to what every chain is given: scaled rows, and priors fitted to that scale."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from treecli.config.families.bart import DEFAULT_SIGMA_DF, DEFAULT_SIGMA_QUANTILE, Bart
from treecli.data.dataset import Dataset
from treecli.families.bart.coding import Coding, encode, learn_coding
from treecli.families.bart.rules import WIDTH, RuleColumns, word_count
from treecli.families.bart.state import PackedRows, Prior
from treecli.families.training import Training
from treecli.runtime.arrays import Bytes, Floats
from treecli.runtime.jit.simd import aligned_zeros
from treecli.runtime.records import stored
from treecli.runtime.stats import log_chi_square_tail

REGRESSION_REACH = 0.5  # the prior expects the sum of the trees within this of zero
PROBIT_REACH = 3.0
LEAST_SIGMA = 1e-5  # of the target's range; residuals are single precision
LEAST_WEIGHT = 1e-12  # of the mean weight
LINEAR_FIT_ROWS = 5000
LINEAR_FIT_COLUMNS = 300


class ChainInputs(NamedTuple):
    rows: PackedRows
    columns: RuleColumns
    prior: Prior
    seed: int
    rough_sigma: float  # where σ starts
    start: float  # where the sum of the trees starts
    latent_base: float  # what a probit adds to the sum of the trees


@stored("bart_scale", "base unit")
class Scale(NamedTuple):
    """A score is `base` plus `unit` times the sum of the trees."""

    base: float
    unit: float


def _scale_of(data: Dataset) -> Scale:
    if data.schema.class_count:
        least = 0.5 / len(data)  # a fold may lack a class
        return Scale(NormalDist().inv_cdf(np.clip(np.average(data.y, weights=data.weight), least, 1 - least)), 1.0)
    low, high = float(data.y.min()), float(data.y.max())
    return Scale(low / 2 + high / 2, high - low)


@np.errstate(over="ignore")  # a target of the eval set may lie any distance beyond the training range
def _lay_out(parts: list[Dataset], train_codes: list[Bytes], coding: Coding, scale: Scale) -> PackedRows:
    train, train_words = parts[0], word_count(len(parts[0]))
    size = sum(word_count(len(part)) for part in parts) * WIDTH
    codes = aligned_zeros((len(train.x), size), np.uint8)
    target, weight = aligned_zeros((2, size), np.float32)
    for column, column_codes in enumerate(train_codes):
        codes[column, : len(train)] = column_codes
    for part, start in zip(parts, (0, train_words * WIDTH), strict=False):
        rows = slice(start, start + len(part))
        target[rows] = 2 * part.y - 1 if train.schema.class_count else (part.y - scale.base) / (scale.unit or 1.0)
        weight[rows] = np.maximum(part.weight / part.weight.mean(), LEAST_WEIGHT)
        if start:
            codes[:, start:] = encode(coding, part.x)
    weighted = bool(train.weight.min() < train.weight.max())
    return PackedRows(codes, target, weight, weighted, len(train), train_words, sum(map(len, parts[1:])))


def _linear_sigma(rows: PackedRows, columns: RuleColumns) -> float:
    """The noise left by least squares on the codes, with a category as its levels' mean targets. Where the
    columns are too many for that, the target's own spread."""
    chosen = slice(0, rows.train_count, -(-rows.train_count // LINEAR_FIT_ROWS))
    target, root_weight = rows.target[chosen].astype(np.float64), np.sqrt(rows.weight[chosen], dtype=np.float64)
    costs = np.where(columns.by_subset, columns.top_code, 1)[columns.usable]
    fits = costs.sum() < len(target) / 2 and len(costs) <= LINEAR_FIT_COLUMNS
    design = [np.ones(len(target))]
    for column in columns.usable if fits else ():
        codes = rows.codes[column, chosen]
        by_level = columns.by_subset[column]
        design.append(np.bincount(codes, target)[codes] / np.bincount(codes)[codes] if by_level else codes / 255)
    weighted, wanted = np.array(design) * root_weight, target * root_weight
    slopes = np.linalg.lstsq(weighted @ weighted.T, weighted @ wanted)[0]
    freedom = max(len(target) - 1 - fits * costs.sum(), 1)
    return max(math.sqrt(np.sum((wanted - slopes @ weighted) ** 2) / freedom), LEAST_SIGMA)


def chi_squared_quantile(probability: float, df: float) -> float:
    low, high = -200.0, math.log(df + 80 + 12 * math.sqrt(df))
    for _ in range(60):
        middle = (low + high) / 2
        is_low = -math.expm1(log_chi_square_tail(math.exp(middle), df)) < probability
        low, high = (middle, high) if is_low else (low, middle)
    return math.exp(high)


def _prior(parameters: Bart, rough_sigma: float, probit: bool) -> Prior:
    depths: Floats = np.arange(parameters.max_leaves, dtype=np.float64)
    log_split = math.log(parameters.split_probability) - parameters.depth_penalty * np.log1p(depths)
    df, quantile = parameters.sigma_df or DEFAULT_SIGMA_DF, parameters.sigma_quantile or DEFAULT_SIGMA_QUANTILE
    return Prior(
        log_split=log_split,
        log_stay=np.log1p(-np.exp(log_split)),
        leaf_precision=parameters.trees * (parameters.k / (PROBIT_REACH if probit else REGRESSION_REACH)) ** 2,
        sigma_df=df,
        sigma_squares=max(rough_sigma**2 * chi_squared_quantile(1 - quantile, df), LEAST_SIGMA**2),
        min_leaf=parameters.min_leaf,
        probit=probit,
    )


def make_chain_inputs(training: Training, parameters: Bart) -> tuple[ChainInputs, Coding, Scale]:
    data, probit = training.data, bool(training.data.schema.class_count)
    coding, columns, codes = learn_coding(data, parameters.max_bins, training.seed)
    scale = _scale_of(data)
    rows = _lay_out([data] if training.valid is None else [data, training.valid], codes, coding, scale)
    rough_sigma = 1.0 if probit else _linear_sigma(rows, columns)
    start = 0.0 if probit else float(np.average(rows.target[: len(data)], weights=data.weight))
    prior = _prior(parameters, rough_sigma, probit)
    return ChainInputs(rows, columns, prior, training.seed, rough_sigma, start, scale.base * probit), coding, scale
