"""Whether a page still shows what its commands give, allowing for another processor and another matplotlib."""

import math
import re

import numpy as np
from PIL import Image, ImageFilter

NUMBER = re.compile(r"(?<![\w.])(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")
CLOCK = re.compile(r"\b\d+\.\d s$|\d{8}-\d{6}", re.MULTILINE)  # a duration, or a run folder's timestamp
TOLERANCE = 0.01
THUMBNAIL = (48, 32)
MOST_PICTURE_CHANGE = 0.15  # of the ink
MOST_SHAPE_CHANGE = 0.1  # of the width or height


def without_clock(text):
    """The words, without durations, timestamps, a table's `seconds` column, or the spaces and rules that pad them."""
    lines, edge = [], None
    for line in text.splitlines():
        if heading := re.search(r"  seconds(  |$)", line):
            edge = heading.start() + len("  seconds")
        elif edge:
            line = re.sub(r"[\d.,]+$", "TIME", line[:edge]) + line[edge:]
        lines.append(" ".join(re.sub("─+", "─", CLOCK.sub("TIME", line)).split()))
    return " ".join(lines)


def _same_number(first, second):
    """Within the tolerance, or rounded the other way in the last decimal."""
    mantissa, _, exponent = max(first, second, key=len).partition("e")
    decimals = len(mantissa.partition(".")[2])
    last_digit = 1.01 * 10.0 ** (int(exponent or 0) - decimals) if decimals else 0.0
    values = (float(text.replace(",", "")) for text in (first, second))
    return math.isclose(*values, rel_tol=TOLERANCE, abs_tol=max(last_digit, 1e-9))


def same_output(shown, printed, numbers_vary=False):
    # A bar of blocks only repeats the number beside it.
    old, new = (NUMBER.split(re.sub(" ?[█-▏]+", "", without_clock(text))) for text in (shown, printed))
    return old[::2] == new[::2] and (numbers_vary or all(map(_same_number, old[1::2], new[1::2])))


def _ink(picture):
    small = picture.convert("RGB").resize(THUMBNAIL, Image.Resampling.BOX).filter(ImageFilter.GaussianBlur(1))
    return 255 - np.asarray(small, dtype=float)


def picture_change(first, second):
    """From 0 for equal pictures to 1 for those with no ink in common, seen from too far to tell fonts apart."""
    old, new = _ink(first), _ink(second)
    return np.abs(old - new).sum() / max((old + new).sum(), 1)


def same_picture(first, second, name=""):
    if name.endswith("ranking.png"):  # its last panel shows timings
        first, second = (each.crop((0, 0, int(0.75 * each.width), each.height)) for each in (first, second))
    is_same_shape = np.allclose(first.size, second.size, rtol=MOST_SHAPE_CHANGE)
    return is_same_shape and picture_change(first, second) <= MOST_PICTURE_CHANGE
