"""What a class needs to be kept in a file: a tag, a key for each field, and checks of what is read back."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from treecli.runtime.arrays import Floats, Ints

Kind = TypeVar("Kind", bound=type)

NOT_STORED = {"stored": False}  # as the `metadata` of a dataclass's field


class RecordFormat(NamedTuple):
    kind: type
    tag: str
    fields: dict[str, str]  # by key


BY_TAG: dict[str, RecordFormat] = {}
BY_CLASS: dict[type, RecordFormat] = {}


def _stored_fields(kind: Any) -> set[str]:
    if dataclasses.is_dataclass(kind):
        return {field.name for field in dataclasses.fields(kind) if field.metadata != NOT_STORED}
    return set(kind._fields)


def stored(tag: str, keys: str, /, **renamed: str) -> Callable[[Kind], Kind]:
    """Declare how a dataclass or named tuple is written in a file. The tag and keys never change.

    `keys` lists those that are still their fields' names. A field that is renamed keeps its key as `key="field"`,
    and one that is added needs a default, which older files then get.
    """
    fields = {key: key for key in keys.split()} | renamed

    def declare(kind: Kind) -> Kind:
        if unmatched := _stored_fields(kind) ^ set(fields.values()):
            raise TypeError(f"the fields of {kind.__name__} and its @stored keys differ in {sorted(unmatched)}")
        if tag in BY_TAG and BY_TAG[tag].kind.__qualname__ != kind.__qualname__:
            raise TypeError(f"the tag {tag!r} belongs to {BY_TAG[tag].kind.__name__}")
        BY_TAG[tag] = BY_CLASS[kind] = RecordFormat(kind, tag, fields)
        return kind

    return declare


def require(condition: object, what: str) -> None:
    """One step of checking a stored model."""
    if not condition:
        raise ValueError(f"{what} are inconsistent")


def require_finite(values: Floats, shape: tuple[int, ...], what: str) -> None:
    require(values.shape == shape and np.isfinite(values).all(), what)


def require_starts(starts: Ints, total: int, what: str, least_size: int = 0) -> None:
    """`starts` must cut `total` items into consecutive runs."""
    require(starts.ndim == 1 and len(starts) and starts[0] == 0 and starts[-1] == total, what)
    require(starts.min() == 0 and (np.diff(starts) >= least_size).all(), what)
