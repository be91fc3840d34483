"""The API's routes: one FastAPI route for each operation in `model.operations`, and /metrics.

Access is the one dependency, since each costs as much as a small search. Bodies are read by `Exchange` and not by
FastAPI, which would parse megabytes on the event loop, before it checked the key.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from itertools import pairwise
from time import perf_counter
from typing import Annotated, Any
from urllib.parse import unquote, unquote_to_bytes

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.types import Message, Receive, Scope, Send

from knnd.errors import InvalidInputError, KnndError, NotFoundError, stopping
from knnd.model import operations
from knnd.model.operations import Operation
from knnd.server import openapi, preconditions, replies
from knnd.server.access import Caller
from knnd.server.config import ServerConfig
from knnd.server.exchange import Exchange, ReplyResponse
from knnd.server.json.requests import read_request
from knnd.server.observability import metrics
from knnd.server.service import Service

_HELD, _STATUS = "knnd.held", "knnd.status"  # Keys of a request's scope.
METRICS = Operation(
    "read_metrics", "GET", "/metrics", "In Prometheus's text format.", access="metrics", workload="status"
)


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # Starlette's `path` stops at a line end, which an id may hold.


register_url_convertor("knnd_id", _AnyText())


def add_routes(router: APIRouter, service: Service) -> None:
    """Give `router` the whole API. The routes need nothing from the app, so any app can include them."""
    route_class = _route_class(service)
    for topic, group in operations.BY_TOPIC.items():
        for operation in group:
            router.add_api_route(
                operation.path.replace("{id}", "{id:knnd_id}"),
                _endpoint(service, operation),
                route_class_override=route_class,
                **openapi.route_options(operation, topic),
            )
    options = openapi.route_options(METRICS, "Operations", "text/plain")
    router.add_api_route(METRICS.path, _metrics_endpoint(service), route_class_override=route_class, **options)


def _endpoint(service: Service, operation: Operation) -> Callable[..., Awaitable[Response]]:
    async def endpoint(request: Request, caller: Annotated[Caller, Depends(_access(service, operation))]) -> Response:
        scope = request.scope
        call = service.call(operation, caller, *_address(operation, scope), dict(scope["headers"]))
        return await Exchange(service, call, scope, _receiver(request), scope[_HELD]).response()

    return endpoint


def _metrics_endpoint(service: Service) -> Callable[..., Awaitable[Response]]:
    async def read_metrics(request: Request, caller: Annotated[Caller, Depends(_access(service, METRICS))]) -> Response:
        preconditions.check("GET", dict(request.scope["headers"]))
        read_request(METRICS, request.scope["query_string"], b"")
        pool = service.pools["status"]
        shown = caller.key.covers if caller.key else bool
        with pool.holding():
            text = await pool.run(lambda: metrics.exposition(service.collect_metrics(), shown))
        return Response(text, media_type="text/plain; version=0.0.4")

    return read_metrics


def _access(service: Service, operation: Operation) -> Callable[[Request], Awaitable[Caller]]:
    async def access(request: Request) -> Caller:
        """Refuse a caller who may not do this."""
        if not service.is_open:  # An app's lifespan does not run when it is mounted in another.
            await asyncio.to_thread(service.open)
        headers = dict(request.scope["headers"])
        if service.freshness:
            name = request.path_params["name"] if "{name}" in operation.path else ""
            await service.freshness.wait(operation, name, headers)
        return service.guard.admit(headers, operation.access)

    return access


def _address(operation: Operation, scope: Scope) -> tuple[str, str]:
    """The index that the path names, and the point, key or alias; "" for none."""
    if "{name}" not in operation.path:
        return "", "".join(value for key, value in scope["path_params"].items() if f"{{{key}}}" in operation.path)
    name, raw_path = scope["path_params"]["name"], scope.get("raw_path") or b""
    point = scope["path_params"]["id"] if "{id}" in operation.path else ""
    if b"%" in raw_path:
        # Starlette routes by the decoded path, where the name `a%2Fvectors%2Fb` would address a point of the index a.
        if ("indexes", name) not in pairwise(map(unquote, raw_path.split(b"/"))):
            raise NotFoundError("an index name holds no slash", "index_not_found")
        if point and not _is_utf8(unquote_to_bytes(raw_path)):
            raise InvalidInputError("the id in the path is not percent-encoded UTF-8", "invalid_id")
    return name, point


def _is_utf8(text: bytes) -> bool:
    return text.decode(errors="replace").encode() == text


def _receiver(request: Request) -> Receive:
    """The request's messages, with its body in them even if a dependency of the host app has read that."""
    if not request._stream_consumed:
        return request.receive
    is_replayed = False

    async def receive() -> Message:
        nonlocal is_replayed
        if is_replayed:
            return await request.receive()
        is_replayed = True
        return {"type": "http.request", "body": await request.body()}  # Raises if it was not kept.

    return receive


def _route_class(service: Service) -> type[APIRoute]:
    has_host = not isinstance(service.config, ServerConfig)  # An app of the user's, with dependencies of its own.

    class OperationRoute(APIRoute):
        """Answers knnd's errors with problem documents, and counts each request."""

        async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
            """What a request takes up is held until its reply has been sent."""
            began = perf_counter()
            async with AsyncExitStack() as scope[_HELD]:
                await super().handle(scope, receive, send)
            if status := scope.get(_STATUS):
                service.record(self.name, scope["path_params"].get("name", ""), status, began)

        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handler = super().get_route_handler() if has_host else self._called_directly

            async def answer(request: Request) -> Response:
                try:
                    response = await handler(request)
                except asyncio.CancelledError:
                    # Under `knnd serve` it means that draining takes too long. A host app has reasons of its own.
                    if has_host:
                        raise
                    response = ReplyResponse(replies.failure(stopping()))
                except KnndError as error:
                    response = ReplyResponse(replies.failure(error))
                request.scope[_STATUS] = response.status_code
                return response

            return answer

        async def _called_directly(self, request: Request) -> Response:
            """FastAPI's resolver of dependencies takes a third of a route's time, and access is the only one."""
            access = self.dependant.dependencies[0].call
            assert access
            response: Response = await self.endpoint(request, await access(request))
            return response

    return OperationRoute
