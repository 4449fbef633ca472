"""Users' names for features and classes, which could be anything."""

from collections.abc import Iterable, Sequence

from treecli.data.schema import Schema, Target
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option


def free_names(names: Iterable[str], taken: Iterable[str], suffix: str) -> list[str]:
    """The names, with `suffix` after each that is taken or repeated."""
    used, found = set(taken), []
    for name in names:
        while name in used:
            name += suffix
        used.add(name)
        found.append(name)
    return found


def term_name(columns: Iterable[int], schema: Schema) -> str:
    return " & ".join(schema.columns[column].name for column in columns)


def class_positions(target: Target, labels: Sequence[str]) -> list[int]:
    """The classes that a user means by these labels."""
    if labels and not target.classes:
        raise UserError(f"{option('classes')} applies only to models of classes.")
    return list(dict.fromkeys(target.find_class(label, option("classes")) for label in labels))
