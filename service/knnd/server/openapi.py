"""What the OpenAPI document says about each operation. FastAPI derives it from the models that validate requests."""

from typing import Any

from fastapi import FastAPI, Response
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from knnd.model import limits, media, operations
from knnd.model.fields import Problem
from knnd.model.operations import Operation
from knnd.model.settings import NAME_PATTERN

DESCRIPTION = """Nearest-neighbour search, classification and regression over named indexes.

An unknown field or query parameter is a 422, and a null field counts as absent. A write is all or nothing, and is
on disk when it returns. Errors are RFC 9457 problem documents."""

_REFERENCE = "#/components/schemas/{model}"
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_NO_JSON = {"schema": {"enum": [], "description": "Only if asked for. No JSON value; see the manual."}}
_KEY = {"type": "http", "scheme": "bearer", "description": "Needed if the server has KNND_API_KEY set."}
_IN_PATH = {
    "name": ("The name of the index.", {"type": "string", "pattern": NAME_PATTERN, "examples": ["demo"]}),
    "alias": ("Another name for an index.", {"type": "string", "pattern": NAME_PATTERN, "examples": ["live"]}),
    "id": ("A point's is an integer, or a percent-encoded string.", {"type": "string", "examples": ["a"]}),
}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "For a day, a repeat with this key gets the first answer and changes nothing.",
    "schema": {"type": "string", "minLength": 1, "maxLength": limits.IDEMPOTENCY_KEY_LENGTH},
}
_PROBLEMS = {
    401: "The key is missing or wrong",
    403: "The key may not do this, or the call comes from a foreign web page",
    404: "No such index or id",
    409: "The name is taken, or a condition is not met",
    412: "A conditional header is not met",
    413: "The body is too large",
    422: "Bad input",
    503: "Overloaded or unavailable; see Retry-After",
    507: "Out of disk or memory",
}


def route_options(operation: Operation, topic: str, answers_with: str | None = None) -> dict[str, Any]:
    """The arguments of `add_api_route` that describe `operation`. `answers_with` is a media type other than JSON."""
    responses = {status: _problem(status) for status in _statuses(operation)}
    if answers_with := media.FILE if operation.file == "download" else answers_with:
        responses[operation.status] = {"content": {answers_with: dict(_BINARY)}}
    elif operation.result and operation.result.has_frame:
        responses[operation.status] = {"content": {media.FRAME: dict(_NO_JSON)}}
    return {
        "methods": [operation.method],
        "name": operation.name,
        "operation_id": operation.name,
        "description": operation.summary,
        "tags": [topic],
        "status_code": operation.status,
        "response_model": operation.result,
        "responses": responses,
        "openapi_extra": _input(operation) | ({} if operation.access == "public" else {"security": [{"key": []}, {}]}),
        **({} if operation.result else {"response_class": Response}),
    }


def add_components(app: FastAPI) -> None:
    """Have the app's document define the bodies and the key, which its routes refer to."""
    derived = app.openapi

    def document() -> dict[str, Any]:
        components = (schema := derived())["components"]
        if "key" not in components.setdefault("securitySchemes", {}):
            models: list[type[BaseModel]] = [
                Problem,
                *(operation.request for operation in operations.ALL if operation.has_body),
            ]
            _, found = models_json_schema([(model, "validation") for model in models], ref_template=_REFERENCE)
            for field in (field for model in found["$defs"].values() for field in model["properties"].values()):
                field.pop("default", None)  # Generators take a field with a default for one that is always there.
            components["schemas"] = found["$defs"] | components["schemas"]
            components["securitySchemes"]["key"] = _KEY
        return schema

    app.openapi = document  # type: ignore[method-assign]


def _input(operation: Operation) -> dict[str, Any]:
    model, headers = operation.request, [dict(_IDEMPOTENCY_KEY)] if operation.takes_key else []
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": schema, "description": description}
        for name, (description, schema) in _IN_PATH.items()
        if f"{{{name}}}" in operation.path
    ]
    if operation.has_body:
        required = any(field.is_required() for field in model.model_fields.values())  # No body counts as {}.
        schema = {"$ref": _REFERENCE.format(model=model.__name__)}
        body = {"required": required, "content": {"application/json": {"schema": schema}}}
        return {"parameters": in_path + headers, "requestBody": body}
    fields = model.model_json_schema()["properties"].items() if model.model_fields else ()
    in_query = [
        {"name": name, "in": "query", "schema": schema, "description": schema.get("description", "")}
        for name, schema in fields
    ]
    described: dict[str, Any] = {"parameters": in_path + in_query + headers}
    if operation.file == "upload":
        described["requestBody"] = {"required": True, "content": {media.FILE: _BINARY}}
    return described


def _statuses(operation: Operation) -> list[int]:
    applies = {
        401: operation.access != "public",
        404: "{" in operation.path,
        409: operation.workload == "write",
        413: operation.method != "GET",
        507: operation.access != "public",
    }
    return [status for status in _PROBLEMS if applies.get(status, True)]


def _problem(status: int) -> dict[str, Any]:
    content = {media.PROBLEM: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}}
    return {"description": _PROBLEMS[status], "content": content}
