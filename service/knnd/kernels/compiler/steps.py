"""Compiling the steps that only kernels call.

Numba would optimise each step and turn it into machine code, and then do both again inside each of its callers.
Leaving that to the kernel alone halves the compile time.
"""

from typing import Any

from numba.core import codegen, compiler


class _StepLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class StepCompiler(compiler.Compiler):  # type: ignore[misc]
    """Numba's pipeline, stopped before it optimises and makes machine code. It relies on Numba's internals."""

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.library = _StepLibrary(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = True
        result = super().compile_extra(function)
        entry_point = object().__dir__  # Never called: callers find the step under it. It must be a unique builtin.
        state.targetctx.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)
