"""How every kernel is compiled. No other module sets a Numba option."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import extending

from knnd.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# `_nrt=False` drops reference counting, so kernels cannot allocate: callers pass every buffer in.
_OPTIONS = {"error_model": "numpy", "_nrt": False}


def kernel(function: Function) -> Function:
    """An entry point for Python: releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inner(function: Function) -> Function:
    """A step that only kernels call."""
    return cast(Function, extending.register_jitable(**_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A step that LLVM always inlines into its caller."""
    return cast(Function, extending.register_jitable(forceinline=True, **_OPTIONS)(function))


def overload(stub: Callable[..., Any]) -> Callable[[Function], Function]:
    """Give `stub` an inlined body that is picked by its arguments' types."""
    decorate = extending.overload(stub, jit_options={"forceinline": True, **_OPTIONS}, strict=False)
    return cast(Callable[[Function], Function], decorate)


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """A step written in LLVM IR."""
    return cast(Callable[..., Any], extending.intrinsic(typer))
