"""Compiling helpers only as far as LLVM's intermediate code, on a tested numba. It builds on numba's internals.

numba optimises every function to machine code, and then again inside each caller, so a deep call tree is
compiled many times over. Helpers run only inside a kernel, which is optimised once, as a whole.
"""

import platform
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Left alone, LLVM turns branch-free selects back into branches, which tree code mispredicts half of the time.
if platform.machine().lower() in ("x86_64", "amd64"):
    binding.set_option("treecli", "--x86-cmov-converter=false")


class _ForLinkingOnly(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _placeholder(*_: Any) -> Any:
    """numba files each compiled function under a built-in callable of its own; a helper's is never called."""
    return [].clear


class HelperCompiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.targetctx = self.state.targetctx.subtarget(get_executable=_placeholder)
        self.state.library = _ForLinkingOnly(self.state.targetctx.codegen(), func.__name__)
        return super().compile_extra(func)


class OutlinedCompiler(HelperCompiler):
    def compile_extra(self, func: Any) -> Any:
        compiled = super().compile_extra(func)
        compiled.library.get_function(compiled.fndesc.mangled_name).add_function_attribute("noinline")
        return compiled
