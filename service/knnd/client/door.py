"""What the Python methods need from a door: the HTTP clients, and the engine in this process.

Every method is written once, as a coroutine over a few primitives. The asynchronous client awaits it. The primitives
of a blocking door never suspend, so it runs the same coroutine to its end without an event loop.
"""

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, cast, overload

from knnd.client.calls import Call
from knnd.model.idempotency_keys import check_key

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")
Result = TypeVar("Result", covariant=True)

IN_FLIGHT = 2  # Requests of one batch.


class Door(ABC):
    """A way to have operations carried out."""

    chunk_bytes: int | None  # The largest body of a request, or None if there are no bodies to bound.

    async def call(self, call: Call) -> Any:
        """The result of `call`, with its columns as arrays."""
        if call.idempotency_key is not None:
            check_key(call.idempotency_key)
        result = await self.send(call.checked())
        if call.operation.arrays:
            from knnd.client import columns

            result |= {name: columns.read(result[name]) for name in call.operation.arrays if name in result}
            if "ids" in result and "counts" not in result:
                result["ids"] = columns.typed_ids(result["ids"])
        return result

    @abstractmethod
    async def send(self, call: Call) -> Any:
        """The answer to `call` in its compact form, as a frame carries it."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def overlap(self, work: Callable[[Item], Coroutine[Any, Any, T]], items: Sequence[Item]) -> list[T]:
        """Do `work` on each item, a few at a time, so that client and server work side by side."""

    @abstractmethod
    def _run(self, steps: Coroutine[Any, Any, Any]) -> Any: ...


class Blocking(Door):
    """A door whose methods return their results."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def overlap(self, work: Callable[[Item], Coroutine[Any, Any, T]], items: Sequence[Item]) -> list[T]:
        from concurrent.futures import ThreadPoolExecutor

        if len(items) == 1:
            return [await work(items[0])]
        with ThreadPoolExecutor(IN_FLIGHT) as pool:
            return list(pool.map(lambda item: self._run(work(item)), items))

    def _run(self, steps: Coroutine[Any, Any, Any]) -> Any:
        try:
            steps.send(None)
        except StopIteration as end:
            return end.value
        raise AssertionError("a method awaited something other than the door's primitives")


class Asynchronous(Door):
    """A door whose methods are awaited, under asyncio."""

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    async def overlap(self, work: Callable[[Item], Coroutine[Any, Any, T]], items: Sequence[Item]) -> list[T]:
        import asyncio

        turns = asyncio.Semaphore(IN_FLIGHT)

        async def in_turn(item: Item) -> T:
            async with turns:
                return await work(item)

        tasks = [asyncio.create_task(in_turn(item)) for item in items]
        try:
            return [await task for task in tasks]
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _run(self, steps: Coroutine[Any, Any, Any]) -> Any:
        return steps


class Method(Protocol[P, Result]):
    """A method that blocks on a `Blocking` door and is awaited on an `Asynchronous` one."""

    @overload
    def __get__(self, door: Blocking, owner: type) -> Callable[P, Result]: ...
    @overload
    def __get__(self, door: Asynchronous, owner: type) -> Callable[P, Coroutine[Any, Any, Result]]: ...


def method(steps: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Method[P, T]:
    """Make a coroutine a public method of every door."""

    @functools.wraps(steps)
    def run(door: Door, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return door._run(steps(door, *args, **kwargs))

    return cast("Method[P, T]", run)
