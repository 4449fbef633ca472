"""The cache of compiled kernels on a tested numba. It builds on numba's internals.

numba's own cache loads the whole compiler before it looks, and fails where it cannot write or finds a damaged
entry. This one loads only the machine code, and treats any trouble as a miss.
"""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from treecli.runtime.files import atomic_write
from treecli.runtime.jit.folder import IMPORTED_SOURCES, kernel_folder, short_digest, sources_digest


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4)


class KernelCache(NullCache):
    """One file for each kernel, signature and processor."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def _entry(self, argument_types: Any, codegen: Any) -> Path | None:
        folder = kernel_folder()
        if folder is None:
            return None
        key = short_digest(self.function.__module__, str(argument_types), codegen.magic_tuple())
        return folder / f"{self.function.__name__}-{key}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        entry = self._entry(sig, target_context.codegen())
        if entry is None:
            return None
        with suppress(OSError, RuntimeError):
            stored = entry.read_bytes()
            if stored[:4] == _checksum(stored[4:]) and stored[4:]:
                return CompileResult._rebuild(target_context, *pickle.loads(stored[4:]))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        entry = self._entry(sig, cres.codegen)
        # After an upgrade under a running process, the kernel may be a mixture of old modules and new.
        if entry is None or sources_digest() != IMPORTED_SOURCES:
            return
        # Callees' environments matter only to code that touches Python objects, and loading them is slow.
        *parts, _environments = cres._reduce()
        payload = dumps((*parts, ()))
        with suppress(OSError), atomic_write(entry) as file:
            file.write(_checksum(payload) + payload)
