"""Responses: JSON documents, which are sent in pieces when large, and problem documents."""

import logging
from collections.abc import Iterator, Mapping
from itertools import chain
from types import GeneratorType
from typing import Any, NamedTuple, cast

import orjson

from knnd.errors import KnndError
from knnd.model import media, packed
from knnd.model.arrays import Array

log = logging.getLogger(__name__)

Headers = tuple[tuple[bytes, bytes], ...]
Pieces = Iterator[bytes]

JSON: Headers = ((b"content-type", b"application/json"),)
PROBLEM_TYPE = "application/problem+json"
_ADVICE: dict[int, Headers] = {401: ((b"www-authenticate", b"Bearer"),), 503: ((b"retry-after", b"1"),)}
_SEND_BYTES = 1 << 20


class Reply(NamedTuple):
    """`rest` is what follows `body`. It is drawn on a worker thread, as fast as the client reads."""

    status: int
    headers: Headers
    body: bytes = b""
    rest: Pieces | None = None

    @property
    def sending_bytes(self) -> int:
        """The memory that sending takes. A stream has one stretch in the transport and the next one at hand."""
        return len(self.body) if self.rest is None else 4 * len(self.body)

    def advanced(self) -> "Reply":
        """The reply with the next stretch of `rest` as its body."""
        pieces, size = [], 0
        for piece in self.rest or ():
            pieces.append(piece)
            size += len(piece)
            if size >= _SEND_BYTES:
                return self._replace(body=b"".join(pieces))
        return self._replace(body=b"".join(pieces), rest=None)


def dumps(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def document(status: int, fields: Mapping[str, Any]) -> Reply:
    """A field's value is anything that orjson writes, or a generator of pieces of JSON (see `api.writing`)."""
    if GeneratorType not in map(type, fields.values()):
        return Reply(status, JSON, dumps(fields))
    return Reply(status, JSON, rest=chain(_members(fields), (b"}",))).advanced()


def frame(arrays: Mapping[str, Array], others: Mapping[str, Any]) -> Reply:
    """A document whose arrays travel as raw bytes. `others` is not empty, and as for `document`."""
    blocks = (
        part[start : start + _SEND_BYTES]
        for part in packed.frame_start(arrays)
        for start in range(0, len(part), _SEND_BYTES)
    )
    pieces = cast("Pieces", chain(blocks, _members(others), (b"}",)))  # Views join as bytes do.
    return Reply(200, ((b"content-type", media.FRAME.encode()),), rest=pieces).advanced()


def _members(fields: Mapping[str, Any]) -> Pieces:
    for position, (name, value) in enumerate(fields.items()):
        yield (b"," if position else b"{") + dumps(name) + b":"
        yield from value if isinstance(value, GeneratorType) else (dumps(value),)


def problem(status: int, title: str, code: str, detail: str, headers: Headers = ()) -> Reply:
    text = detail.encode(errors="replace").decode()
    body = dumps({"status": status, "title": title, "code": code, "detail": text})
    return Reply(status, ((b"content-type", PROBLEM_TYPE.encode()), *_ADVICE.get(status, ()), *headers), body)


def failure(error: Exception) -> Reply:
    if isinstance(error, KnndError):
        return problem(error.status, error.title, error.code, error.detail)
    if isinstance(error, MemoryError):
        return problem(507, "Out of disk or memory", "out_of_memory", "there is not enough memory for this request")
    log.error("a request failed", exc_info=error)
    return failure(KnndError("the server failed on this request; its log has the cause"))
