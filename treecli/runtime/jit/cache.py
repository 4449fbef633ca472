"""A per-user cache of compiled kernels.

numba's own cache misses edits to a callee in another file, fails where it cannot write or finds a damaged
entry, and loads the whole compiler before it looks. This one keys each entry by all the sources that went
into it, and treats any trouble as a miss.
"""

import hashlib
import os
import pickle
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from treecli.runtime.files import atomic_write
from treecli.runtime.progress import announce_compiling

PACKAGE_PARENT = Path(__file__).parents[2]
OWN_IMPORT = re.compile(r"^from (treecli[\w.]*) import", re.MULTILINE)


def cache_folder() -> Path:
    if chosen := os.environ.get("TREECLI_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()) / "treecli"


@cache
def _source(module: str) -> str:
    stem = PACKAGE_PARENT.joinpath(*module.split("."))
    return (stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")).read_text(encoding="utf-8")


@cache
def sources_digest(module: str) -> str:
    """A hash of the module and of every treecli module that it imports, however indirectly."""
    modules = [module]
    for name in modules:
        modules.extend(sorted(set(OWN_IMPORT.findall(_source(name))) - set(modules)))
    return hashlib.sha256("".join(map(_source, modules)).encode()).hexdigest()


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4)


class KernelCache(NullCache):
    """One file for each kernel, signature, processor and state of the sources."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def _entry(self, argument_types: Any, codegen: Any) -> Path:
        key = (
            sources_digest(self.function.__module__),
            self.function.__module__,
            str(argument_types),
            codegen.magic_tuple(),
            (sys.version, numba.__version__, numba.config.BOUNDSCHECK),
        )
        return cache_folder() / f"{self.function.__name__}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError, RuntimeError):  # RuntimeError: there is no home folder
            stored = self._entry(sig, target_context.codegen()).read_bytes()
            if stored[:4] == _checksum(stored[4:]) and stored[4:]:
                return CompileResult._rebuild(target_context, *pickle.loads(stored[4:]))
        announce_compiling()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        # Callees' environments matter only to code that touches Python objects, and loading them is slow.
        *parts, _environments = cres._reduce()
        payload = dumps((*parts, ()))
        with suppress(OSError, RuntimeError):
            entry = self._entry(sig, cres.codegen)
            entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_write(entry) as file:
                file.write(_checksum(payload) + payload)
