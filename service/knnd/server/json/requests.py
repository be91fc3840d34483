"""A body or a query string as the request of an operation."""

from functools import cache
from typing import Any
from urllib.parse import parse_qsl

from knnd.errors import InvalidInputError
from knnd.model.fields import Nothing, Request
from knnd.model.operations import Operation
from knnd.model.validation import validated
from knnd.server.json import json_parse


def read_request(operation: Operation, query: bytes, body: bytes | bytearray) -> Request:
    """Whichever of the two the operation does not use must be empty, so that nothing is silently ignored."""
    if operation.has_body:
        if query:
            _from_query(Nothing, query)
        return _from_body(operation.request, body)
    request = _from_query(operation.request, query)
    if body:
        _from_body(Nothing, body)
    return request


def _from_body(model: type[Request], body: bytes | bytearray) -> Request:
    fields = json_parse.parse(body)
    if not isinstance(fields, dict):
        raise InvalidInputError("the body must be a JSON object", "invalid_json")
    return validated(model, fields)


def _from_query(model: type[Request], query: bytes) -> Request:
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise InvalidInputError("the query string is not UTF-8") from None
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in _repeatable(model):
            fields.setdefault(name, []).append(value)
        elif fields.setdefault(name, value) != value:
            raise InvalidInputError(f"the query parameter {name} is given twice")
    return validated(model, fields, "query parameter", strict=False)


@cache
def _repeatable(model: type[Request]) -> frozenset[str]:
    properties = model.model_json_schema()["properties"].items()
    kinds = {name: {form.get("type") for form in schema.get("anyOf", [schema])} for name, schema in properties}
    return frozenset(name for name, types in kinds.items() if types - {"null"} == {"array"})
