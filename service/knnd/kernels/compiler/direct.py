"""Calling a kernel without Numba's look at the arguments' types, which costs microseconds for named tuples."""

from collections.abc import Callable, Hashable
from typing import Any

import numba


class Direct(dict[Hashable, Callable[..., Any]]):
    """A kernel's compiled variants, by a key that the caller chooses: `Direct(kernel)[key](*arguments)`.

    All calls under one key must pass the same dtypes and array layouts, or the kernel misreads memory. Only under
    NUMBA_BOUNDSCHECK is that asserted.
    """

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def __missing__(self, key: Hashable) -> Callable[..., Any]:
        def first_call(*arguments: Any) -> Any:
            types = _types_of(arguments)
            compiled = self._kernel.compile(types)

            def checked(*arguments: Any) -> Any:
                given = _types_of(arguments)
                assert given == types, f"{self._kernel.__name__} was compiled for {types}, and called with {given}"
                return compiled(*arguments)

            self[key] = checked if numba.config.BOUNDSCHECK else compiled
            return compiled(*arguments)

        return first_call


def _types_of(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(numba.typeof, arguments))
