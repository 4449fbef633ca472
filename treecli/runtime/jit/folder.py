"""Where compiled kernels are kept: a folder for each state of treecli's sources and of what compiles them.

A kernel takes in helpers and constants from any module, so an edit anywhere in the package starts a new folder.
Only contents count, not paths or times, so a reinstall or a second checkout finds the same one.
"""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import llvmlite
import numba
import numpy as np

PACKAGE = Path(__file__).parents[2]
FOLDERS_KEPT = 8
DIGEST_LENGTH = 24


def _sources(folder: str) -> Iterator[bytes]:
    """Each module's name and text. Every command pays for this, and pathlib would take half as long again."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.name.removesuffix(".py").isidentifier() or entry.name == "__pycache__":
            continue
        if entry.name.endswith(".py"):
            with open(entry.path, "rb", buffering=0) as file:  # noqa: PTH123
                yield f"\0{entry.name}\0".encode() + file.read()
        elif entry.is_dir():
            yield f"\0{entry.name}/".encode()
            yield from _sources(entry.path)
            yield b"\0.."


def sources_digest(package: Path = PACKAGE) -> str | None:
    """None if the sources cannot be read, as in a zip file."""
    digest = hashlib.sha256()
    try:
        for source in _sources(str(package)):
            digest.update(source)
    except OSError:
        return None
    return digest.hexdigest()


IMPORTED_SOURCES = sources_digest()


def short_digest(*key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:DIGEST_LENGTH]


def _cache_root() -> Path:
    if chosen := os.environ.get("TREECLI_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()) / "treecli"


def _remove_least_used(root: Path) -> None:
    # The root may hold other people's files, so only names of exactly our form are touched.
    ours = root.glob("kernels-" + "[0-9a-f]" * DIGEST_LENGTH)
    for folder in sorted(ours, key=lambda folder: folder.stat().st_mtime)[:-FOLDERS_KEPT]:
        shutil.rmtree(folder, ignore_errors=True)


def kernel_folder() -> Path | None:
    """This process's folder, made if need be and marked as just used. None if there can be none."""
    if IMPORTED_SOURCES is None:
        return None
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    name = "kernels-" + short_digest(IMPORTED_SOURCES, versions, numba.config.BOUNDSCHECK, numba.config.OPT)
    try:
        folder = _cache_root().absolute() / name
        if not folder.is_dir():
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            with suppress(OSError):  # another process is removing them too
                _remove_least_used(folder.parent)
    except (OSError, RuntimeError):  # RuntimeError: there is no home folder
        return None
    with suppress(OSError):  # a read-only cache can still be read
        os.utime(folder)
    return folder
