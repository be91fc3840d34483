"""One request on a route, from its body to the last byte of its reply.

A cheap search runs on the event loop, and everything else in the worker pool for its kind.
"""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from knnd.engine import planner
from knnd.engine.plans import Plan
from knnd.model import limits
from knnd.model.fields import Request
from knnd.resources import cancellation, reservation
from knnd.resources.reservation import SMALL_BYTES
from knnd.server import receiving, replies
from knnd.server.departure import Departure
from knnd.server.json.json_parse import PARSED_SHARE, SLICE_BYTES
from knnd.server.replies import Reply
from knnd.server.service import Call, Service
from knnd.server.worker_pools import PoolName, WorkerPool


class ReplyResponse(Response):
    """Sends a `Reply`. A long one is drawn in `pool`, a stretch at a time, for as long as the client stays."""

    def __init__(self, reply: Reply, pool: WorkerPool | None = None, index: str = "") -> None:
        self._reply, self._pool, self._index = reply, pool, index
        self.status_code, self.raw_headers, self.background = reply.status, list(reply.headers), None
        if reply.rest is None and reply.status != 204:
            self.raw_headers.append((b"content-length", b"%d" % len(reply.body)))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = self._reply
        del self._reply  # Its first stretch need not stay in memory while the others are sent.
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        if self._pool and reply.rest is not None and scope["method"] != "HEAD":
            with Departure(receive) as gone:
                while reply.rest is not None and not gone.done():
                    await send({"type": "http.response.body", "body": reply.body, "more_body": True})
                    reply = await self._pool.run(reply.advanced, self._index)
        if len(reply.body) > SMALL_BYTES:  # The send after this one waits for the client, so the memory stays counted.
            await send({"type": "http.response.body", "body": reply.body, "more_body": True})
            reply = reply._replace(body=b"")
        await send({"type": "http.response.body", "body": reply.body})
        if self.background:
            await self.background()


class Exchange:
    """Answers one call. What it takes up goes into `held`, which is closed once the reply has been sent."""

    def __init__(self, service: Service, call: Call, scope: Scope, receive: Receive, held: AsyncExitStack) -> None:
        self._service, self._call, self._receive, self._held = service, call, receive, held
        self._headers, self._query = dict(scope["headers"]), scope["query_string"]

    async def response(self) -> Response:
        operation = self._call.operation
        self._held.enter_context(reservation.scope(self._service.database.budget.reserve()))
        try:
            reply = await (self._answer_upload() if operation.file == "upload" else self._answer_json())
            if operation.workload != "write" and reply.sending_bytes > SMALL_BYTES:  # A write is done by now.
                reservation.hold(reply.sending_bytes)
        except Exception as error:
            reply = replies.failure(error)
        return ReplyResponse(reply, self._service.pools["quick"], self._call.target.asked)

    async def _answer_json(self) -> Reply:
        service, call, workload = self._service, self._call, self._call.operation.workload
        size = receiving.declared_size(self._headers, limits.JSON_BODY_BYTES)
        body = await receiving.read_json(self._receive, size, service.large_bodies, call.target.asked, self._held)
        if len(body) > SLICE_BYTES:
            reservation.hold(PARSED_SHARE * len(body))
            workload = "write" if workload == "write" else "long"
        if workload != "search":
            return await self._in_pool(workload, lambda: self._run(call.request(self._query, body)))
        call.check_key()
        request = call.request(self._query, body)
        plan = call.plan(request)
        if answers := service.run_inline(plan):
            return call.reply(request, answers[0])
        return await self._in_pool(service.pool_for(plan), lambda: self._run(request, plan))

    async def _answer_upload(self) -> Reply:
        service, call = self._service, self._call
        size = receiving.declared_size(self._headers, limits.UPLOAD_BYTES)
        request = call.request(self._query, b"")
        self._held.enter_context(service.uploads.holding(index=call.target.asked))
        await asyncio.to_thread(planner.check_upload, call.operation, call.target, request)
        call.target.file = await receiving.read_file(self._receive, service.database, size, self._held)
        return await self._in_pool("write", lambda: self._run(request))

    def _run(self, request: Request, plan: Plan | None = None) -> Reply:
        call = self._call
        call.check_key()
        if call.operation.workload != "write" and (token := cancellation.current()):
            token.also(call.target.check_in_service)
        return call.reply(request, (plan or call.plan(request)).run()[0])

    async def _in_pool(self, name: PoolName, work: Callable[[], Reply]) -> Reply:
        def reply_or_failure() -> Reply:
            """Errors come back as replies, since one passed through a future would keep the body alive."""
            try:
                return work()
            except Exception as error:
                return replies.failure(error)

        pool, index = self._service.pools[name], self._call.target.asked
        self._held.enter_context(pool.holding(index=index))
        with Departure(self._receive) as gone:
            return await pool.run(reply_or_failure, index, gone)
