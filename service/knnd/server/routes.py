"""The API's routes: one FastAPI route for each operation in `model.operations`, and /metrics.

Access and the path are dependencies. Bodies are read by `Exchange` and not by FastAPI, which would parse megabytes on
the event loop, before it checked the key.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from time import perf_counter
from typing import Annotated, Any
from urllib.parse import unquote, unquote_to_bytes

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.routing import APIRoute
from starlette.convertors import PathConvertor, register_url_convertor

from knnd.errors import InvalidInputError, KnndError, NotFoundError, UnavailableError
from knnd.model import operations
from knnd.model.operations import Access, Operation
from knnd.model.settings import NAME_PATTERN
from knnd.server import openapi, preconditions, replies
from knnd.server.access import Caller
from knnd.server.exchange import Exchange, ReplyResponse
from knnd.server.json.requests import read_request
from knnd.server.observability import metrics
from knnd.server.service import Service

Address = tuple[str, str]  # The index and the point that a path names, or "" for none.

_NAME = Path(description="The name of the index.", examples=["demo"], json_schema_extra={"pattern": NAME_PATTERN})
_ID = Path(description="An integer, or a percent-encoded string.", examples=["a"])
METRICS = Operation("read_metrics", "GET", "/metrics", "In Prometheus's text format.", access="read", workload="status")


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
    address_of = _point if "{id}" in operation.path else _index if "{name}" in operation.path else _nothing

    async def endpoint(
        request: Request,
        caller: Annotated[Caller, Depends(_access(service, operation.access))],
        address: Annotated[Address, Depends(address_of)],
        held: Annotated[AsyncExitStack, Depends(_held)],
    ) -> Response:
        call = service.call(operation, caller, *address, dict(request.scope["headers"]))
        return await Exchange(service, call, request.scope, _receiver(request), held).response()

    return endpoint


def _metrics_endpoint(service: Service) -> Callable[..., Awaitable[Response]]:
    async def read_metrics(request: Request, _: Annotated[Caller, Depends(_access(service, "read"))]) -> Response:
        preconditions.check("GET", dict(request.scope["headers"]))
        read_request(METRICS, request.scope["query_string"], b"")
        pool = service.pools["status"]
        with pool.holding():
            text = await pool.run(lambda: metrics.exposition(service.metrics, service.pools, service.database))
        return Response(text, media_type="text/plain; version=0.0.4")

    return read_metrics


def _access(service: Service, needed: Access) -> Callable[[Request], Awaitable[Caller]]:
    async def access(request: Request) -> Caller:
        """Refuse a caller who may not do this."""
        caller = service.guard.admit(dict(request.scope["headers"]), needed)
        if not service.is_open:  # An app's lifespan does not run when it is mounted in another.
            await asyncio.to_thread(service.open)
        return caller

    return access


async def _held() -> AsyncIterator[AsyncExitStack]:
    """What a request takes up, until its reply has been sent."""
    async with AsyncExitStack() as held:
        yield held


async def _nothing() -> Address:
    return "", ""


async def _index(request: Request, name: Annotated[str, _NAME]) -> Address:
    """Starlette routes by the decoded path, where the name `a%2Fvectors%2Fb` would address a point of the index a."""
    raw_path = request.scope.get("raw_path") or b""
    if b"%" in raw_path and name not in map(unquote, raw_path.split(b"/")):
        raise NotFoundError("an index name holds no slash", "index_not_found")
    return name, ""


async def _point(request: Request, name: Annotated[str, _NAME], id: Annotated[str, _ID]) -> Address:
    try:
        unquote_to_bytes(request.scope.get("raw_path") or b"").decode()
    except UnicodeDecodeError:
        raise InvalidInputError("the id in the path is not percent-encoded UTF-8", "invalid_id") from None
    return (await _index(request, name))[0], id


def _receiver(request: Request) -> Callable[[], Awaitable[Any]]:
    """The request's messages, with its body in them even if a dependency of the host app has read that."""
    stream = request.stream() if hasattr(request, "_body") else None

    async def receive() -> Any:
        nonlocal stream
        body, stream = await anext(stream) if stream else None, None
        return await request.receive() if body is None else {"type": "http.request", "body": body}

    return receive


def _route_class(service: Service) -> type[APIRoute]:
    class OperationRoute(APIRoute):
        """Answers knnd's errors with problem documents, and counts each request."""

        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handler = super().get_route_handler()

            async def handle(request: Request) -> Response:
                began = perf_counter()
                try:
                    response = await handler(request)
                except asyncio.CancelledError:  # By uvicorn, when draining takes too long.
                    response = ReplyResponse(replies.failure(UnavailableError("the server is stopping", "stopping")))
                except KnndError as error:
                    response = ReplyResponse(replies.failure(error))
                service.record(self.name, request.path_params.get("name", ""), response.status_code, began)
                return response

            return handle

    return OperationRoute
