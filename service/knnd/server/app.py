"""The FastAPI application: the API's routes, the console and /docs."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from importlib import metadata
from time import perf_counter
from typing import Any

from fastapi import FastAPI, Request, Response, params
from fastapi.exception_handlers import http_exception_handler
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from knnd.errors import ForbiddenError
from knnd.model import media
from knnd.server import console, openapi, replies
from knnd.server.config import AppConfig
from knnd.server.exchange import ReplyResponse
from knnd.server.routes import add_routes
from knnd.server.service import Service

_EXPOSED_HEADERS = ("content-disposition", "retry-after", media.PLACES_HEADER, media.OPTIONS_HEADER)
_ROUTER_ERRORS = {(each.value, each.phrase): each for each in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)}


def create_app(*, dependencies: Sequence[params.Depends] = (), **options: Any) -> FastAPI:
    """The service as a FastAPI application, to be run by any ASGI server or mounted in another app.

    `options` are those of `knnd serve`, such as `data_dir` and `api_key`, and default to their KNND_* variables. It
    needs a key or `no_auth=True`. `dependencies` run before every call of the API.
    """
    config = AppConfig.of(**options)
    logging.getLogger("knnd").setLevel(config.log_level.upper())
    return app_for(Service(config), dependencies)


def app_for(service: Service, dependencies: Sequence[params.Depends] = ()) -> FastAPI:
    """The application around `service`, which its lifespan opens and closes."""

    @asynccontextmanager
    async def lifespan(running: FastAPI) -> AsyncIterator[None]:
        if running is not app:  # It has included the routes, and so needs what their schemas refer to.
            openapi.add_components(running)
        await asyncio.to_thread(service.open)
        try:
            yield
        finally:
            await asyncio.to_thread(service.close)

    app: FastAPI = FastAPIOffline(
        title="knnd",
        version=_version(),
        description=openapi.DESCRIPTION,
        lifespan=lifespan,
        dependencies=dependencies,
        redirect_slashes=False,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers={HTTPException: partial(_problem, service)},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    add_routes(app.router, service)
    openapi.add_components(app)
    _build_schema_off_the_loop(app)
    console.add_to(app)
    app.add_middleware(_Entrance, service=service)
    if origins := service.config.allow_origin:
        app.add_middleware(
            CORSMiddleware, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=_EXPOSED_HEADERS
        )
    return app


class _Entrance:
    """Applies `root_path`, whether or not the proxy strips it, and keeps foreign web pages from every path."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service, self._prefix = app, service, service.config.root_path.rstrip("/")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            if self._prefix:
                if (path := scope["path"]) == self._prefix:  # The console's links are relative to the closing slash.
                    return await RedirectResponse(f"{path}/")(scope, receive, send)
                has_prefix = f"{path}/".startswith(f"{self._prefix}/")
                scope["root_path"], scope["path"] = self._prefix, path if has_prefix else self._prefix + path
            try:
                self._service.guard.admit(dict(scope["headers"]), "public")
            except ForbiddenError as error:
                self._service.record("other", "", error.status, perf_counter())
                return await ReplyResponse(replies.failure(error))(scope, receive, send)
        return await self._app(scope, receive, send)


def _build_schema_off_the_loop(app: FastAPI) -> None:
    """FastAPI's own route would hold up every request while it first builds the document."""
    own = next(route for route in app.routes if isinstance(route, Route) and route.path == app.openapi_url)

    async def schema(request: Request) -> Response:
        await asyncio.to_thread(app.openapi)
        response: Response = await own.endpoint(request)
        return response

    app.routes[app.routes.index(own)] = Route(own.path, schema, include_in_schema=False)


async def _problem(service: Service, request: Request, error: HTTPException) -> Response:
    """An error of the router as a problem document. One from a user's dependency or route is FastAPI's to word."""
    service.record("other", "", error.status_code, perf_counter())
    status = _ROUTER_ERRORS.get((error.status_code, str(error.detail)))
    if status is None:
        return await http_exception_handler(request, error)
    if status == HTTPStatus.NOT_FOUND:
        code, detail, headers = "unknown_path", "there is no such path; /docs lists them", {}
    else:  # Starlette names only the methods of the path's first route.
        fitting = [route for route in request.app.routes if route.matches(request.scope)[0] != Match.NONE]
        methods = {method for route in fitting for method in getattr(route, "methods", None) or ["GET"]}
        headers = {"allow": ", ".join(sorted(methods | ({"HEAD"} if "GET" in methods else set())))}
        code, detail = "method_not_allowed", f"this path takes {headers['allow']}"
    response = ReplyResponse(replies.problem(status, status.phrase.capitalize(), code, detail))
    response.headers.update(headers)
    return response


def _version() -> str:
    try:
        return metadata.version("knnd")
    except metadata.PackageNotFoundError:  # Run from a checkout.
        return "0"
