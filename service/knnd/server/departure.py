"""Noticing that a client has left before its answer, so that the work for it can stop."""

import asyncio

from starlette.types import Receive

_UNWATCHED_SECONDS = 0.1


class Departure:
    """Gives a future that is done soon after the client has gone. For use once the body has been read.

    Watching costs a task, so it starts only when the request has lasted a moment.
    """

    def __init__(self, receive: Receive) -> None:
        loop = asyncio.get_running_loop()
        self._receive = receive
        self._gone: asyncio.Future[None] = loop.create_future()
        self._watch: asyncio.TimerHandle | asyncio.Task[None] = loop.call_later(_UNWATCHED_SECONDS, self._start)

    def __enter__(self) -> asyncio.Future[None]:
        return self._gone

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._watch.cancel()
        if kind is asyncio.CancelledError:  # The server is stopping, so nobody waits for the work either.
            self._gone.cancel()

    def _start(self) -> None:
        self._watch = asyncio.create_task(_watch(self._receive, self._gone))


async def _watch(receive: Receive, gone: asyncio.Future[None]) -> None:
    """Settle `gone` at the disconnect. As a method, its frame would form a cycle and keep the request's body alive."""
    while (await receive())["type"] != "http.disconnect":
        pass
    gone.set_result(None)
