"""One HTTP call, described apart from how it is sent."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx
import orjson

from knnd.client.foreign_values import plain
from knnd.errors import InvalidInputError
from knnd.model import media


class Call(NamedTuple):
    method: str
    path: str
    body: bytes | httpx.SyncByteStream = b""
    parameters: Mapping[str, Any] = {}
    headers: Mapping[str, str] = {"content-type": "application/json", "accept": f"{media.FRAME}, application/json"}
    repeatable: bool = False  # Sending it twice changes neither the index nor the answer.
    slow: bool = False  # Its time grows with the index or the file, so no time limit applies.
    receiver: Callable[[httpx.Response], Callable[[bytes], object]] | None = None  # Takes the body of a success.


def index_path(name: str, rest: str = "") -> str:
    # The server decodes %2F before routing, so a name with a slash would address something else.
    if not name or "/" in name:
        raise InvalidInputError(f"{name!r} is not an index name")
    return f"/indexes/{_segment(name)}{rest}"


def point_path(name: str, point: int | str) -> str:
    if not isinstance(point, int | str):
        point = orjson.loads(orjson.dumps(_value("id", point)))  # As a write would send it.
    if point == "":
        raise InvalidInputError("an id cannot be empty")
    return index_path(name, f"/vectors/{_segment(str(point))}")


def _segment(text: str) -> str:
    # httpx would resolve the segments "." and "..".
    return "%2E" * len(text) if text in (".", "..") else quote(text, safe="")


def json_body(fields: Mapping[str, Any]) -> bytes:
    """The fields that are not None. Sets and the values of NumPy, pandas and Arrow may stand anywhere."""
    return orjson.dumps({name: _value(name, value) for name, value in fields.items() if value is not None})


def _value(name: str, value: Any) -> orjson.Fragment:
    if isinstance(value, orjson.Fragment):
        return value
    try:
        text = orjson.dumps(value, default=plain)
        if b"null" in text:
            # orjson writes NaN and infinity as null, which would change the meaning of a request.
            json.dumps(value, default=_plain_or_text, allow_nan=False)
    except TypeError as error:
        if isinstance(error.__cause__, InvalidInputError):
            raise InvalidInputError(f"{name}: {error.__cause__.detail}") from None
        raise InvalidInputError(f"{name} cannot be sent as JSON: {error}") from None
    except ValueError:
        raise InvalidInputError(f"{name} holds NaN or infinity, which JSON lacks; a missing value is None") from None
    if text == b"null":  # The server would take it for an option that was not given.
        raise InvalidInputError(f"{name} is a missing value ({value!r})")
    return orjson.Fragment(text)


def _plain_or_text(value: Any) -> Any:
    try:
        return plain(value)
    except AttributeError:  # A date or the like, which orjson wrote as text.
        return ""
