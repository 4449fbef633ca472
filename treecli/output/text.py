"""Keeping users' text inert wherever it is shown."""

import hashlib
import re

CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
LONGEST_FILE_STEM = 60


def printable(text: str) -> str:
    """The text with terminal control characters spelled out; line breaks stay."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str, most: int) -> str:
    """One printable line of at most `most` characters, cut in the middle, as names often differ at the end."""
    line = printable(text).replace("\n", " ")
    return line if len(line) <= most else f"{line[: most // 2]}…{line[len(line) - (most - 1) // 2 :]}"


def file_stem(name: str) -> str:
    """A column's name as part of a file's. A name that had to change gets a tag, so that no two collide."""
    safe = re.sub(r"[^\w.()+ -]", "_", name)[:LONGEST_FILE_STEM]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def readable_number(value: float, digits: int = 5) -> str:
    """A number for people: a few significant digits, and no exponent at everyday sizes."""
    if value != value:
        return ""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"
