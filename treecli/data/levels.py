"""The levels of a category, or the classes of a target, from the ways in which they were spelled."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treecli.data.attempt import gaps
from treecli.data.cells import Text
from treecli.data.names import NUMBER, fold, fold_label, level_key, natural_order, tidy
from treecli.runtime.arrays import Floats

SHORTEST_WORD = 3  # in shorter labels case may carry meaning, as in the genotypes AA and Aa


class Levels(NamedTuple):
    names: tuple[str, ...]  # in natural order
    codes: Floats  # for each distinct word, its level's position, or NaN


def _keys(text: Text) -> list[str]:
    """Each word's level, or "" if it is missing. Among numbers that are codes, NA is missing too."""
    keys = list(map(level_key, text.words))
    if all(is_gap or NUMBER.fullmatch(key) for key, is_gap in zip(keys, gaps(keys), strict=True)) and any(
        map(NUMBER.fullmatch, keys)
    ):
        return [key if NUMBER.fullmatch(key) else "" for key in keys]
    return keys


def case_twins(text: Text) -> list[list[str]]:
    """The sets of labels that differ only in case or punctuation, the commonest of each first."""
    by_folded: dict[str, Counter[str]] = defaultdict(Counter)
    for word, count in zip(text.words, text.counts.tolist(), strict=True):
        key = level_key(word)
        by_folded[fold_label(key)][key] += count
    twins = [counts for counts in by_folded.values() if len(counts) > 1]
    return sorted(sorted(counts, key=lambda key: (-counts[key], key)) for counts in twins)


def is_word(label: str) -> bool:
    return len(label) >= SHORTEST_WORD or fold(label) in ("no", "ok")


def find_levels(text: Text, twins: list[list[str]], spell: Callable[[str], str] = level_key) -> Levels:
    """`twins` are merged into their first. Of several words for a level, the shortest is given to `spell`."""
    merged = {other: first for first, *others in twins for other in others}
    own_keys = _keys(text)
    spellings: dict[str, str] = {}
    for word, key in sorted(
        zip(map(tidy, text.words), own_keys, strict=True), key=lambda pair: (len(pair[0]), pair[0])
    ):
        if key and key not in merged:
            spellings.setdefault(key, word)
    ordered = natural_order(spellings)
    positions = {key: position for position, key in enumerate(ordered)}
    codes = np.array([positions.get(merged.get(key, key), np.nan) for key in own_keys], dtype=np.float64)
    return Levels(tuple(spell(spellings[key]) for key in ordered), codes)
