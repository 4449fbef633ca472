"""Choosing a column's text features, from the training rows alone."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecli.data.copies import with_alike_grouped
from treecli.data.dataset import Dataset
from treecli.data.serials import hold_serials
from treecli.data.splits import Split, inner_splits
from treecli.features.text.components import find_components
from treecli.features.text.matrix import TermMatrix
from treecli.features.text.scores import Scores, fit_scores, score_targets, scored_classes
from treecli.features.text.terms import MOST_CHARACTERS, clean
from treecli.features.text.transformer import TextFeatures, distinct_strings
from treecli.features.text.vocabulary import Vocabulary, learn_vocabulary
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.random import derive_seed, generator

Reach = Literal["words", "components", "scores"]  # the last kind of feature that a family gets

SAMPLE_STRINGS, SAMPLE_CHARACTERS = 20_000, 2_000_000  # that give the vocabulary and the components
PROSE_WORDS, LONGEST_MEAN_WORD = 20, 10  # prose is read by its words alone, if spaces part them
NAMED_WORDS, NAMED_WORDS_ALONE = 16, 128
COMPONENTS, COMPONENT_TERMS, STRINGS_PER_COMPONENT = 24, 4096, 5
VOCABULARY_BYTES = 600_000
FOLDS = 5
LEAST_EVIDENCE = 2.5  # standard errors
NO_LOADINGS = np.zeros((0, 0), np.float32)


class FittedText(NamedTuple):
    features: TextFeatures
    out_of_fold: Floats | None = None  # [score, row]: what the training rows must have for its last features


def _sample(strings: pa.Array, rng: np.random.Generator) -> Ints:
    order = rng.permutation(len(strings))[:SAMPLE_STRINGS]
    sizes = np.minimum(pc.utf8_length(strings.take(order)).to_numpy(), MOST_CHARACTERS)
    return order[: np.cumsum(sizes).searchsorted(SAMPLE_CHARACTERS)]


def _vocabulary(strings: pa.Array, sample: Ints, reach: Reach, score_count: int) -> Vocabulary:
    cleaned = clean(strings.take(sample[:500]), reads_digits=False).strings()
    words = sum(len(string.split()) for string in cleaned)
    is_prose = words >= PROSE_WORDS * len(cleaned) and sum(map(len, cleaned)) <= LONGEST_MEAN_WORD * words
    # A serial number among words is no part of them. Where it is all there is, the user has asked for it.
    reads_digits = len(set(cleaned)) <= 1 or not hold_serials(strings)
    named = NAMED_WORDS_ALONE if reach == "words" else NAMED_WORDS
    terms = VOCABULARY_BYTES // (12 + 4 * score_count)
    return learn_vocabulary(strings.take(sample), reads_digits, not is_prose, named, terms)


def _first_terms(vocabulary: Vocabulary, count: int) -> Vocabulary:
    return replace(vocabulary, keys=vocabulary.keys[:count].copy(), weights=vocabulary.weights[:count].copy())


def _scores(rows: Dataset, strings: Ints, matrix: TermMatrix, vocabulary: Vocabulary, splits: list[Split]) -> Scores:
    """A string's rows count as the square root of their number: they tell much of it, and little of other strings."""
    weight = rows.weight / rows.weight.mean() / np.sqrt(np.bincount(strings))[strings]
    return fit_scores(matrix, vocabulary.weights, strings, score_targets(rows), weight, splits)


def _spelling_tells(rows: Dataset, strings: Ints, matrix: TermMatrix, vocabulary: Vocabulary, seed: int) -> bool:
    """Whether the terms of some strings predict the targets of others."""
    splits = inner_splits(replace(rows, group=strings, time=None, fold=None), FOLDS, seed)
    return bool(splits) and _scores(rows, strings, matrix, vocabulary, splits).evidence >= LEAST_EVIDENCE


def _honest_scores(
    rows: Dataset, strings: Ints, matrix: TermMatrix, vocabulary: Vocabulary, seed: int
) -> Scores | None:
    """Equal strings share a fold. Otherwise each would show the others' targets to the trees that they train."""
    grouped = rows if rows.time is not None else with_alike_grouped(rows, strings)
    if grouped is None or not (splits := inner_splits(grouped, FOLDS, seed)):
        return None
    scores = _scores(rows, strings, matrix, vocabulary, splits)
    return scores if scores.evidence >= LEAST_EVIDENCE else None


def fit_text(data: Dataset, position: int, reach: Reach, seed: int) -> FittedText | None:
    """None for a category whose spelling tells nothing."""
    column, rng = data.schema.columns[position], generator(seed, "text")
    strings, positions = distinct_strings(data.x[position], column.levels, data.texts)
    if not len(strings):
        nothing = Vocabulary(True, False, (), np.zeros(0, np.uint64), np.zeros(0, np.float32))
        return None if column.levels else FittedText(TextFeatures((position,), (1.0,), (), nothing, *[NO_LOADINGS] * 2))
    filled, classes, sample = np.flatnonzero(positions >= 0), scored_classes(data), _sample(strings, rng)
    rows, positions, seed = data.keep_columns([]).take(filled), positions[filled], derive_seed(seed, "text folds")
    vocabulary = _vocabulary(strings, sample, reach, max(len(classes), 1))
    matrix, _ = vocabulary.read(strings)
    scores = (
        _honest_scores(rows, positions, matrix, vocabulary, seed) if reach == "scores" and not column.levels else None
    )
    tells = bool(scores) or column.is_named_text or _spelling_tells(rows, positions, matrix, vocabulary, seed)
    if column.levels and not tells:
        return None
    components, count = NO_LOADINGS, min(COMPONENTS, len(strings) // STRINGS_PER_COMPONENT)
    if tells and count and reach != "words":
        sampled = matrix.take(sample)
        sampled = sampled._replace(scales=sampled.scales * np.bincount(positions)[sample] ** 0.25)
        components = find_components(sampled, vocabulary.weights[:COMPONENT_TERMS], count, rng)
    elif not scores:
        vocabulary = _first_terms(vocabulary, len(vocabulary.named))
    features = TextFeatures((position,), (1.0,), column.levels, vocabulary, components, NO_LOADINGS)
    if not scores:
        return FittedText(features)
    out_of_fold = np.full((len(scores.out_of_fold), len(data)), np.nan)
    out_of_fold[:, filled] = scores.out_of_fold
    labels = tuple(data.schema.target.classes[each] for each in classes) if len(classes) > 1 else ()
    return FittedText(replace(features, coefficients=scores.coefficients, classes=labels), out_of_fold)
