"""The general path of a request: admit the caller, read the body, run the handler in its lane, send the reply.

This is bare ASGI, because FastAPI's request path costs several times what a search does. What is not part of the
API goes on to the FastAPI application.
"""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import partial
from time import perf_counter

from starlette.types import ASGIApp, Receive, Scope, Send

from knnd.errors import NotFoundError, UnavailableError
from knnd.model import limits
from knnd.resources import reservation, threads
from knnd.resources.work_space import SMALL_BYTES
from knnd.server import handling, receiving, replies
from knnd.server.fast_path.batcher import Gatherer
from knnd.server.replies import Reply
from knnd.server.routing import RouteTable
from knnd.server.service import Call, Service
from knnd.server.worker_pools import Quota


class Dispatcher:
    def __init__(self, service: Service, table: RouteTable, pages: ASGIApp) -> None:
        self.service, self.table, self._pages = service, table, pages
        self.gatherer = Gatherer(service, threads.thread_count() // 2 or 1)
        self._body_memory = receiving.body_quota(service.database.budget)
        self._uploads = Quota("uploads", 16)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, headers = perf_counter(), dict(scope["headers"])
        match = self.table.find(scope["method"], scope["raw_path"])
        async with AsyncExitStack() as held:  # What a request takes up stays taken until its reply has been sent.
            held.enter_context(reservation.scope(self.service.database.budget.working()))
            try:
                if match.route:
                    call = self.service.admit(match, headers)
                    body = await self._receive(call, headers, scope["query_string"], receive, held)
                    reply = await self._answer(call, scope["query_string"], body, receive, held)
                    if match.route.lane != "write" and reply.sending_bytes > SMALL_BYTES:  # A write is done by now.
                        reservation.hold(reply.sending_bytes)
                elif (refusal := self._unrouted(scope["raw_path"], headers)) is None:
                    return await self._pages(scope, receive, send)
                else:
                    reply = refusal
            except receiving.ClientGoneError:
                return None
            except asyncio.CancelledError:  # By uvicorn, when draining takes too long.
                reply = replies.failure(UnavailableError("the server is stopping", "stopping"))
            except Exception as error:
                reply = replies.failure(error)
            await self._send(reply, match.name, scope, receive, send)
            return self.service.record(match, reply.status, began)

    def _unrouted(self, path: bytes, headers: Mapping[bytes, bytes]) -> Reply | None:
        """None if the path is left to the pages."""
        self.service.guard.admit(headers, public=True)
        if methods := ", ".join(self.table.methods(path)):
            detail, allow = f"this path takes {methods}", (b"allow", methods.encode())
            return replies.problem(405, "Method not allowed", "method_not_allowed", detail, (allow,))
        if path.startswith(b"/indexes"):
            raise NotFoundError("there is no such path; /docs lists them", "unknown_path")
        return None

    async def _receive(
        self, call: Call, headers: Mapping[bytes, bytes], query: bytes, receive: Receive, held: AsyncExitStack
    ) -> bytearray:
        if not call.route.before_upload:
            size = receiving.declared_size(headers, limits.JSON_BODY_BYTES)
            return await receiving.read_json(receive, size, self._body_memory, call.name, held)
        size = receiving.declared_size(headers, limits.UPLOAD_BYTES)
        arguments = handling.read_arguments(call, query, b"")
        held.enter_context(self._uploads.holding(index=call.name))
        await asyncio.to_thread(call.route.before_upload, call, **arguments)
        call.upload = await receiving.read_file(receive, call.database, size, held)
        return bytearray()

    async def _answer(self, call: Call, query: bytes, body: bytearray, receive: Receive, held: AsyncExitStack) -> Reply:
        name = call.route.lane
        if name != "write" and len(body) > handling.INLINE_BYTES:
            name = "long"
        elif name == "inline":
            outcome = handling.attempt(call, handling.read_arguments(call, query, body))
            if isinstance(outcome, list) and outcome[0].rest is None:
                return outcome[0]
            name = "quick" if isinstance(outcome, list) else outcome
        lane = self.service.lanes[name]
        held.enter_context(lane.holding(index=call.name))
        with receiving.Departure(receive) as gone:
            return await lane.run(partial(handling.answer, call, query, body), call.name, gone)

    async def _send(self, reply: Reply, index: str, scope: Scope, receive: Receive, send: Send) -> None:
        sized = reply.rest is None and reply.status != 204
        headers = (*reply.headers, (b"content-length", b"%d" % len(reply.body))) if sized else reply.headers
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        if reply.rest is not None and scope["method"] != "HEAD":
            with receiving.Departure(receive) as gone:
                while reply.rest is not None and not gone.done():
                    await send({"type": "http.response.body", "body": reply.body, "more_body": True})
                    reply = await self.service.lanes["quick"].run(reply.advanced, index)
        if len(reply.body) > SMALL_BYTES:  # The send after this one waits for the client, so the memory stays counted.
            await send({"type": "http.response.body", "body": reply.body, "more_body": True})
            reply = reply._replace(body=b"")
        await send({"type": "http.response.body", "body": reply.body})
