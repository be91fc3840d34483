"""Calling a kernel without Numba's look at the arguments' types, which costs microseconds for named tuples."""

from collections.abc import Callable, Hashable
from typing import Any

import numba


class Direct(dict[Hashable, Callable[..., Any]]):
    """`Direct(kernel)[key](*arguments)`. All calls under one key must pass the same dtypes and array layouts."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def __missing__(self, key: Hashable) -> Callable[..., Any]:
        def first_call(*arguments: Any) -> Any:
            self[key] = self._kernel.compile(tuple(map(numba.typeof, arguments)))
            return self[key](*arguments)

        return first_call
