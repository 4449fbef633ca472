"""Names, text, numbers and sums, spelled so that SQLite and DuckDB read them alike."""

import math
from collections.abc import Sequence
from decimal import Decimal

from treecli.runtime.errors import UserError

TERMS_PER_GROUP = 32  # a long sum is a deep expression, and databases limit the depth


def _quoted(words: str, mark: str) -> str:
    if "\0" in words:
        raise UserError(f"SQL cannot hold the null character in {words!r}. Remove it from the data and fit again.")
    return mark + words.replace(mark, mark * 2) + mark


def name(words: str) -> str:
    return _quoted(words, '"')


def text(words: str) -> str:
    return _quoted(words, "'")


def number(value: float) -> str:
    """With an exponent, or DuckDB would read a decimal."""
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    digits = repr(float(value))
    return digits if "e" in digits else f"{digits}e0"


def exact_number(value: float) -> str:
    """SQLite rounds twice as it reads, so digits that fall nearly midway between two doubles need more."""
    is_clear = math.isinf(value) or abs(Decimal(number(value)) - Decimal(value)) <= 0.4 * math.ulp(value)
    return number(value) if is_clear else f"{value:.17e}"


def chain(operator: str, terms: Sequence[str]) -> str:
    """The terms joined by an associative operator, in groups."""
    if len(terms) <= TERMS_PER_GROUP:
        return operator.join(terms)
    starts = range(0, len(terms), TERMS_PER_GROUP)
    return chain(operator, [f"({operator.join(terms[start : start + TERMS_PER_GROUP])})" for start in starts])
