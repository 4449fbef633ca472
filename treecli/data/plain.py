"""The fast path for numbers: a stretch of cells that can mean only one thing goes straight to doubles."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecli.data.cells import EXACT_WHOLE
from treecli.data.notation import Notation
from treecli.runtime.arrays import Bytes, Floats, Ints32

PROMISING = re.compile(r"\s*([+-]?([\d.,]*([eE][+-]?\d+)?|inf|nan)|na|n/a|null|none|\?)\s*", re.IGNORECASE)
ZERO, NINE, SPACE, POINT, COMMA = b"09 .,"


def _contents(strings: pa.StringArray) -> tuple[Ints32, Bytes]:
    """Each cell's start, then the end of the last; and the bytes that those point into."""
    _, offsets, data = strings.buffers()
    starts = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset)
    return starts, np.frombuffer(data or b"", np.uint8, starts[-1])


def _has_leading_zero(starts: Ints32, data: Bytes) -> bool:
    long = starts[:-1][starts[1:] - starts[:-1] > 1]
    return bool((data[long[data[long] == ZERO] + 1] - np.uint8(ZERO) <= 9).any())


def plain_numbers(strings: pa.StringArray, notation: Notation) -> Floats | None:
    """The cells as correctly rounded doubles, or None if reading them so could lose something, as for 007."""
    if len(strings) and not PROMISING.fullmatch(first := strings[0].as_py()) and first not in notation.missing:
        return None  # a cast that fails is slow
    starts, data = _contents(strings)
    if data.min(initial=ZERO) <= SPACE:
        strings = pc.ascii_trim_whitespace(strings)
        starts, data = _contents(strings)
    has_points = bool((data == POINT).any())
    if has_points and (notation.decimal == "," or (notation.decimal is None and notation.doubts_points)):
        return None
    if not has_points and _has_leading_zero(starts, data):
        return None
    if notation.decimal == ",":
        respelled = pa.py_buffer(np.where(data == COMMA, np.uint8(POINT), data))
        strings = pa.StringArray.from_buffers(len(strings), pa.py_buffer(starts), respelled)
    if notation.missing or data.max(initial=0) > NINE or (starts[1:] == starts[:-1]).any():
        strings = pc.if_else(pc.is_in(strings, notation.usual_gaps), "nan", strings)
    try:
        values = strings.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    if not has_points and ((values >= EXACT_WHOLE) & (values < np.inf)).any():
        return None  # long ids must keep their digits
    return values
