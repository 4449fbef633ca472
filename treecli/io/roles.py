"""The part that each column plays, by its position in a source."""

from collections.abc import Sequence
from typing import NamedTuple

from treecli.config.schema import Config
from treecli.data.expressions import derivations_of
from treecli.data.names import NameIndex
from treecli.data.schema import Schema
from treecli.io.reader import Header
from treecli.runtime.errors import UserError, listing, suggestion
from treecli.runtime.naming import option

OPTION_OF_ROLE = {"fold": "fold_column"}  # the options that are not named as their roles are
OPTIONAL = ("weight", "group", "time", "fold")  # in rows given to a fitted model


class Roles(NamedTuple):
    features: list[int]
    special: dict[str, int]  # by role: target, weight, offset, group, time, fold
    listed: frozenset[int] = frozenset()  # asked for by name
    categorical: frozenset[int] = frozenset()
    left_out: dict[int, str] = {}  # noqa: RUF012
    text: frozenset[int] = frozenset()

    @property
    def columns(self) -> list[int]:
        return list(dict.fromkeys([*self.features, *self.special.values()]))


class ColumnFinder:
    """Finds a source's columns by a user's or a model's names for them."""

    def __init__(self, header: Header) -> None:
        self.header, self._index = header, NameIndex(header.names)

    def every(self, name: str, purpose: str) -> list[int]:
        """The column of this name; or all of them, if the very same name is used more than once."""
        found = self._index.matches(name)
        if not found:
            advice = f"{suggestion(name, self.header.names)} {self.header.hint}".strip()
            raise UserError(f"There is no column {name!r} in {self.header.label} for {purpose}. {advice}")
        if len({self.header.names[position] for position in found}) > 1:
            self._index.find(name, where=f" in {self.header.label}")
        return found

    def one(self, name: str, purpose: str) -> int:
        first, *others = self.every(name, purpose)
        if others:
            raise UserError(
                f"Columns {first + 1} and {others[0] + 1} of {self.header.label} are both named {name!r}. "
                f"Rename one, or give {option('number_duplicates', True)} to call the second {name + '_2'!r}."
            )
        return first

    def has(self, name: str, others: frozenset[str]) -> bool:
        """Whether the column is there. One that has exactly the name of one of the `others` is not it."""
        names = [self.header.names[position] for position in self._index.matches(name)]
        return any(found == name or found not in others for found in names)


def _special_roles(finder: ColumnFinder, config: Config) -> dict[str, int]:
    data = config.data
    if data.target is None:
        raise UserError(f"Name the column to predict with {option('target')}.")
    names = {role: getattr(data, role) for role in ("target", "weight", "offset", "group", "time")}
    names["fold"] = config.cv.fold_column
    special = {
        role: finder.one(name, option(OPTION_OF_ROLE.get(role, role)))
        for role, name in names.items()
        if name is not None
    }
    for role, position in special.items():
        if role != "target" and position == special["target"]:
            raise UserError(
                f"{data.target!r} is the target, "
                f"so it cannot also be given to {option(OPTION_OF_ROLE.get(role, role))}."
            )
    return special


def training_roles(header: Header, config: Config, group_is_feature: bool = False) -> Roles:
    finder, data = ColumnFinder(header), config.data
    special = _special_roles(finder, config)
    listed = list(dict.fromkeys(finder.one(name, option("features")) for name in data.features))
    dropped = {position for name in data.drop for position in finder.every(name, option("drop"))}
    categorical = frozenset(finder.one(name, option("categorical")) for name in data.categorical)
    text = frozenset(finder.one(name, option("text")) for name in data.text)
    if both := text & categorical:
        raise UserError(
            f"{header.names[min(both)]!r} is given to both {option('text')} and {option('categorical')}. Choose one."
        )
    for named, positions in ((option("features"), listed), (option("drop"), dropped), (option("text"), text)):
        if special["target"] in positions:
            raise UserError(f"{data.target!r} is the target, so it cannot also be given to {named}.")
    unlisted = dict.fromkeys(set(range(len(header.names))) - set(listed), "`features` does not list it")
    left_out = unlisted if listed else dict(header.withheld)
    apart = {role: position for role, position in special.items() if role != "time"}
    if group_is_feature:
        categorical |= {apart.pop("group")}
    left_out |= {position: f"it is the {role} column" for role, position in apart.items() if position not in listed}
    left_out |= dict.fromkeys(dropped, "`drop` names it")
    features = [position for position in listed or range(len(header.names)) if position not in left_out]
    if len({header.names[position] for position in features}) < len(features):
        for position in features:
            finder.one(header.names[position], "a feature")
    del left_out[special["target"]]
    return Roles(features, special, categorical | text | set(listed), categorical, left_out, text)


def _check_width(header: Header, schema: Schema, known: frozenset[str]) -> None:
    """Without names, a column too few or too many could shift the others into one another's places."""
    derived = {each.name for each in derivations_of(schema)}
    header, known = header._replace(names=[name for name in header.names if name not in derived]), known - derived
    width = len(header.names)
    if (
        known != set(header.names)
        and known - set(header.names) != {schema.target.name}
        and all(map(str.isdigit, known))
    ):
        raise UserError(
            f"{header.label} has no header and {width:,} columns, and the training file had {len(known):,}. "
            "Give the same columns in the same order; the target's cells may be blank."
        )


def scoring_roles(header: Header, schema: Schema, special: dict[str, str]) -> Roles:
    """Where a model's features are, and the `special` columns. Those with OPTIONAL roles may be absent."""
    finder = ColumnFinder(header)
    known = frozenset([*schema.names, schema.target.name, *(name for name, _ in schema.left_out)])
    if header.is_headless:
        _check_width(header, schema, known)
    special = {role: name for role, name in special.items() if role not in OPTIONAL or finder.has(name, known)}
    if absent := [name for name in (*schema.names, *special.values()) if not finder.has(name, known)]:
        spare = [name for name in header.names if name not in known]
        near = suggestion(absent[0], spare) if spare else ""
        advice = near if near.startswith("Did") else ""
        if not advice and len(absent) == 1 and absent[0] in schema.names:
            advice = "Add it; its cells may be blank."
        noun = "columns" if len(absent) > 1 else "column"
        raise UserError(
            f"{header.label} lacks the {noun} {listing(map(repr, absent), 10)}, "
            f"which the model needs. {advice} {header.hint}".replace("  ", " ").strip()
        )
    features = [finder.one(name, "the model") for name in schema.names]
    if len(set(features)) < len(features):
        shared = header.names[next(position for position in features if features.count(position) > 1)]
        raise UserError(f"The column {shared!r} in {header.label} could be either of two features. Name it exactly.")
    return Roles(features, {role: finder.one(name, "the model") for role, name in special.items()})


def kept_columns(header: Header, names: Sequence[str]) -> list[int]:
    finder = ColumnFinder(header)
    return list(
        dict.fromkeys(finder.one(str(name), option("keep")) for name in ([names] if isinstance(names, str) else names))
    )
