"""The application: the API's routes in front of a FastAPI application that serves the pages."""

from functools import cache
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from knnd.engine.operations import indexes, points, predictions, searches
from knnd.server import console, openapi, replies
from knnd.server.dispatch import Dispatcher
from knnd.server.replies import Reply
from knnd.server.routes import importing, operations, snapshots
from knnd.server.routing import Router, RouteTable
from knnd.server.service import Call, Service

ROUTERS = (
    indexes.router,
    points.router,
    searches.router,
    predictions.router,
    importing.router,
    snapshots.router,
    operations.router,
)
ROUTES = [route for router in ROUTERS for route in router.routes]

_unlisted = Router("Schema")


@_unlisted.add("GET", "/openapi.json", "application/json", "status", public=True)
def openapi_schema(call: Call) -> Reply:
    """FastAPI's own route would build the document on the event loop."""
    return Reply(200, replies.JSON, _schema())


@cache
def _schema() -> bytes:
    return replies.dumps(openapi.document(ROUTES))


def create_app(service: Service) -> Dispatcher:
    return Dispatcher(service, RouteTable([*ROUTES, *_unlisted.routes]), _pages())


def _pages() -> FastAPI:
    """Whatever is added here needs no key."""
    pages: FastAPI = FastAPIOffline(
        title="knnd",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers={HTTPException: _page_problem},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    console.add_to(pages)
    return pages


async def _page_problem(request: Request, error: HTTPException) -> Response:
    status = HTTPStatus(error.status_code)
    code = "unknown_path" if status == HTTPStatus.NOT_FOUND else status.name.lower()
    body = replies.problem(status, status.phrase.capitalize(), code, f"{status.description}; see /docs").body
    return Response(body, status, error.headers, replies.PROBLEM_TYPE)
