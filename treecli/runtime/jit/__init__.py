"""The decorators for compiled code. Only this package imports numba.

Compiled code runs without numba's memory manager, so it cannot allocate: Python hands it every array. In
return there is no reference counting, which would otherwise have threads fight over shared arrays.

On a tested numba, `cache` and `lowering` use its internals to load and compile kernels sooner. On any other, or
with TREECLI_STOCK_NUMBA=1, they are not imported and `stock` stands in. The results are the same.
"""

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from treecli.runtime.jit.stopwatch import Stopwatch

Function = TypeVar("Function", bound=Callable[..., Any])

TESTED_NUMBA = ("0.68.",)
STOCK = os.environ.get("TREECLI_STOCK_NUMBA") == "1" or not numba.__version__.startswith(TESTED_NUMBA)

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_PIPELINE: dict[str, Any] = {}
_OUTLINED_PIPELINE: dict[str, Any] = {}

if STOCK:
    from treecli.runtime.jit.stock import StockKernel
else:
    from treecli.runtime.jit.cache import KernelCache
    from treecli.runtime.jit.lowering import HelperCompiler, OutlinedCompiler

    _HELPER_PIPELINE["pipeline_class"] = HelperCompiler
    _OUTLINED_PIPELINE["pipeline_class"] = OutlinedCompiler

_stopwatch = Stopwatch()


def compiling_seconds() -> float:
    """The wall time that this process has so far spent compiling kernels, on any thread. Loading is not counted."""
    return _stopwatch.seconds()


def kernel(function: Function) -> Function:
    """An entry point from Python: free of the GIL, and cached on disk. Call it with one signature."""
    _stopwatch.kernels.add(function)
    options = {"nogil": True, **_OPTIONS}
    if not function.__module__.startswith("treecli."):  # the cache would not notice edits to it
        return cast(Function, numba.njit(**options)(function))
    if STOCK:
        return cast(Function, StockKernel(function, options))
    dispatcher = numba.njit(**options)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def _compiled_when_called(function: Function, **options: Any) -> Function:
    # An option left unset would be inherited from the caller.
    defaults = {**_OPTIONS, **_HELPER_PIPELINE, "forceinline": False}
    return cast(Function, register_jitable(**(defaults | options))(function))


def helper(function: Function) -> Function:
    """A step of a kernel. From Python it is still the plain function."""
    return _compiled_when_called(function)


def inline(function: Function) -> Function:
    """A helper for inner loops, always compiled into its caller."""
    return _compiled_when_called(function, forceinline=True)


def outlined(function: Function) -> Function:
    """A helper kept out of its caller, so that its hot loop has the registers to itself. Stock numba may inline it."""
    return _compiled_when_called(function, **_OUTLINED_PIPELINE)


def reordering(function: Function) -> Function:
    """A helper whose floating-point sums may be reordered, so that they vectorise."""
    return _compiled_when_called(function, fastmath={"reassoc", "contract", "nsz"})
