"""Split rules: what they mean, their prior, and small steps from one to another.

A column is coded as bytes, 0 for a missing value. A rule is one word. On an ordered column its low byte is the
least code that goes right, and the next bit sends missing values right too. On a category each code has a
bit, which is set if the code goes right.
"""

from typing import NamedTuple

import numpy as np

from treecli.runtime.arrays import Bools, Bytes, Ints, Words
from treecli.runtime.jit import helper, inline
from treecli.runtime.jit.intrinsics import count_bits
from treecli.runtime.jit.simd import among, at_least, filler, loader, storer
from treecli.runtime.random import below, uniform

# Blocks of 64 rows as vector registers, and the words whose bits stand for those rows.
#
# Block `word` of a contiguous array is its items 64 × `word` onward.

WIDTH = 64


load, store, filled = loader(WIDTH, WIDTH), storer(WIDTH), filler(WIDTH)


def word_count(rows: int) -> int:
    return -(-rows // WIDTH)


ONE = np.uint64(1)
CUT_BITS = np.uint64(0xFF)
MISSING_RIGHT = np.uint64(0x100)
ONLY_MISSING_LEFT = np.uint64(1)

ONLY_MISSING_SHARE = 0.1  # the prior probability of that rule, on an ordered column with missing values
MISSING_FLIP_SHARE = 0.25


class RuleColumns(NamedTuple):
    """What rules are drawn from."""

    usable: Ints  # the columns whose training rows differ
    top_code: Ints  # [column]: values have the codes from 1 to this
    has_missing: Bools  # [column]
    by_subset: Bools  # [column]


@helper
def divide(codes: Bytes, rule: np.uint64, by_subset: bool, rows: Words, left: Words, right: Words) -> None:
    """Deal the bits of `rows` to the two sides of a rule."""
    cut = np.uint8(rule & CUT_BITS)
    for word in range(np.uint64(len(rows))):
        block = load(codes, word)
        if by_subset:
            passes = among(block, rule)
        elif rule & MISSING_RIGHT:
            passes = at_least(block, cut) | ~at_least(block, np.uint8(1))
        else:
            passes = at_least(block, cut)
        reached = rows[word]
        left[word] = reached & ~passes
        right[word] = reached & passes


@inline
def _draw_subset(top_code: int, has_missing: bool, random: Words) -> np.uint64:
    """All sizes are equally likely, so that one level against the rest is no rarity."""
    seen = ~np.uint64(0) >> np.uint64(63 - top_code)
    if not has_missing:
        seen &= ~ONE
    while True:
        share, subset = uniform(random), np.uint64(0)
        for code in range(top_code + 1):
            subset |= np.uint64(uniform(random) < share) << np.uint64(code)
        if subset & seen and ~subset & seen:
            return subset


@helper
def draw_rule(columns: RuleColumns, random: Words) -> tuple[int, np.uint64]:
    """A column and a rule on it, from the prior."""
    column = columns.usable[below(random, len(columns.usable))]
    top_code, has_missing = columns.top_code[column], columns.has_missing[column]
    if columns.by_subset[column]:
        return column, _draw_subset(top_code, has_missing, random)
    if has_missing and (top_code == 1 or uniform(random) < ONLY_MISSING_SHARE):
        return column, ONLY_MISSING_LEFT
    rule = np.uint64(2 + below(random, top_code - 1))
    return column, rule | MISSING_RIGHT if has_missing and below(random, 2) else rule


@helper
def nudge_rule(columns: RuleColumns, column: int, rule: np.uint64, random: Words) -> tuple[np.uint64, float]:
    """A rule near `rule`, proposed symmetrically, and its prior odds against `rule`: 0 if it is no rule."""
    top_code = columns.top_code[column]
    if columns.by_subset[column]:
        bit, size = ONE << np.uint64(below(random, top_code + 1)), count_bits(rule)
        others = top_code + 1 - size
        return rule ^ bit, (others + 1) / size if rule & bit else (size + 1) / others
    if rule == ONLY_MISSING_LEFT:
        return rule, 0.0
    if columns.has_missing[column] and uniform(random) < MISSING_FLIP_SHARE:
        return rule ^ MISSING_RIGHT, 1.0
    reach = max(top_code >> (2 + below(random, 5)), 1)  # from a quarter of the column down to a bin or so
    cut = np.int64(rule & CUT_BITS) + (1 + below(random, reach)) * (2 * below(random, 2) - 1)
    return np.uint64(cut) | rule & MISSING_RIGHT, 1.0 if 2 <= cut <= top_code else 0.0
