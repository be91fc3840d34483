"""How every kernel is compiled. No other module sets a Numba option."""

import gc
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba import extending
from numba.core.compiler_lock import global_compiler_lock

from knnd.kernels.compiler import levels
from knnd.kernels.compiler.cache import KernelCache
from knnd.kernels.compiler.pipeline import KernelCompiler, StepCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# `_nrt=False` drops reference counting, so kernels cannot allocate: callers pass every buffer in.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_STEP_OPTIONS = {**_OPTIONS, "pipeline_class": StepCompiler}
_kernels: list[Any] = []

levels.target_prebuilt_level()


def kernel(function: Function) -> Function:
    """An entry point for Python: releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    dispatcher.compile = partial(_load_or_compile, dispatcher._cache, dispatcher.compile)
    _kernels.append(dispatcher)
    return cast(Function, dispatcher)


def _load_or_compile(cache: KernelCache, numba_compile: Callable[[Any], Any], signature: Any) -> Any:
    if cache.holds(signature):
        return numba_compile(signature)
    with cache.turn_to_compile(signature), global_compiler_lock, ExitStack() as afterwards:
        if gc.isenabled():  # Collections would walk the compiler's growing graphs again and again.
            gc.disable()
            afterwards.callback(gc.enable)
        return numba_compile(signature)


def variants_in_use() -> list[tuple[str, str, Any]]:
    """The module, name and argument types of each variant that this process has loaded or compiled."""
    return [(each.__module__, each.__name__, signature) for each in _kernels for signature in each.signatures]


def inner(function: Function) -> Function:
    """A step that only kernels call."""
    return cast(Function, extending.register_jitable(forceinline=False, **_STEP_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A step that LLVM always inlines into its caller."""
    return cast(Function, extending.register_jitable(forceinline=True, **_STEP_OPTIONS)(function))


def overload(stub: Callable[..., Any]) -> Callable[[Function], Function]:
    """Give `stub` an inlined body that is picked by its arguments' types."""
    decorate = extending.overload(stub, jit_options={"forceinline": True, **_STEP_OPTIONS}, strict=False)
    return cast(Callable[[Function], Function], decorate)


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """A step written in LLVM IR."""
    return cast(Callable[..., Any], extending.intrinsic(typer))


def _attribute(name: str) -> Callable[[], None]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.function.attributes.add(name)

    return intrinsic(lambda typing: (numba.void(), emit))


# Called inside a kernel or an `inner` step, these apply to it and to everything that is inlined into it.
keep_loops_rolled = _attribute("optsize")  # Unrolling and vectorising cost short loops more than they save.
keep_out_of_line = _attribute("noinline")
