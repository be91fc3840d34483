"""Plain values to requests, with errors that name the place and never echo the input."""

import difflib
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from knnd.errors import InvalidInputError, Place

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], fields: dict[str, Any], noun: str = "field", strict: bool | None = None) -> Model:
    """`fields` as a `model`. `noun` is what the caller calls one of them. Text becomes numbers unless `strict`."""
    for name, value in fields.items():
        if type(value) is float and value.is_integer() and abs(value) < 2**53:  # To JSON, `"k": 3.0` is an integer.
            fields[name] = int(value)
    try:
        result: Model = model.__pydantic_validator__.validate_python(fields, strict=strict)
    except ValidationError as error:
        raise refusal(error, noun, (field.alias or name for name, field in model.model_fields.items())) from None
    return result


def refusal(error: ValidationError, noun: str = "field", known: Iterable[str] = (), at: str = "") -> InvalidInputError:
    """The first of pydantic's errors, below the field `at`. A misspelt name comes first: it explains a missing one."""
    errors = error.errors(include_url=False, include_input=False)
    if unknown := next((str(each["loc"][-1])[:80] for each in errors if each["type"] == "extra_forbidden"), None):
        hint = "".join(f"; did you mean {name}?" for name in difflib.get_close_matches(unknown, list(known), 1))
        return InvalidInputError(f"unknown {noun} {unknown!r}{hint}", "unknown_field")
    # A union fails once for each member, named in the path. The member that got furthest is the one that was meant.
    first = max((each for each in errors if each["loc"][:1] == errors[0]["loc"][:1]), key=lambda each: len(each["loc"]))
    message = first["msg"].removeprefix("Value error, ")
    if not (path := (at, *first["loc"]) if at else first["loc"]):
        return InvalidInputError(message)
    rows = [step for step in path[1:] if isinstance(step, int)]
    return InvalidInputError((Place(str(path[0]), *rows[:1]), *(f"[{row}]" for row in rows[1:]), f": {message}"))
