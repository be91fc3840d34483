"""Responses as plain values, which routes and the short cut both send, and errors as problem documents."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import orjson

from knnd.errors import KnndError
from knnd.model import media

log = logging.getLogger(__name__)

Headers = tuple[tuple[bytes, bytes], ...]
Pieces = Iterator[bytes]

JSON: Headers = ((b"content-type", b"application/json"),)
SEND_BYTES = 1 << 20
_ADVICE: dict[int, Headers] = {401: ((b"www-authenticate", b"Bearer"),), 503: ((b"retry-after", b"1"),)}


class Reply(NamedTuple):
    """A response. `rest` is what follows `body`; it is drawn on a worker thread, as fast as the client reads."""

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
            if size >= SEND_BYTES:
                return Reply(self.status, self.headers, b"".join(pieces), self.rest)
        return Reply(self.status, self.headers, b"".join(pieces))


def problem(status: int, title: str, code: str, detail: str, headers: Headers = ()) -> Reply:
    """An RFC 9457 problem document."""
    text = detail.encode(errors="replace").decode()
    body = orjson.dumps({"status": status, "title": title, "code": code, "detail": text})
    return Reply(status, ((b"content-type", media.PROBLEM.encode()), *_ADVICE.get(status, ()), *headers), body)


def failure(error: Exception) -> Reply:
    """The reply for any error. One that knnd did not raise on purpose is logged, and tells the caller nothing."""
    if isinstance(error, KnndError):
        lists = {
            media.PLACES_HEADER: list(map(str, error.places)),
            media.OPTIONS_HEADER: [f"{start}-{end}" for start, end in error.option_spans],
        }
        headers = tuple((name.encode(), ", ".join(items).encode()) for name, items in lists.items() if items)
        return problem(error.status, error.title, error.code, error.detail, headers)
    if isinstance(error, MemoryError):
        return problem(507, "Out of disk or memory", "out_of_memory", "there is not enough memory for this request")
    log.error("a request failed", exc_info=error)
    return failure(KnndError("the server failed on this request; its log has the cause"))
