"""Writing a file so that it appears whole or not at all, and telling files apart."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once all is written."""
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def stamp(path: Path) -> tuple[int, int, int] | None:
    """It changes when the file is replaced. None if there is no file."""
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


class Inputs:
    """The files that a command reads, by whatever name or link. `-` is the file behind standard input, and a
    source that is no file, such as a data frame, is passed over."""

    def __init__(self, sources: Iterable[object]) -> None:
        self._files = []
        for source in sources:
            if isinstance(source, str | Path):
                with suppress(OSError, ValueError, AttributeError):  # whoever reads it will say what is wrong
                    is_piped = str(source) == "-"
                    self._files.append(os.fstat(sys.stdin.fileno()) if is_piped else Path(source).expanduser().stat())

    def __contains__(self, path: Path) -> bool:
        with suppress(OSError):
            return any(os.path.samestat(path.stat(), each) for each in self._files)
        return False
