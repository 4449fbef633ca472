"""Users' names for features and classes, which could be anything."""

from collections.abc import Iterable

from treecli.data.names import LevelIndex
from treecli.data.schema import Target
from treecli.runtime.errors import UserError, suggestion


def free_names(names: Iterable[str], taken: Iterable[str], suffix: str) -> list[str]:
    """The names, with `suffix` after each that is taken or repeated."""
    used, found = set(taken), []
    for name in names:
        while name in used:
            name += suffix
        used.add(name)
        found.append(name)
    return found


def class_positions(target: Target, labels: Iterable[str]) -> list[int]:
    """The classes that a user means by these labels."""
    positions = []
    for label in labels:
        if not target.classes:
            raise UserError("--class applies only to models of classes.")
        if (position := LevelIndex(target.classes).get(label)) is None:
            raise UserError(f"{target.name!r} has no class {label!r}. {suggestion(label, target.classes)}")
        positions.append(position)
    return list(dict.fromkeys(positions))
