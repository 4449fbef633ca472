"""What differs between databases, and how each spells names, text and numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from treecli.runtime.errors import UserError, suggestion

TERMS_PER_GROUP = 32  # a long sum is a deep expression, and databases limit the depth

Layer = dict[str, str]  # expressions by the names of their columns


@dataclass(frozen=True)
class Dialect:
    """The defaults are what SQLite and DuckDB both run."""

    title: str = "SQL"
    double: str = "DOUBLE"
    find: str = "instr"
    collation: str = ""
    regex_match: str | None = None  # a template; without one, text is checked with GLOB
    has_translate: bool = False
    has_lists: bool = False
    plans_cases_slowly: bool = False
    casts_literals: bool = False  # 1e0 would be a decimal
    escapes_backslashes: bool = False
    raises_out_of_range: bool = False  # on casting '1e999'
    ignores_name_case: bool = True
    longest_name: int | None = None  # in bytes
    most_columns: int = 2000  # SQLite's limit
    most_nodes: int = 10_000_000
    # Ends each layer. Without it, a layer's expressions would be copied into every place that names them.
    fence: str = "LIMIT 1000000000000000000 OFFSET 0"
    empty_layers: int = 0

    def text(self, words: str) -> str:
        if self.escapes_backslashes and "\\" in words:  # means the same under any standard_conforming_strings
            return "E" + _quoted(words.replace("\\", "\\\\"), "'")
        return _quoted(words, "'")

    def number(self, value: float) -> str:
        return f"'{float(value)!r}'::float8" if self.casts_literals else _with_exponent(value)

    def exact_number(self, value: float) -> str:
        """SQLite rounds twice as it reads, so digits that fall nearly midway between two doubles need more."""
        if self.casts_literals or math.isinf(value):
            return self.number(value)
        is_clear = abs(Decimal(_with_exponent(value)) - Decimal(value)) <= 0.4 * math.ulp(value)
        return _with_exponent(value) if is_clear else f"{value:.17e}"

    def name_key(self, name: str) -> bytes:
        """Equal for names that the database takes for the same."""
        return (name.encode().lower() if self.ignores_name_case else name.encode())[: self.longest_name]


PLAIN = Dialect(plans_cases_slowly=True)
DIALECTS = {
    "sqlite": Dialect("SQLite"),
    "duckdb": Dialect(
        "DuckDB",
        regex_match="regexp_full_match({cell}, '{pattern}')",
        has_translate=True,
        has_lists=True,
        plans_cases_slowly=True,
    ),
    "postgres": Dialect(
        "PostgreSQL",
        double="float8",
        find="strpos",
        collation=' COLLATE "C"',  # lower() would follow the locale, and in Turkish I is not i
        regex_match="{cell} ~ '^({pattern})$'",
        has_translate=True,
        casts_literals=True,
        escapes_backslashes=True,
        raises_out_of_range=True,
        ignores_name_case=False,
        longest_name=63,
        most_columns=1664,
        most_nodes=2_000_000,  # each takes about 4 kB of the server's memory
        # PostgreSQL compiles a query that it expects to be costly, which for trees takes far longer than running
        # them, and a query cannot turn that off. But it expects a tenth of the rows to pass a limit that it does
        # not know, so after these layers it expects hardly any.
        fence="LIMIT (SELECT NULL::bigint)",
        empty_layers=8,
    ),
}


def find_dialect(name: str | None) -> Dialect:
    if name is None:
        return PLAIN
    if name not in DIALECTS:
        raise UserError(f"There is no SQL dialect {name!r}. {suggestion(name, DIALECTS)}")
    return DIALECTS[name]


def _quoted(words: str, mark: str) -> str:
    if "\0" in words:
        raise UserError(f"SQL cannot hold the null character in {words!r}. Remove it from the data and fit again.")
    return mark + words.replace(mark, mark * 2) + mark


def identifier(name: str) -> str:
    return _quoted(name, '"')


def _with_exponent(value: float) -> str:
    """Without one, DuckDB would read a decimal."""
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    digits = repr(float(value))
    return digits if "e" in digits else f"{digits}e0"


def then(layers: list[Layer], changes: Layer) -> list[Layer]:
    """With one more layer, which passes on the columns that it does not change."""
    return [*layers, {key: key for key in layers[-1]} | changes] if changes else layers


def chain(operator: str, terms: Sequence[str]) -> str:
    """The terms joined by an associative operator, in groups."""
    if len(terms) <= TERMS_PER_GROUP:
        return operator.join(terms)
    starts = range(0, len(terms), TERMS_PER_GROUP)
    return chain(operator, [f"({operator.join(terms[start : start + TERMS_PER_GROUP])})" for start in starts])
