"""The two clients: the same operations over blocking and over asynchronous primitives."""

import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from typing import Any, Self, Unpack

import httpx

from knnd.client.base import Item, T
from knnd.client.calls import Call
from knnd.client.index_operations import IndexOperations
from knnd.client.point_operations import PointOperations
from knnd.client.search_operations import SearchOperations
from knnd.client.types import Page, Selection
from knnd.model.limits import LIST_PAGE

_IN_FLIGHT = 2


class Client(IndexOperations, PointOperations, SearchOperations):
    """A blocking client. Threads may share one."""

    def pages(self, name: str, **selection: Unpack[Selection]) -> Iterator[Page]:
        """Every selected point, a page at a time, in id order."""
        from concurrent.futures import ThreadPoolExecutor

        page = self.list_points(name, limit=LIST_PAGE, **selection)
        with ThreadPoolExecutor(1) as ahead:  # The server prepares the next page while the caller works on this one.
            while page["cursor"] is not None:
                following = ahead.submit(self.list_points, name, limit=LIST_PAGE, cursor=page["cursor"], **selection)
                yield page
                page = following.result()
        yield page

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    def _run(self, steps: Coroutine[Any, Any, Any]) -> Any:
        try:
            steps.send(None)
        except StopIteration as end:
            return end.value
        raise AssertionError("an operation awaited something other than the client's primitives")

    async def _exchange(self, request: httpx.Request, call: Call) -> tuple[httpx.Response, bytes]:
        response = self._http.send(request, stream=True)
        try:
            if not (call.receiver and response.is_success):
                return response, b"".join(response.iter_bytes())
            write = call.receiver(response)
            for block in response.iter_bytes():
                write(block)
            return response, b""
        finally:
            response.close()

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def overlap(self, work: Callable[[Item], Coroutine[Any, Any, T]], items: Sequence[Item]) -> list[T]:
        from concurrent.futures import ThreadPoolExecutor

        if len(items) == 1:
            return [await work(items[0])]
        with ThreadPoolExecutor(_IN_FLIGHT) as pool:
            return list(pool.map(lambda item: self._run(work(item)), items))


class AsyncClient(IndexOperations, PointOperations, SearchOperations):
    """A client for asyncio. It has the methods of `Client`, to be awaited."""

    async def pages(self, name: str, **selection: Unpack[Selection]) -> AsyncIterator[Page]:
        """Every selected point, a page at a time, in id order."""
        page = await self.list_points(name, limit=LIST_PAGE, **selection)
        yield page
        while page["cursor"] is not None:
            yield (page := await self.list_points(name, limit=LIST_PAGE, cursor=page["cursor"], **selection))

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _connect(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    def _run(self, steps: Coroutine[Any, Any, Any]) -> Any:
        return steps

    async def _exchange(self, request: httpx.Request, call: Call) -> tuple[httpx.Response, bytes]:
        import asyncio

        response = await self._http.send(request, stream=True)
        try:
            if not (call.receiver and response.is_success):
                return response, await response.aread()
            write = call.receiver(response)
            async for block in response.aiter_bytes(1 << 20):
                await asyncio.to_thread(write, block)
            return response, b""
        finally:
            await response.aclose()

    async def _sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    async def overlap(self, work: Callable[[Item], Coroutine[Any, Any, T]], items: Sequence[Item]) -> list[T]:
        import asyncio

        turns = asyncio.Semaphore(_IN_FLIGHT)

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
