from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from tests.text_tables import made_up_words, reviews
from treecli.features.text.terms import MOST_CHARACTERS, clean, cut, term_key
from treecli.features.text.vocabulary import learn_vocabulary

CLEANED = {
    "Police-Officer  III": " police officer iii ",
    "": " ",
    "...": " ",
    "Cafe\u0301 ＡＢ1!": " café ab1 ! ",
    "很好ok😀": " 很 好 ok 😀 ",
    "Привет, мир": " привет мир ",
    "हिन्दी\0x": " हिन्दी x ",
    "$" * 9: " $" * 9 + " ",
    "A" * 10**6: f" {'a' * MOST_CHARACTERS} ",
}


def naive_terms(string, reads_runs=True):
    words = [f" {word} " for word in string.split()]
    terms = {*words, *(one + other[1:] for one, other in pairwise(words))}
    for word in words if reads_runs else []:
        terms |= {word[:size] for size in range(2, 7)}
        terms |= {word[start : start + size] for size in (3, 4) for start in range(len(word) - size + 1)}
    return terms


def test_strings_are_cleaned_alike_alone_and_together():
    assert clean(pa.array(list(CLEANED)), True).strings() == list(CLEANED.values())
    assert [clean(pa.array([string]), True).strings()[0] for string in CLEANED] == list(CLEANED.values())
    assert clean(pa.array(["note 12 of r2d2"]), False).strings() == [" note of r d "]


@pytest.mark.parametrize("reads_runs", [True, False])
def test_terms_are_those_of_a_naive_twin(reads_runs):
    cleaned = clean(pa.array([*CLEANED, "a bc def ghij klmno"]), True)
    keys, starts = cut(cleaned, reads_runs)
    for string, own in zip(cleaned.strings(), np.split(keys, starts[1:-1]), strict=True):
        assert set(own) == set(map(term_key, naive_terms(string, reads_runs)))


def test_a_term_has_the_hash_that_saved_models_hold():
    key = 0xCBF29CE484222325
    for character in " 好 ":
        key = (key ^ ord(character)) * 0x9E3779B97F4A7C15 % 2**64
        key ^= key >> 29
    assert term_key(" 好 ") == key


def test_the_vocabulary_is_the_terms_that_recur_and_reads_as_tf_idf():
    strings = list(reviews(80).review + " " + made_up_words(80, 5))
    vocabulary = learn_vocabulary(pa.array(strings), True, True, 16, 10**6)
    counts = Counter(term for string in strings for term in naive_terms(string))
    weights = {term_key(term): 1 + np.log(81 / (1 + count)) for term, count in counts.items() if count > 1}
    assert dict(zip(vocabulary.keys, vocabulary.weights, strict=True)) == pytest.approx(weights)
    assert len(vocabulary.named) == 16 and {term.strip() for term in vocabulary.named} <= set(made_up_words(60))
    vocabulary.check()

    new = [*reviews(5, seed=1).review, "чужой", ""]
    matrix, lengths = vocabulary.read(pa.array(new))
    for string, found in zip(new, matrix.times(np.diag(vocabulary.weights)), strict=True):
        has = np.isin(vocabulary.keys, np.array(list(map(term_key, naive_terms(string))), np.uint64))
        np.testing.assert_allclose(
            found, has * vocabulary.weights / (np.linalg.norm(has * vocabulary.weights) or 1), 1e-5
        )
    assert lengths.tolist() == list(map(len, new))
