"""The expressions of derived columns: their grammar, and their values. Nothing here is handed to `eval`."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from treecli.data.names import tidy
from treecli.data.schema import Schema
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option
from treecli.runtime.records import require

Value = TypeVar("Value")

AMOUNTS = ("number", "date", "time")  # the kinds of column that an expression can read
FUNCTIONS = ("log", "sqrt", "abs")
OPERATIONS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "negate": np.negative,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.absolute,
}
MOST_OPERATIONS, DEEPEST_NESTING = 100, 20
LONGEST_SHOWN = 80

PLAIN_SIGNS = str.maketrans("−–×÷", "--*/")
SIGN = r"[-+*/()−–×÷]"
QUOTED = r'`(?:[^`]|``)*+`|"(?:[^"]|"")*+"'
WORD = r"""[^-+*/()−–×÷`"'^,;=<>!&|%\[\]{}\s]++"""
TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?+(?=\s*+(?:{SIGN}|[\^,%]|\Z)))
    |(?P<quoted>{QUOTED}) |(?P<bare>{WORD}(?:\s++{WORD})*+) |(?P<sign>{SIGN}) |(?P<stray>\S)""",
    re.VERBOSE,
)
HEAD = re.compile(rf"\s*+(?:(?P<quoted>{QUOTED})\s*+|(?P<bare>[^=]*+))=")
QUOTING = "A name with signs or brackets in it goes in backquotes, as in `size (m2)`."
STRAYS = {
    "^": "There are no powers: write x * x, or sqrt(x).",
    ",": f"Decimals take a point, and each column takes its own option. {QUOTING}",
    "`": "It is never closed.",
    '"': "It is never closed.",
}


class Name(NamedTuple):
    """A column, and where the expression spells it."""

    name: str
    start: int
    stop: int


Step = float | Name | str  # a number, a column, or one of OPERATIONS on the values before it


def _shown(text: str) -> str:
    return repr(text if len(text) <= LONGEST_SHOWN else text[: LONGEST_SHOWN - 3] + "...")


def _error(text: str, problem: str) -> UserError:
    return UserError(f"{option('derive', quoted=_shown(text))}: {problem}")


def _unquoted(token: re.Match[str]) -> str:
    if token["quoted"] is None:
        return tidy(token["bare"])
    mark = token["quoted"][0]
    return tidy(token["quoted"][1:-1].replace(mark * 2, mark))


def spell_name(name: str) -> str:
    return name if name.isidentifier() else "`" + name.replace("`", "``") + "`"


@np.errstate(all="ignore")
def operate(operation: str, *operands: Floats | float) -> Floats:
    """Missing where the result is not finite, as after a division by zero."""
    values = OPERATIONS[operation](*operands)
    return np.where(np.isfinite(values), values, np.nan)


class Derivation(NamedTuple):
    """NAME=EXPRESSION, parsed."""

    name: str
    expression: str
    steps: tuple[Step, ...]  # in postfix order

    @property
    def text(self) -> str:
        return f"{spell_name(self.name)}={self.expression}"

    @property
    def reads(self) -> list[str]:
        """The columns that it names, each once."""
        return list(dict.fromkeys(step.name for step in self.steps if isinstance(step, Name)))

    def error(self, problem: str) -> UserError:
        return _error(self.text, problem)

    def renamed(self, exact: Mapping[str, str]) -> "Derivation":
        expression = self.expression
        for step in reversed(self.steps):
            if isinstance(step, Name):
                expression = expression[: step.start] + spell_name(exact[step.name]) + expression[step.stop :]
        return parse_derivation(self._replace(expression=expression).text)

    def fold(self, columns: Mapping[str, Value], apply: Callable[..., Value]) -> Value:
        """`apply(operation, *operands)` from the inside out. An operand is a value or a float, and never are all
        floats. So a database or a graph can take the same steps as `values`."""
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, str):
                operands = [stack.pop() for _ in range(OPERATIONS[step].nin)][::-1]
                is_constant = all(isinstance(operand, float) for operand in operands)
                stack.append(float(operate(step, *operands)) if is_constant else apply(step, *operands))
            else:
                stack.append(columns[step.name] if isinstance(step, Name) else step)
        return stack[0] if len(self.steps) > 1 else apply("+", stack[0], 0.0)  # a bare column may be infinite

    def values(self, columns: Mapping[str, Floats]) -> Floats:
        return self.fold(columns, operate) + 0.0  # which makes -0 the same value as 0


class _Parser:
    def __init__(self, text: str, start: int) -> None:
        self.text, self.start = text, start
        self.tokens = TOKEN.finditer(text, start)
        self.token = next(self.tokens, None)
        self.steps: list[Step] = []
        self.operations = 0

    def error(self, problem: str) -> UserError:
        return _error(self.text, problem)

    def unexpected(self, wanted: str) -> UserError:
        if self.token is None:
            return self.error(f"{wanted} is missing at the end.")
        found, place = self.token[0], self.token.start()
        if self.token["stray"]:
            return self.error(f"{found!r} at character {place + 1} is out of place. {STRAYS.get(found, QUOTING)}")
        advice = f" {STRAYS['^']}" if self.text[place - 1 : place + 1] == "**" else ""
        return self.error(f"{wanted} should stand at character {place + 1}, not {_shown(found)}.{advice}")

    def take(self, signs: str) -> str | None:
        """The next token, if it is one of these signs."""
        if self.token and self.token["sign"] and (sign := self.token[0].translate(PLAIN_SIGNS)) in signs:
            self.token = next(self.tokens, None)
            return sign
        return None

    def add(self, operation: str) -> None:
        self.steps.append(operation)
        self.operations += 1
        if self.operations > MOST_OPERATIONS:
            raise self.error(f"it has over {MOST_OPERATIONS} operations. Derive it in parts.")

    def sum(self, depth: int) -> None:
        self.product(depth)
        while sign := self.take("+-"):
            self.product(depth)
            self.add(sign)

    def product(self, depth: int) -> None:
        self.factor(depth)
        while sign := self.take("*/"):
            self.factor(depth)
            self.add(sign)

    def bracketed(self, depth: int) -> None:
        self.sum(depth + 1)
        if not self.take(")"):
            raise self.unexpected("')'")

    def factor(self, depth: int) -> None:
        if depth > DEEPEST_NESTING:
            raise self.error(f"it is nested over {DEEPEST_NESTING} deep. Derive it in parts.")
        if sign := self.take("+-"):
            self.factor(depth + 1)
            if sign == "-":
                self.add("negate")
        elif self.take("("):
            self.bracketed(depth)
        else:
            self.operand(depth)

    def operand(self, depth: int) -> None:
        token = self.token
        if token is None or token["sign"] or token["stray"]:
            raise self.unexpected("a column or a number")
        self.token = next(self.tokens, None)
        if token["number"]:
            if math.isinf(number := float(token[0])):
                raise self.error(f"the number at character {token.start() + 1} is too large.")
            self.steps.append(number)
        elif token["bare"] and self.take("("):
            if (function := token[0].casefold()) not in FUNCTIONS:
                raise self.error(
                    f"{_shown(token[0])} at character {token.start() + 1} is none of the functions "
                    f"{', '.join(FUNCTIONS)}. {QUOTING}"
                )
            self.bracketed(depth)
            self.add(function)
        else:
            self.steps.append(Name(_unquoted(token), token.start() - self.start, token.end() - self.start))


def parse_derivation(text: str) -> Derivation:
    head = HEAD.match(text)
    if head is None or not (name := _unquoted(head)):
        example = option("derive", quoted="'ratio=price/area'")
        raise UserError(f"{option('derive')} takes NAME=EXPRESSION, such as {example}, not {_shown(text)}.")
    parser = _Parser(text, len(text) - len(text[head.end() :].lstrip()))
    parser.sum(0)
    if parser.token:
        raise parser.unexpected("one of + - * /")
    derivation = Derivation(name, text[parser.start :].rstrip(), tuple(parser.steps))
    if not derivation.reads:
        raise parser.error("it reads no column. A name that is a number goes in backquotes, as in `1`.")
    return derivation


def derivations_of(schema: Schema) -> list[Derivation]:
    """In order, with each column's name exactly as the schema has it."""
    return list(map(parse_derivation, schema.derived or ()))


def behind(names: Iterable[str], derivations: list[Derivation], given: Collection[str] = ()) -> set[str]:
    """These columns, and all that they are computed from. What lies behind a `given` one is not needed."""
    found = set(names)
    for each in reversed(derivations):
        if each.name in found and each.name not in given:
            found.update(each.reads)
    return found


def following(names: Iterable[str], derivations: list[Derivation]) -> set[str]:
    """The other columns that are computed from these, directly or through another."""
    found = set(own := set(names))
    for each in derivations:
        if found.intersection(each.reads):
            found.add(each.name)
    return found - own


def check_derivations(schema: Schema) -> None:
    """Raise ValueError unless each reads only numbers that are there by then: it may come from an edited file."""
    known = {source.name for source in schema.sources or () if source.kind in AMOUNTS}
    require(len(known) == len(schema.sources or ()), "the derived columns' sources")
    for each in derivations_of(schema):
        require(known.issuperset(each.reads) and each.name not in known, "the derived columns")
        known.add(each.name)
