"""How the library tells of its work without printing: notes go to a logger, progress to a listener."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from treecli.runtime.parallel import checkpoint

Value = TypeVar("Value")

logger = logging.getLogger("treecli")


class Listener:
    """Receives progress events, from any thread. This one ignores them."""

    def start(self, label: str, total: float | None) -> int:
        return 0

    def advance(self, task: int, steps: float) -> None:
        pass

    def finish(self, task: int) -> None:
        pass


_DEAF = Listener()
_listener: ContextVar[Listener] = ContextVar("listener", default=_DEAF)
_muted = ContextVar("muted", default=False)


@contextmanager
def _holding(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    with _holding(_listener, listener):
        yield


@contextmanager
def muted() -> Iterator[None]:
    """Hold back the notes of inner fits, such as folds and trials."""
    with _holding(_muted, True):
        yield


@contextmanager
def task(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """A piece of work. Call what this yields with the steps just done; Ctrl-C takes effect there."""
    listener = _listener.get()
    handle = listener.start(label, total)

    def advance(steps: float) -> None:
        checkpoint()
        listener.advance(handle, steps)

    try:
        yield advance
    finally:
        listener.finish(handle)


def note(message: str) -> None:
    """Say what was done. The command line shows it; Python does when logging is set to INFO."""
    if not _muted.get():
        logger.info(message)


def warn(message: str) -> None:
    """Say what could surprise: rows dropped, columns left out, levels never seen. Python shows it too."""
    if not _muted.get():
        logger.warning(message)


@cache
def announce_compiling() -> None:
    logger.info("Compiling kernels for this machine; later runs reuse them.")
