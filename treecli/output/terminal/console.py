"""Notes and progress bars, on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from treecli.output.text import printable
from treecli.runtime.progress import listening, logger


def say(message: str) -> None:
    with suppress(OSError):  # the work goes on when nobody reads about it
        print(printable(message), file=sys.stderr, flush=True)


class _Notes(logging.Handler):
    """Says each note once."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.said:
            self.said.add(message)
            say(message)


@contextmanager
def reporting(quiet: bool) -> Iterator[None]:
    """Show the library's notes, and its progress if standard error is a terminal. Warnings show even if quiet."""
    with ExitStack() as stack:
        logger.addHandler(notes := _Notes())
        stack.callback(logger.removeHandler, notes)
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.WARNING if quiet else logging.INFO)
        if not quiet and sys.stderr.isatty():
            from treecli.output.terminal.bars import Bars

            stack.enter_context(listening(bars := Bars()))
            stack.callback(bars.close)
        yield
