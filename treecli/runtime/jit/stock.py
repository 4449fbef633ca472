"""Kernels on a numba that we have not tested, through its public interface alone.

numba's cache notices edits only to a kernel's own file, so it is pointed at a folder that changes with any source.
"""

import os
import pickle
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.extending import typeof_impl

from treecli.runtime.jit.folder import IMPORTED_SOURCES, kernel_folder, short_digest, sources_digest

_setting_up = threading.Lock()


def _writable_folder() -> Path | None:
    parent = kernel_folder()
    if parent is None or not os.access(parent, os.W_OK):
        return None
    # numba numbers a kernel's files without a lock, so unlike machines that share a home could swap theirs.
    return parent / f"stock-{short_digest(binding.get_process_triple(), binding.get_host_cpu_name())}"


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """A dispatcher that caches in our folder, or None."""
    folder = _writable_folder()
    if folder is None:
        return None
    # numba reads the setting only here, and the user's own functions must not see it.
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        with suppress(OSError, RuntimeError):  # RuntimeError: numba found nowhere to write
            dispatcher = numba.njit(cache=True, **options)(function)
            # numba may have fallen back on a folder of its own, where entries would outlive an upgrade.
            if Path(dispatcher.stats.cache_path).is_relative_to(folder):
                return dispatcher
    finally:
        numba.config.CACHE_DIR = users_folder
    return None


class StockKernel:
    """A kernel that goes without numba's cache once that has failed."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self._function, self._options = function, options
        self.uncached = numba.njit(**options)(function)
        self._dispatcher: Any = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self._dispatcher is None:  # not at import, which should write nothing
            with _setting_up:
                self._dispatcher = self._dispatcher or _cached(self._function, self._options) or self.uncached
        dispatcher = self._dispatcher
        if dispatcher is self.uncached:
            return dispatcher(*arguments, **keywords)
        compiled_before = len(dispatcher.stats.cache_misses)
        try:
            return dispatcher(*arguments, **keywords)
        except (OSError, EOFError, pickle.UnpicklingError):  # kernels open no files, so this one has not yet run
            self._drop_cache(dispatcher)
            return self.uncached(*arguments, **keywords)
        finally:
            # After an upgrade under a running process, the kernel may be a mixture of old modules and new.
            if len(dispatcher.stats.cache_misses) > compiled_before and sources_digest() != IMPORTED_SOURCES:
                self._drop_cache(dispatcher)

    def _drop_cache(self, dispatcher: Any) -> None:
        shutil.rmtree(dispatcher.stats.cache_path, ignore_errors=True)
        self._dispatcher = self.uncached


@typeof_impl.register(StockKernel)
def _type_in_another_kernel(kernel: StockKernel, _context: Any) -> Any:
    return numba.typeof(kernel.uncached)
