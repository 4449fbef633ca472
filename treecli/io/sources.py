"""Opening a file, a pipe or standard input as a stream of bytes, unpacked if it is compressed."""

import codecs
import io
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from treecli.runtime.errors import UserError
from treecli.runtime.naming import option

CHUNK_BYTES = 1 << 20
SIGNATURE_BYTES = 10
STANDARD_CODECS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "lzma"} | {b"BZh%d1AY" % n: "bz2" for n in range(1, 10)}
ARROW_CODECS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
WORKBOOK = "{} is a spreadsheet workbook. Save the sheet as CSV."


class Opened(NamedTuple):
    label: str  # what messages call it
    stream: BinaryIO
    is_parquet: bool


class _Rejoined(io.RawIOBase):
    """A pipe with the bytes that were already taken from it put back."""

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self._start, self._rest = start, rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._start[: len(buffer)] or self._rest.read(len(buffer))
        self._start = self._start[len(data) :]
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def reading_errors(label: str) -> Iterator[None]:
    """Turn what file systems and the many unpackers raise, which has no common base, into a message."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise UserError(f"Cannot read {label}: {error.strerror}.") from None
        reason = str(error).partition("\n")[0].rstrip(".")
        raise UserError(f"Cannot read {label}, which is damaged or cut short: {reason}.") from None


def _seekable(stream: BinaryIO, stack: ExitStack) -> BinaryIO:
    """Parquet and zip files are read from their end, so a pipe's bytes wait in a temporary file."""
    if stream.seekable():
        return stream
    spool = stack.enter_context(import_module("tempfile").TemporaryFile())
    shutil.copyfileobj(stream, spool)
    spool.seek(0)
    return spool


def _only_member(stream: BinaryIO, label: str) -> BinaryIO:
    archive = import_module("zipfile").ZipFile(stream)
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise UserError(WORKBOOK.format(label))
    if len(names) != 1:
        raise UserError(f"{label} holds {len(names)} files. Unpack it and name the one to read.")
    return archive.open(names[0])


def _unpacked(stream: BinaryIO, start: bytes, label: str, stack: ExitStack) -> Opened:
    if start.startswith(b"PAR1\x15"):
        return Opened(label, _seekable(stream, stack), True)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError(WORKBOOK.format(label))
    if start.startswith(b"PK\3\4"):
        stream = stack.enter_context(_only_member(_seekable(stream, stack), label))
    for signature, codec in (STANDARD_CODECS | ARROW_CODECS).items():
        if start.startswith(signature) and signature in ARROW_CODECS:
            stream = pa.CompressedInputStream(stream, codec)
        elif start.startswith(signature):
            stream = stack.enter_context(import_module(codec).open(stream))
    return Opened(label, stream, False)


@contextmanager
def open_source(path: str | Path) -> Iterator[Opened]:
    """`-` is standard input. Formats are known by their first bytes, as a pipe has no extension."""
    label = "standard input" if str(path) == "-" else str(path)
    with ExitStack() as stack:
        with reading_errors(label):
            if str(path) == "-" and sys.stdin is None:
                raise UserError("Standard input is closed. Pipe a table in, or name a file.")
            stream = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).expanduser().open("rb"))
            start = stream.read(SIGNATURE_BYTES)
            if stream.seekable():
                stream.seek(-len(start), io.SEEK_CUR)
            else:
                stream = io.BufferedReader(_Rejoined(start, stream))
            opened = _unpacked(stream, start, label, stack)
        yield opened


def _raw_chunks(opened: Opened) -> Iterator[bytes]:
    with reading_errors(opened.label):
        while chunk := opened.stream.read(CHUNK_BYTES):
            yield chunk


def text_chunks(opened: Opened, encoding: str | None) -> Iterator[bytes]:
    """The text as UTF-8, in pieces of any length."""
    if encoding is None:
        yield from _raw_chunks(opened)
        return
    try:
        "a".encode(encoding)
        yield from (text.encode() for text in codecs.iterdecode(_raw_chunks(opened), encoding))
    except LookupError:
        raise UserError(f"There is no encoding {encoding!r}. Common ones are cp1252, latin-1 and utf-16.") from None
    except UnicodeError:
        raise UserError(f"{opened.label} is not {encoding} text. Give its real {option('encoding')}.") from None


def not_utf8(where: str) -> UserError:
    return UserError(
        f"{where} is not UTF-8 text. "
        f"Name its encoding, such as {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}."
    )
