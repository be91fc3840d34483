"""The OpenAPI document, which FastAPI derives from the same models that validate requests."""

import inspect
from collections.abc import Iterable
from importlib import metadata
from typing import Annotated, Any

from fastapi import Body, Path, Query, Response, Security
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from knnd.model.fields import Problem
from knnd.model.settings import NAME_PATTERN
from knnd.server.replies import PROBLEM_TYPE
from knnd.server.routing import Route

_DESCRIPTION = """Nearest-neighbour search, classification and regression over named indexes.

An unknown field or query parameter is a 422, and a null field counts as absent. A write is all or nothing, and is
on disk when it returns. Errors are RFC 9457 problem documents."""
_KEY = HTTPBearer(scheme_name="key", description="Needed if the server has KNND_API_KEY set.")
_PATH_PARAMETERS = {
    "name": Annotated[str, Path(pattern=NAME_PATTERN, examples=["demo"], description="The name of the index.")],
    "id": Annotated[str, Path(examples=["a"], description="An integer, or a percent-encoded string.")],
}
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_PROBLEMS = {
    401: "The key is missing or wrong",
    403: "The key may only read, or the call comes from a foreign web page",
    404: "No such index or id",
    409: "The name is taken",
    412: "A conditional header is not met",
    413: "The body is too large",
    422: "Bad input",
    503: "Overloaded or unavailable; see Retry-After",
    507: "Out of disk or memory",
}


def document(routes: Iterable[Route]) -> dict[str, Any]:
    described = [_described(route) for route in routes]
    schema = get_openapi(title="knnd", version=_version(), description=_DESCRIPTION, routes=described)
    schema["components"]["schemas"]["Problem"] = Problem.model_json_schema()
    return schema


def _version() -> str:
    try:
        return metadata.version("knnd")
    except metadata.PackageNotFoundError:  # Run from a checkout.
        return "0"


def _described(route: Route) -> APIRoute:
    is_json = isinstance(route.result, type)
    responses: dict[int | str, dict[str, Any]] = {status: _problem(status) for status in _statuses(route)}
    if media := (route.result,) if isinstance(route.result, str) else getattr(route.result, "other_media", ()):
        responses[route.status] = {"content": {kind: dict(_BINARY) for kind in media}}
    return APIRoute(
        route.path,
        _stand_in(route),
        methods=[route.method],
        name=route.name,
        operation_id=route.name,
        description=inspect.getdoc(route.handler),
        tags=[route.tag],
        status_code=route.status,
        response_model=route.result if is_json else None,
        responses=responses,
        dependencies=[] if route.public else [Security(_KEY)],
        openapi_extra=_corrections(route),
        **({} if is_json else {"response_class": Response}),  # type: ignore[arg-type]
    )


def _corrections(route: Route) -> dict[str, Any]:
    """Merged into the operation: a server may have no key, and no body counts as {}."""
    extra: dict[str, Any] = {} if route.public else {"security": [{}]}
    if route.upload:
        extra["requestBody"] = {"required": True, "content": {"application/octet-stream": _BINARY}}
    elif route.body:
        extra["requestBody"] = {"required": any(field.is_required() for field in route.body.model_fields.values())}
    return extra


def _stand_in(route: Route) -> Any:
    """An endpoint with the signature that the handler would have if FastAPI called it."""
    parameters: dict[str, Any] = {name: kind for name, kind in _PATH_PARAMETERS.items() if f"{{{name}}}" in route.path}
    if route.params:
        parameters["params"] = Annotated[route.params, Query()]
    if route.body:
        parameters["body"] = Annotated[route.body, Body()]

    def endpoint() -> None: ...

    keyword = inspect.Parameter.KEYWORD_ONLY
    signature = inspect.Signature(
        [inspect.Parameter(name, keyword, annotation=kind) for name, kind in parameters.items()]
    )
    endpoint.__signature__ = signature  # type: ignore[attr-defined]
    return endpoint


def _statuses(route: Route) -> list[int]:
    applies = {
        401: not route.public,
        404: "{name}" in route.path,
        409: route.status == 201 or route.upload,
        413: route.method != "GET",
        507: not route.public,
    }
    return [status for status in _PROBLEMS if applies.get(status, True)]


def _problem(status: int) -> dict[str, Any]:
    content = {PROBLEM_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {"description": _PROBLEMS[status], "content": content}
