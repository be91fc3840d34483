"""The two HTTP clients: the same methods over blocking and over asynchronous sockets."""

from typing import Any, Self

import httpx

from knnd.client.http import HttpDoor, Receiver
from knnd.client.methods import AsynchronousMethods, BlockingMethods


class Client(HttpDoor, BlockingMethods):
    """A blocking client of a knnd server. Threads may share one."""

    def close(self) -> None:
        self._http.close()

    def _connect(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    async def _exchange(self, request: httpx.Request, receiver: Receiver | None) -> tuple[httpx.Response, bytes]:
        response = self._http.send(request, stream=True)
        try:
            if not (receiver and response.is_success):
                return response, b"".join(response.iter_bytes())
            write = receiver(response)
            for block in response.iter_bytes():
                write(block)
            return response, b""
        finally:
            response.close()


class AsyncClient(HttpDoor, AsynchronousMethods):
    """A client for asyncio. It has the methods of `Client`, to be awaited."""

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _connect(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    async def _exchange(self, request: httpx.Request, receiver: Receiver | None) -> tuple[httpx.Response, bytes]:
        import asyncio

        response = await self._http.send(request, stream=True)
        try:
            if not (receiver and response.is_success):
                return response, await response.aread()
            write = receiver(response)
            async for block in response.aiter_bytes(1 << 20):
                await asyncio.to_thread(write, block)
            return response, b""
        finally:
            await response.aclose()
