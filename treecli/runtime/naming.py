"""Options in messages, spelled as the reader would type them: as flags in a shell, and as keywords in Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Where the command line has another word for it than `--` and the keyword.
COMMAND_LINE_NAMES = {"data": "DATA", "model": "-m", "classes": "--class", "feature": "-f"}
PYTHON_NAMES = {"feature": "features"}

_as_flags = ContextVar("as_flags", default=False)


@contextmanager
def naming_flags(as_flags: bool = True) -> Iterator[None]:
    token = _as_flags.set(as_flags)
    try:
        yield
    finally:
        _as_flags.reset(token)


def names_flags() -> bool:
    return _as_flags.get()


def option(keyword: str, value: object = None, *, quoted: str | None = None) -> str:
    """`--date-order dmy` or `date_order='dmy'`. Without a value, just the name; True stands for a bare flag.
    A user's text comes already `quoted`."""
    if quoted is not None:
        return f"{option(keyword)} {quoted}" if names_flags() else f"{keyword}={quoted}"
    if not names_flags():
        keyword = PYTHON_NAMES.get(keyword, keyword)
        return f"`{keyword}`" if value is None else f"{keyword}={value!r}"
    flag = COMMAND_LINE_NAMES.get(keyword, "--" + keyword.replace("_", "-"))
    return flag if value is None or value is True else f"{flag} {value}"
