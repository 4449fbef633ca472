"""Compiling helpers only as far as LLVM's intermediate code.

numba optimises every function to machine code, and then again inside each caller, so a deep call tree is
compiled many times over. Helpers run only inside a kernel, which is optimised once, as a whole.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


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
