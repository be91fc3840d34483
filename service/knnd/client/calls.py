"""One call of an operation, described apart from the door that carries it, and its values as JSON."""

import json
import math
import re
import sys
from collections.abc import Callable, Mapping
from numbers import Real
from os import PathLike
from typing import IO, Any, NamedTuple, TypeAlias

import orjson

from knnd.client.foreign_values import plain
from knnd.client.operations import Operation
from knnd.errors import InvalidInputError, Place

File: TypeAlias = str | PathLike[str] | IO[bytes]
Progress: TypeAlias = Callable[[int, int | None], object]  # Called with the work done and, if known, all of it.

_SEGMENT = re.compile(r"[^/\ud800-\udfff]+")
_PACKED = {("vectors", 2, "float32"), ("vectors", 2, "float64"), ("ids", 1, "int64"), ("radius", 1, "float64")}


class Call(NamedTuple):
    """An operation with its input. Fields that are None are left out."""

    operation: Operation
    name: str = ""
    fields: Mapping[str, Any] = {}
    id: str = ""  # Of a point, as text.
    file: File | None = None  # To upload, or to download into.
    progress: Progress | None = None
    repeatable: bool = False  # Safe to send twice, although its operation may not be.
    idempotency_key: str | None = None  # The caller's own. Over HTTP, a write without one is given one.
    body: bytes | None = None  # The fields as JSON, if that has been made already.

    def checked(self) -> "Call":
        """The call, unless no path could hold its index's name. Every door refuses that alike."""
        name = self.name
        if "{name}" in self.operation.path and not (isinstance(name, str) and _SEGMENT.fullmatch(name)):
            raise InvalidInputError(f"{name!r} is not an index name")
        return self


def id_text(point: Any) -> str:
    """An id as a path has it."""
    if not isinstance(point, int):
        point = orjson.loads(as_json("id", point))  # As a write would send it.
    if point == "":
        raise InvalidInputError((Place("id"), " cannot be empty"))
    return str(point)


def with_finite_radius(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """JSON lacks infinity, so an infinite radius travels as the largest float, which no distance reaches."""
    if isinstance(radius := fields.get("radius"), Real) and abs(radius) == math.inf:
        return {**fields, "radius": math.copysign(sys.float_info.max, radius)}
    return fields


def json_body(fields: Mapping[str, Any]) -> bytes:
    """The fields that are not None, with matrices and integer ids as packed arrays."""
    return orjson.dumps({name: _member(name, value) for name, value in fields.items() if value is not None})


def _member(name: str, value: Any) -> Any:
    if type(value).__name__ == "ndarray" and (name, value.ndim, value.dtype.name) in _PACKED:
        from knnd.model import packed

        return packed.pack(value)
    return orjson.Fragment(as_json(name, value))


def as_json(name: str, value: Any) -> bytes:
    """The value of the field `name`. Sets and the values of NumPy, pandas and Arrow may stand anywhere in it."""
    try:
        text = orjson.dumps(value, default=plain)
        if b"null" in text and name in ("record", "records"):
            _refuse_infinity(name, value)
        elif b"null" in text:
            # orjson writes NaN and infinity as null, which would change the meaning of a request.
            json.dumps(value, default=_plain_or_text, allow_nan=False)
    except TypeError as error:
        if isinstance(error.__cause__, InvalidInputError):
            raise InvalidInputError((Place(name), f": {error.__cause__.detail}")) from None
        raise InvalidInputError((Place(name), f" cannot be sent as JSON: {error}")) from None
    except InvalidInputError:
        raise
    except ValueError:
        problem = " holds NaN or infinity, which JSON lacks; a missing value is None"
        raise InvalidInputError((Place(name), problem)) from None
    if text == b"null":  # It would be taken for an option that was not given.
        raise InvalidInputError((Place(name), f" is a missing value ({value!r})"))
    return text


def _refuse_infinity(name: str, records: Any) -> None:
    """In a record NaN is a gap, as it is in pandas. Infinity is none."""

    def check(constant: str) -> None:
        if constant != "NaN":
            raise InvalidInputError((Place(name), " holds infinity, which JSON lacks"))

    if "Infinity" in (text := json.dumps(records, default=_plain_or_text)):
        json.loads(text, parse_constant=check)


def _plain_or_text(value: Any) -> Any:
    try:
        return plain(value)
    except AttributeError:  # A date or the like, which orjson wrote as text.
        return ""
