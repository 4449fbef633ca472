"""Choosing a column's text features, from the training rows alone."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treecli.data.copies import with_alike_grouped
from treecli.data.dataset import Dataset
from treecli.data.schema import Column
from treecli.data.serials import hold_serials
from treecli.data.splits import Split, inner_splits
from treecli.features.text.components import find_components
from treecli.features.text.matrix import TermMatrix
from treecli.features.text.scores import Scores, fit_scores, score_targets, scored_classes
from treecli.features.text.terms import MOST_CHARACTERS, clean
from treecli.features.text.transformer import TextFeatures, distinct_strings
from treecli.features.text.vocabulary import Vocabulary, learn_vocabulary
from treecli.runtime.arrays import Floats, Floats32, Ints
from treecli.runtime.random import derive_seed, generator

Reach = Literal["words", "components", "scores"]  # the last kind of feature that a family gets

SAMPLE_STRINGS, SAMPLE_CHARACTERS = 20_000, 2_000_000  # for the vocabulary, the test and the components
PROSE_WORDS, LONGEST_MEAN_WORD = 20, 10  # prose is read by its words alone, if spaces part them
NAMED_WORDS, NAMED_WORDS_ALONE = 16, 128
COMPONENTS, COMPONENT_TERMS, STRINGS_PER_COMPONENT = 24, 4096, 5
FEW_FORMS = 3
VOCABULARY_BYTES = 600_000
FOLDS = 5
MOST_LEVEL_SCORES = 50_000
LEAST_EVIDENCE, AMPLE_EVIDENCE = 2.5, 4.0  # standard errors
FAINT_CORRELATION = 0.1  # many strings can prove an effect too small to be worth its features
NO_LOADINGS = np.zeros((0, 0), np.float32)
NO_VOCABULARY = Vocabulary(True, False, (), np.zeros(0, np.uint64), np.zeros(0, np.float32))


class FittedText(NamedTuple):
    features: TextFeatures
    out_of_fold: Floats | None = None  # [score, row]: what the training rows must have for its last features


def _sample(strings: pa.Array, rng: np.random.Generator) -> Ints:
    order = rng.permutation(len(strings))[:SAMPLE_STRINGS]
    sizes = np.minimum(pc.utf8_length(strings.take(order)).to_numpy(), MOST_CHARACTERS)
    return order[: np.cumsum(sizes).searchsorted(SAMPLE_CHARACTERS)]


def _vocabulary(column: Column, strings: pa.Array, sample: Ints, reach: Reach, score_count: int) -> Vocabulary:
    cleaned = clean(strings.take(sample[:500]), reads_digits=False).strings()
    words = sum(len(string.split()) for string in cleaned)
    is_prose = words >= PROSE_WORDS * len(cleaned) and sum(map(len, cleaned)) <= LONGEST_MEAN_WORD * words
    # A serial number among words is no part of them. If there is hardly anything else, it is what was asked for.
    reads_digits = (column.is_named_text and len(set(cleaned)) <= FEW_FORMS) or not hold_serials(strings)
    named = NAMED_WORDS_ALONE if reach == "words" else NAMED_WORDS
    terms = VOCABULARY_BYTES // (12 + 4 * score_count)
    return learn_vocabulary(strings.take(sample), reads_digits, not is_prose, named, terms)


def _named_terms(vocabulary: Vocabulary) -> Vocabulary:
    count = len(vocabulary.named)
    return replace(vocabulary, keys=vocabulary.keys[:count].copy(), weights=vocabulary.weights[:count].copy())


def _scores(rows: Dataset, strings: Ints, matrix: TermMatrix, vocabulary: Vocabulary, splits: list[Split]) -> Scores:
    """A string's rows count as the square root of their number: they tell much of it, and little of other strings."""
    weight = rows.weight / rows.weight.mean() / np.sqrt(np.bincount(strings))[strings]
    return fit_scores(matrix, vocabulary.weights, strings, score_targets(rows), weight, splits)


def _spelling_tells(rows: Dataset, strings: Ints, matrix: TermMatrix, vocabulary: Vocabulary, seed: int) -> bool:
    """Whether the terms of some strings predict the targets of others. Those at -1 are not in the matrix."""
    rows, strings = rows.take(np.flatnonzero(strings >= 0)), strings[strings >= 0]
    splits = inner_splits(replace(rows, group=strings, time=None, fold=None), FOLDS, seed)
    needed = max(LEAST_EVIDENCE, min(FAINT_CORRELATION * np.sqrt(len(matrix.scales)), AMPLE_EVIDENCE))
    return bool(splits) and _scores(rows, strings, matrix, vocabulary, splits).evidence >= needed


def _honest_scores(
    rows: Dataset, strings: Ints, matrix: TermMatrix, vocabulary: Vocabulary, seed: int
) -> Scores | None:
    """Unless time runs forward, no string learns from its own rows: each would show the others' targets."""
    if rows.time is not None and rows.fold is None:
        splits = inner_splits(rows, FOLDS, seed)
    else:
        dealt = inner_splits(with_alike_grouped(rows, strings), FOLDS, seed)
        splits = [Split(train[~np.isin(strings[train], strings[test])], test) for train, test in dealt]
    if not splits or not all(len(split.train) for split in splits):
        return None
    scores = _scores(rows, strings, matrix, vocabulary, splits)
    return scores if scores.evidence >= LEAST_EVIDENCE else None


def _level_scores(rows: Dataset, cells: Floats, level_count: int, out_of_fold: Floats) -> Floats32:
    """[level, score]: what the family learned the level by. Scores from all rows would be bolder than those."""
    if rows.time is not None or not 0 < level_count * len(out_of_fold) <= MOST_LEVEL_SCORES:
        return NO_LOADINGS
    table, is_level = np.full((level_count, len(out_of_fold)), np.nan, np.float32), ~np.isnan(cells)
    levels, firsts = np.unique(cells[is_level].astype(np.int64), return_index=True)
    table[levels] = out_of_fold.T[is_level][firsts]
    return table


def _with_scores(features: TextFeatures, scores: Scores, data: Dataset, filled: Ints) -> FittedText:
    out_of_fold = np.full((len(scores.out_of_fold), len(data)), np.nan)
    out_of_fold[:, filled] = scores.out_of_fold
    labels = tuple(data.schema.target.classes[each] for each in scored_classes(data))
    features = replace(
        features,
        coefficients=scores.coefficients,
        level_scores=_level_scores(data, data.x[features.inputs[0]], len(features.levels), out_of_fold),
        classes=labels if len(labels) > 1 else (),
    )
    return FittedText(features, out_of_fold)


def fit_text(data: Dataset, position: int, reach: Reach, seed: int) -> FittedText | None:
    """None for a category whose spelling tells nothing. Free text then keeps its length and its common words."""
    column, rng = data.schema.columns[position], generator(seed, "text")
    features = TextFeatures((position,), (1.0,), column.levels, NO_VOCABULARY, NO_LOADINGS, NO_LOADINGS, NO_LOADINGS)
    strings, positions = distinct_strings(data.x[position], column.levels, data.texts)
    if not len(strings):
        return None if column.levels else FittedText(features)
    filled, sample = np.flatnonzero(positions >= 0), _sample(strings, rng)
    rows, positions = data.keep_columns([]).take(filled), positions[filled]
    vocabulary = _vocabulary(column, strings, sample, reach, max(len(scored_classes(data)), 1))
    words_alone = FittedText(replace(features, vocabulary=_named_terms(vocabulary)))
    if reach == "words" and (column.is_named_text or not column.levels):
        return words_alone
    sampled, seed = vocabulary.read(strings.take(sample))[0], derive_seed(seed, "text folds")
    tells = column.is_named_text or _spelling_tells(
        rows, pd.Index(sample).get_indexer(positions), sampled, vocabulary, seed
    )
    if column.levels and not tells:
        return None
    scores = (
        _honest_scores(rows, positions, vocabulary.read(strings)[0], vocabulary, seed) if reach == "scores" else None
    )
    if reach == "words" or not (tells or scores):
        return words_alone
    features = replace(features, vocabulary=vocabulary)
    if count := min(COMPONENTS, len(strings) // STRINGS_PER_COMPONENT):
        sampled = sampled._replace(scales=sampled.scales * np.bincount(positions)[sample] ** 0.25)
        components = find_components(sampled, vocabulary.weights[:COMPONENT_TERMS], count, rng)
        features = replace(features, components=components)
    return _with_scores(features, scores, data, filled) if scores else FittedText(features)
