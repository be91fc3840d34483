"""From a request to its reply: admit the caller, read the body, run the handler where it belongs, send the result.

This is bare ASGI, because FastAPI's request path costs several times what a search does. What is not part of the
API goes on to the FastAPI application.
"""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import AsyncExitStack
from time import perf_counter
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send

from knnd import limits
from knnd.api import receiving, replies, validation
from knnd.api.call import Call, Service, TooSlowError
from knnd.api.guard import Guard
from knnd.api.lanes import LaneName, Quota
from knnd.api.replies import Reply
from knnd.api.routing import Match, Route, RouteTable
from knnd.api.schemas.common import Nothing
from knnd.errors import NotFoundError, UnavailableError

access_log = logging.getLogger("knnd.access")

INLINE_BYTES = 64 << 10
CHOSEN_LANE = "knnd.lane"  # In the scope of a request that `at_once` has found too slow.
_UPLOADS = 16


class Dispatcher:
    def __init__(self, service: Service, guard: Guard, table: RouteTable, pages: ASGIApp) -> None:
        self.service, self.table = service, table
        self._guard, self._pages = guard, pages
        self._body_memory = Quota("large bodies", 8 * limits.JSON_BODY_BYTES)
        self._uploads = Quota("uploads", _UPLOADS)
        self._logs_access = access_log.isEnabledFor(logging.INFO)

    def at_once(self, match: Match, headers: Mapping[bytes, bytes], body: bytes) -> Reply | LaneName:
        """Answer a request for an inline route here and now, or name the lane that it needs."""
        began, route = perf_counter(), match.route
        assert route
        try:
            outcome = _attempt(route, self._admitted(route, match, headers), b"", body)
        except Exception as error:
            outcome = replies.failure(error)
        if isinstance(outcome, Reply):
            self._record(match, outcome.status, began)
        return outcome

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, headers = perf_counter(), dict(scope["headers"])
        match = self.table.find(scope["method"], scope["raw_path"])
        async with AsyncExitStack() as held:
            try:
                if match.route:
                    reply = await self._answer(match.route, match, headers, scope, receive, held)
                elif (refusal := self._unrouted(scope, headers)) is None:
                    return await self._pages(scope, receive, send)
                else:
                    reply = refusal
            except receiving.ClientGoneError:
                return None
            except asyncio.CancelledError:  # By uvicorn, when draining takes too long.
                reply = replies.failure(UnavailableError("the server is stopping", "stopping"))
            except Exception as error:
                reply = replies.failure(error)
            await self._send(reply, scope, receive, send)
        return self._record(match, reply.status, began)

    def _admitted(self, route: Route, match: Match, headers: Mapping[bytes, bytes]) -> Call:
        call = Call(self.service, match.name, match.point, self._guard.admit(headers, route.public))
        if route.lane == "write":
            call.require_write()
        return call

    def _unrouted(self, scope: Scope, headers: Mapping[bytes, bytes]) -> Reply | None:
        """None if the path is left to the pages."""
        methods = ", ".join(self.table.methods(scope["raw_path"]))
        self._guard.admit(headers, public=True)
        if methods:
            detail, allow = f"this path takes {methods}", (b"allow", methods.encode())
            return replies.problem(405, "Method not allowed", "method_not_allowed", detail, (allow,))
        if scope["raw_path"].startswith(b"/indexes"):
            raise NotFoundError("there is no such path; /docs lists them", "unknown_path")
        return None

    async def _answer(
        self,
        route: Route,
        match: Match,
        headers: Mapping[bytes, bytes],
        scope: Scope,
        receive: Receive,
        held: AsyncExitStack,
    ) -> Reply:
        """What the request takes up stays taken, in `held`, until its reply has been sent."""
        call, query, body = self._admitted(route, match, headers), scope["query_string"], bytearray()
        size = receiving.declared_size(headers, limits.UPLOAD_BYTES if route.upload else limits.JSON_BODY_BYTES)
        if route.upload:
            validation.read_params(route.params or Nothing, query)  # A typo should not cost an upload.
            held.enter_context(self._uploads.holding())
            call.upload = await receiving.read_file(receive, call.catalog, size, held)
        else:
            body = await receiving.read_json(receive, self._body_memory, held)
        choice = scope.get(CHOSEN_LANE, route.lane)
        if choice != "write" and len(body) > INLINE_BYTES:
            choice = "long"
        elif choice == "inline" and isinstance(choice := _attempt(route, call, query, body), Reply):
            return choice
        lane = self.service.lanes[choice]
        held.enter_context(lane.holding())
        return await lane.run(lambda: _run(route, call, query, body))

    async def _send(self, reply: Reply, scope: Scope, receive: Receive, send: Send) -> None:
        sized = reply.rest is None and reply.status != 204
        headers = (*reply.headers, (b"content-length", b"%d" % len(reply.body))) if sized else reply.headers
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        if reply.rest is not None and scope["method"] != "HEAD":
            with receiving.watching(receive) as client_is_gone:
                while reply.rest is not None and not client_is_gone():
                    await send({"type": "http.response.body", "body": reply.body, "more_body": True})
                    reply = await self.service.lanes["quick"].run(reply.advanced)
        await send({"type": "http.response.body", "body": reply.body})

    def _record(self, match: Match, status: int, began: float) -> None:
        route, seconds = match.route.name if match.route else "other", perf_counter() - began
        self.service.metrics.observe(route, status, seconds)
        if self._logs_access:
            fields = {"route": route, "index": match.name[:64], "status": status, "ms": round(1000 * seconds, 3)}
            access_log.info("%(route)s %(index)r %(status)d %(ms).3f ms", fields, extra={"fields": fields})


def _attempt(route: Route, call: Call, query: bytes, body: bytes | bytearray) -> Reply | LaneName:
    call.inline = True
    try:
        reply = _handle(route, call, query, body)
    except TooSlowError as slow:
        return slow.lane
    finally:
        call.inline = False
    return reply if reply.rest is None else "quick"


def _run(route: Route, call: Call, query: bytes, body: bytes | bytearray) -> Reply:
    """An exception that crossed a future would form a cycle, and keep the body alive until a collection."""
    try:
        return _handle(route, call, query, body)
    except Exception as error:
        return replies.failure(error)


def _handle(route: Route, call: Call, query: bytes, body: bytes | bytearray) -> Reply:
    arguments: dict[str, Any] = {}
    if route.params:
        arguments["params"] = validation.read_params(route.params, query)
    elif query:
        validation.read_params(Nothing, query)
    if route.body:
        arguments["body"] = validation.read_body(route.body, body, call.view.state if call.name else None)
    elif body:
        validation.read_body(Nothing, body, None)
    result = route.handler(call, **arguments)
    if result is None:
        return Reply(204, ())
    return result if isinstance(result, Reply) else replies.document(route.status, result)
