"""The decorators for compiled code.

Compiled code runs without numba's memory manager, so it cannot allocate: Python hands it every array. In
return there is no reference counting, which would otherwise have threads fight over shared arrays.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from treecli.runtime.jit.cache import KernelCache
from treecli.runtime.jit.lowering import HelperCompiler, OutlinedCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """An entry point from Python: cached on disk and free of the GIL. Call it with one signature."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def _compiled_when_called(function: Function, **options: Any) -> Function:
    # An option left unset would be inherited from the caller.
    defaults = {**_OPTIONS, "pipeline_class": HelperCompiler, "forceinline": False}
    return cast(Function, register_jitable(**(defaults | options))(function))


def helper(function: Function) -> Function:
    """A step of a kernel. From Python it is still the plain function."""
    return _compiled_when_called(function)


def inline(function: Function) -> Function:
    """A helper for inner loops, always compiled into its caller."""
    return _compiled_when_called(function, forceinline=True)


def outlined(function: Function) -> Function:
    """A helper that is never compiled into its caller, so that its hot loop has the registers to itself."""
    return _compiled_when_called(function, pipeline_class=OutlinedCompiler)


def reordering(function: Function) -> Function:
    """A helper whose floating-point sums may be reordered, so that they vectorise."""
    return _compiled_when_called(function, fastmath={"reassoc", "contract", "nsz"})
