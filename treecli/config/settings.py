"""One setting at a time: its declaration, and a user's value for it typed and checked."""

import csv
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect as shape

from treecli.runtime.errors import UserError

TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
UNSTATED_BOUND = 1e9  # limits this far out only keep values representable
UNSPLIT = {"missing": "TEXT", "derive": "NAME=EXPRESSION"}  # lists whose items may hold commas, and an item's form


class Setting(NamedTuple):
    name: str
    annotation: Any
    kinds: tuple[shape.Type, ...]  # the types it may take, None aside
    default: Any
    description: str
    tune: Any  # the Range or list that `tune` searches by default, if any

    def takes(self, *wanted: type) -> bool:
        return any(isinstance(kind, wanted) for kind in self.kinds)

    @property
    def accepted(self) -> str:
        """What values it takes, in words."""
        return " or ".join(map(_in_words, self.kinds))


def _kinds(kind: shape.Type) -> tuple[shape.Type, ...]:
    if isinstance(kind, shape.Metadata):
        return _kinds(kind.type)
    if isinstance(kind, shape.UnionType):
        return tuple(inner for member in kind.types for inner in _kinds(member))
    return () if isinstance(kind, shape.NoneType) else (kind,)


@cache
def settings_of(section: type[msgspec.Struct]) -> dict[str, Setting]:
    """The settings that a config section or a family's parameters declare."""
    settings = {}
    for field in msgspec.structs.fields(section):
        about = field.type.__metadata__[-1] if hasattr(field.type, "__metadata__") else None
        if about is not None:
            default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
            kinds, tune = _kinds(shape.type_info(field.type)), (about.extra or {}).get("tune")
            settings[field.name] = Setting(field.name, field.type, kinds, default, about.description, tune)
    return settings


def _in_words(kind: shape.Type) -> str:
    if isinstance(kind, shape.IntType | shape.FloatType):
        bounds = {"above": kind.gt, "at least": kind.ge, "below": kind.lt, "at most": kind.le}
        stated = [f"{word} {at:,}" for word, at in bounds.items() if at is not None and abs(at) < UNSTATED_BOUND]
        noun = "a whole number" if isinstance(kind, shape.IntType) else "a number"
        return f"{noun} ({', '.join(stated)})" if stated else noun
    if isinstance(kind, shape.LiteralType):
        return "one of " + ", ".join(map(repr, kind.values))
    if isinstance(kind, shape.DictType):
        return "a mapping such as {name: value}"
    return {shape.BoolType: "true or false", shape.StrType: "text"}.get(type(kind), "a list")


def _as_text(value: Any) -> Any:
    """Values from Python take the same road as those from YAML, where every scalar is text."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.to_builtins(value)
    if isinstance(value, Mapping):
        return {str(key): _as_text(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [_as_text(item) for item in value]
    return None if value is None else str(value)


def split_commas(text: str) -> list[str]:
    """`a, b` as a list; an item that holds a comma is written in double quotes."""
    return [item.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for item in row]


def _respell(text: str, setting: Setting) -> Any:
    """Hand-typed text in the form that msgspec reads."""
    word = text.strip().casefold()
    if setting.takes(shape.BoolType) and word in TRUTHS:
        return TRUTHS[word]
    literals = {
        str(each): each for kind in setting.kinds if isinstance(kind, shape.LiteralType) for each in kind.values
    }
    if word in literals:
        return literals[word]
    if setting.takes(shape.IntType, shape.FloatType):
        for number in (int, float):
            try:
                return number(word)
            except ValueError:
                continue
    if setting.takes(shape.DictType):
        pairs = (item.rpartition(":") for item in split_commas(text))
        return {name.strip(): value.strip().removeprefix("+") for name, _, value in pairs}
    if setting.takes(shape.VarTupleType):
        return [text] if setting.name in UNSPLIT else split_commas(text)
    return text


def _definitions(value: Any) -> Any:
    """A mapping {name: expression}, or a list that holds some, as a list of NAME=EXPRESSION."""
    definitions = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict):
            definitions.append(item)
            continue
        for name, expression in item.items():
            spelled = "`" + name.replace("`", "``") + "`" if set(name) & set('=`"') else name
            definitions.append(f"{spelled}={expression or ''}" if isinstance(expression, str | None) else item)
    return definitions


def convert(setting: Setting, value: Any) -> Any:
    """The value as the setting's type; None stands for the default."""
    if value is None:
        return setting.default
    value = _definitions(_as_text(value)) if setting.name == "derive" else _as_text(value)
    try:
        spelled = _respell(value, setting) if isinstance(value, str) else value
        return msgspec.convert(spelled, setting.annotation, strict=False)
    except (msgspec.ValidationError, csv.Error):
        shown = repr(value) if len(repr(value)) <= 80 else repr(value)[:77] + "..."
        hint = ' Write the word null in quotes: "null".' if isinstance(value, list) and None in value else ""
        raise UserError(f"{setting.name} must be {setting.accepted}, not {shown}.{hint}") from None
