"""The decorators for compiled code.

Compiled code runs without numba's memory manager, so it cannot allocate: Python hands it every array. In
return there is no reference counting, which would otherwise have threads fight over shared arrays.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from treecli.runtime.cache import KernelCache
from treecli.runtime.lowering import HelperCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_OPTIONS = {**_OPTIONS, "pipeline_class": HelperCompiler}


def kernel(function: Function) -> Function:
    """An entry point from Python: cached on disk and free of the GIL. Call it with one signature."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """A step of a kernel. From Python it is still the plain function."""
    return cast(Function, register_jitable(**_HELPER_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A helper for inner loops, always compiled into its caller."""
    return cast(Function, register_jitable(forceinline=True, **_HELPER_OPTIONS)(function))


def reordering(function: Function) -> Function:
    """A helper whose floating-point sums may be reordered, so that they vectorise."""
    return cast(Function, register_jitable(fastmath={"reassoc", "contract", "nsz"}, **_HELPER_OPTIONS)(function))
