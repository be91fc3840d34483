"""Bodies and query strings to models, with errors that name the place and never echo the input."""

import difflib
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError

from knnd.errors import InvalidInputError
from knnd.server.json import json_parse
from knnd.store.protocol import State

Model = TypeVar("Model", bound=BaseModel)


def read_body(model: type[Model], body: bytes | bytearray, state: State | None) -> Model:
    """`state` is that of the index that the request names: validators of vectors and ids need it."""
    fields = json_parse.parse(body)
    if not isinstance(fields, dict):
        raise InvalidInputError("the body must be a JSON object", "invalid_json")
    for name, value in fields.items():
        if type(value) is float and value.is_integer() and abs(value) < 2**53:  # To JSON, `"k": 3.0` is an integer.
            fields[name] = int(value)
    try:
        result: Model = model.__pydantic_validator__.validate_python(fields, context=state)
    except ValidationError as error:
        raise refusal(error, "field", model.model_fields) from None
    return result


def read_params(model: type[Model], query: bytes) -> Model:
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
    try:
        return model.model_validate(fields, strict=False)
    except ValidationError as error:
        raise refusal(error, "query parameter", model.model_fields) from None


def refusal(error: ValidationError, noun: str = "field", known: Iterable[str] = (), at: str = "") -> InvalidInputError:
    """The first of pydantic's errors, below the place `at`. A misspelt name comes first: it explains a missing one."""
    errors = error.errors(include_url=False, include_input=False)
    if unknown := next((str(each["loc"][-1])[:80] for each in errors if each["type"] == "extra_forbidden"), None):
        hint = "".join(f"; did you mean {name}?" for name in difflib.get_close_matches(unknown, list(known), 1))
        return InvalidInputError(f"unknown {noun} {unknown!r}{hint}", "unknown_field")
    # A union fails once for each member, named in the path. The member that got furthest is the one that was meant.
    first = max((each for each in errors if each["loc"][:1] == errors[0]["loc"][:1]), key=lambda each: len(each["loc"]))
    path = first["loc"]
    place = at + "".join(f"[{step}]" if isinstance(step, int) else step * (i == 0) for i, step in enumerate(path))
    message = first["msg"].removeprefix("Value error, ")
    return InvalidInputError(f"{place}: {message}" if place else message)


@cache
def _repeatable(model: type[BaseModel]) -> frozenset[str]:
    properties = model.model_json_schema()["properties"].items()
    kinds = {name: {form.get("type") for form in schema.get("anyOf", [schema])} for name, schema in properties}
    return frozenset(name for name, types in kinds.items() if types - {"null"} == {"array"})
