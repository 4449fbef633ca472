"""Cutting text into blocks of whole records, which threads can parse apart and a stream can forget."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from treecli.io.csv.layout import MAX_LINE_BYTES, Dialect
from treecli.runtime.errors import UserError

LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n|\Z)")
TAIL_BYTES = 1 << 14


class Block(NamedTuple):
    data: bytearray
    first_line: int
    line_count: int
    is_last: bool


def count_line_ends(data: bytes | bytearray) -> int:
    codes = np.frombuffer(data, np.uint8)
    is_feed = codes == ord("\n")
    count = np.count_nonzero(is_feed)
    if b"\r" in data:
        count += np.count_nonzero((codes[:-1] == ord("\r")) > is_feed[1:]) + data.endswith(b"\r")
    return int(count)


def drop_lines(chunks: Iterable[bytes], count: int) -> Iterator[bytes]:
    """The text after its first `count` lines."""
    after_return = False
    for chunk in chunks:
        start = int(after_return and chunk.startswith(b"\n"))
        after_return = False
        while count and start < len(chunk):
            start = LINE.match(chunk, start).end()  # type: ignore[union-attr]
            count -= chunk[start - 1] in b"\r\n"
            after_return = start == len(chunk) and chunk.endswith(b"\r")
        if start < len(chunk):
            yield chunk[start:]


class Cutter:
    """Finds where records end. A quote opens a cell only at its start: `5" pipe` is plain text."""

    def __init__(self, dialect: Dialect) -> None:
        sep = re.escape(dialect.sep.encode())
        inner = rb"[^%b\r\n%b]" % (sep, b" " if dialect.spaced else b"")
        self._closed = re.compile(rb'(?:[^"]++|(?<=%b)"|"[^"]*+(?:""[^"]*+)*+")*+' % inner)
        self._strict = re.compile(rb'(?:[^"]++|(?<=%b)"|"[^"]*+(?:""[^"]*+)*+"(?=[%b\r\n]))*+' % (inner, sep))
        # Whatever came before, the text after `x",` is outside quotes; scanning can start there.
        self._outside = re.compile(rb'(?<=%b)(?<!")"[%b\r\n]' % (inner, sep))

    def open_quote(self, data: bytearray, end: int) -> int | None:
        """The position of the quote that is still open at `end`, if one is."""
        if data.find(b'"', 0, end) < 0:
            return None
        anchor = self._outside.search(data, max(0, end - TAIL_BYTES), end)
        stop = self._closed.match(data, anchor.end() if anchor else 0, end).end()  # type: ignore[union-attr]
        return stop if stop < end else None

    def has_only_whole_quotes(self, data: bytearray) -> bool:
        """Whether every closing quote ends its cell."""
        return bool(self._strict.fullmatch(data))

    def last_record_end(self, data: bytearray) -> int:
        end = len(data) - data.endswith(b"\r")  # its line feed may be yet to come
        while True:
            feed = data.rfind(b"\n", 0, end)
            end = max(feed, data.rfind(b"\r", feed + 1, end)) + 1
            if (quote := self.open_quote(data, end)) is None:
                return end
            end = quote


def _without_footer(data: bytearray, count: int, dialect: Dialect) -> bytearray:
    """Without the last `count` lines that hold anything, or a code fence that came with a paste."""

    def before_last_line(text: bytearray) -> bytearray:
        text = text.rstrip(b' \t\r\n"' + dialect.sep.encode())
        return text[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1]

    if data.endswith(b"\x1a"):  # how DOS marked the end of a file
        data = data[:-1]
    if data[-20:].rstrip().endswith((b"\n```", b"\r```")):
        data = before_last_line(data)
    for _ in range(count):
        data = before_last_line(data)
    return data


class Blocks(NamedTuple):
    """How one file is cut."""

    label: str
    dialect: Dialect
    size: int  # a block's least length in bytes; the last is that long too, so that it holds any footer
    footer_lines: int

    def of(self, chunks: Iterable[bytes], line: int) -> Iterator[Block]:
        cutter = Cutter(self.dialect)
        ready, waiting_bytes = bytearray(), 0
        waiting: list[bytes | bytearray] = []
        for chunk in chunks:
            waiting.append(chunk)
            waiting_bytes += len(chunk)
            if waiting_bytes < self.size:
                continue
            if ready:
                yield (block := Block(ready, line, count_line_ends(ready), False))
                line += block.line_count
            data = bytearray().join(waiting)
            end = cutter.last_record_end(data)
            ready, waiting, waiting_bytes = data, [data[end:]], 0
            del ready[end:]  # unlike a slice, this copies nothing
            if len(waiting[0]) > MAX_LINE_BYTES:
                raise too_long(f"{self.label}, line {line + count_line_ends(ready)}")
        data = _without_footer(bytearray().join([ready, *waiting]), self.footer_lines, self.dialect)
        if (quote := cutter.open_quote(data, len(data))) is not None:
            where = f"{self.label}, line {line + count_line_ends(data[:quote])}"
            raise UserError(f'{where}: a quote (") is never closed. Close it, or remove it.')
        if data and not data.endswith((b"\n", b"\r")):
            data += b"\n"
        yield Block(data, line, count_line_ends(data), True)


def too_long(where: str) -> UserError:
    return UserError(f"{where}: a row is over the limit of {MAX_LINE_BYTES >> 20} MB. Look for an unclosed quote.")
