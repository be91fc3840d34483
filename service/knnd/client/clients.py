"""The two HTTP clients: the same methods over blocking and over asynchronous sockets."""

import threading
from typing import Any, Self
from urllib.request import getproxies

import httpx

from knnd.client.direct import Connections
from knnd.client.http import CONNECT_SECONDS, LIMITS, HttpDoor, Incoming, Outgoing, Receiver, incoming
from knnd.client.methods import AsynchronousMethods, BlockingMethods


class Client(HttpDoor, BlockingMethods):
    """A blocking client of a knnd server. Threads may share one."""

    def close(self) -> None:
        with self._opening:
            self._is_closed = True
            if self._http:
                self._http.close()
        if self._direct:
            self._direct.close()

    def _connect(self, **options: Any) -> None:
        url, has_proxy = self._url, options["trust_env"] and getproxies().keys() - {"no"}
        is_plain = url.scheme == "http" and not url.userinfo and not has_proxy
        self._direct = Connections(url.host, url.port or 80, CONNECT_SECONDS, LIMITS) if is_plain else None
        self._http = None if is_plain else httpx.Client(**options)
        self._http_options, self._opening, self._is_closed = options, threading.Lock(), False

    def _httpx(self) -> httpx.Client:
        """Under plain HTTP only files need it, and setting it up takes longer than a short command's call."""
        with self._opening:
            if self._is_closed:
                raise RuntimeError("Cannot send a request, as the client has been closed.")
            self._http = self._http or httpx.Client(**self._http_options)
            return self._http

    async def _exchange(self, request: Outgoing, receiver: Receiver | None) -> Incoming:
        method, target, headers, body, timeout = request
        if self._direct and not receiver and isinstance(body, bytes) and not self._is_closed:
            reply = self._direct.exchange(method, target, headers, body, timeout)
            body = b"".join(reply.pieces)
            if reply.status < 300:
                return Incoming(reply.headers.get(b"content-type", b"").decode("latin-1"), body)
            return incoming(httpx.Response(reply.status, headers=reply.headers, request=self._for_httpx(request)), body)
        response = self._httpx().send(self._for_httpx(request), stream=True)
        try:
            if not (receiver and response.is_success):
                return incoming(response, b"".join(response.iter_bytes()))
            write = receiver(response)
            for block in response.iter_bytes():
                write(block)
            return incoming(response, b"")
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

    async def _exchange(self, request: Outgoing, receiver: Receiver | None) -> Incoming:
        import asyncio

        response = await self._http.send(self._for_httpx(request), stream=True)
        try:
            if not (receiver and response.is_success):
                return incoming(response, await response.aread())
            write = receiver(response)
            async for block in response.aiter_bytes(1 << 20):
                await asyncio.to_thread(write, block)
            return incoming(response, b"")
        finally:
            await response.aclose()
