"""Uvicorn's HTTP/1.1 connection, with what it lacks: limits on stalling and on headers, and a short cut.

It also answers what uvicorn does not: a request that offers an upgrade, a client that has closed its sending side, and
HTTP/1.0 when the length of the answer is unknown.

A small search costs less than the task, the events and the two writes that ASGI spends on a request. So a small
request for a search goes to the batcher instead. Such requests only read, so uvicorn can take one over at any
time: when its answer turns out long, when the client sends another before the answer, or at shutdown. A small write
goes to its pool directly, and if that has begun, uvicorn takes over only the sending of its reply.
"""

from functools import lru_cache, partial
from time import monotonic, perf_counter
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from knnd.errors import KnndError
from knnd.resources.reservation import SMALL_BYTES, Reservation
from knnd.server import replies
from knnd.server.fast_path import writes
from knnd.server.fast_path.batcher import Batcher, address_of
from knnd.server.fast_path.sockets import Outlet, unacknowledged_bytes
from knnd.server.fast_path.tickets import Ticket
from knnd.server.json.json_parse import SLICE_BYTES
from knnd.server.replies import Reply
from knnd.server.service import Service

_HEAD_BYTES = 64 << 10
_PROGRESS_BYTES = 1 << 10  # A client that sends less within the timeout has stalled.
_NEED_UVICORN = frozenset({b"transfer-encoding", b"expect"})
_NEED_CORS = frozenset({b"origin"})


class Connection(HttpToolsProtocol):
    """One client's connection. Use the subclass that `serving` makes."""

    _service: Service
    _batcher: Batcher
    _prefix: bytes
    _need_a_route: frozenset[bytes] | None  # Headers that the short cut leaves alone, or None if it is off.

    _ticket: Ticket | None = None
    _begun_write: Ticket | None = None  # While it is being handed over.
    _answering: tuple[RequestResponseCycle, Outlet] | None = None  # `cycle` is the last one read, which may wait.
    _unsent: Reservation | None = None  # For a large answer of the short cut.
    _plain_head = b""  # Of a request that offered an upgrade, without the offer.
    _at_eof = False
    _in_head = True
    _head_bytes = 0
    _received = 0
    _requests = 0
    _progress: tuple[int, int, int] | None = None
    _progress_time = 0.0

    @classmethod
    def serving(cls, service: Service, short_cut: bool) -> type["Connection"]:
        """The class for uvicorn to make this service's connections from."""

        class Serving(Connection):
            _service, _batcher, _prefix = service, Batcher(service), service.config.root_path.rstrip("/").encode()
            _need_a_route = (
                _NEED_UVICORN | (_NEED_CORS if service.config.allow_origin else set()) if short_cut else None
            )

        return Serving

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        was_in_head, requests = self._in_head, self._requests
        self._unset_keepalive_if_required()
        self._parse(data)
        if was_in_head and self._in_head and self._requests == requests:
            self._head_bytes += len(data)
            if self._head_bytes > _HEAD_BYTES:
                detail = f"the URL and headers take more than {_HEAD_BYTES >> 10} KiB"
                self._end(replies.problem(431, "Headers too large", "headers_too_large", detail))

    def eof_received(self) -> bool:  # type: ignore[override]
        """The client has left, or has only finished sending. True keeps the connection open for what it is owed."""
        if self._is_idle() or not (self._in_head or self.pipeline):
            return False
        if not self._at_eof:
            self._at_eof = True
            self._hand_over()
            self._probe()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        if self._ticket:
            self._ticket.is_wanted = False
        if self._answering:
            cycle, self._answering = self._answering[0], None
            cycle.disconnected = not cycle.response_complete
            cycle.message_event.set()
        self._release_unsent()
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        self._answering = None
        if self._at_eof and not self.pipeline:
            self.transport.close()
        super().on_response_complete()

    def on_message_begin(self) -> None:
        if self._ticket:
            self._hand_over()
        self.url, self.headers = b"", []

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip()))

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade() and self.parser.get_method() != b"CONNECT":
            start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
            lines = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
            self._plain_head = b"\r\n".join([start, *lines, b"\r\n"])
            return
        self._in_head, self._head_bytes = False, 0
        self._ticket = self._short_cut()
        if not self._ticket:
            self._replay_head()

    def on_body(self, body: bytes) -> None:
        if self._ticket:
            self._ticket.body += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if self._plain_head:
            return
        self._in_head = True
        self._requests += 1
        if self._ticket and self._ticket.address.operation.workload == "write":
            writes.start(self._service, self._ticket)
        elif self._ticket:
            self._batcher.submit(self._ticket)
        else:
            super().on_message_complete()

    def shutdown(self) -> None:
        self._hand_over()
        super().shutdown()

    def resume_writing(self) -> None:
        self._progress = None
        self._release_unsent()
        super().resume_writing()

    def close_if_stalled(self, timeout: float) -> None:
        """To be called about once a second."""
        if self._at_eof:
            self._probe()
        if unsent := self.transport.get_write_buffer_size():
            unsent += unacknowledged_bytes(self.transport)
        progress = self._requests, self._received // _PROGRESS_BYTES, unsent
        receiving = not self._in_head and not self.flow.read_paused
        if progress != self._progress or not (unsent or receiving or self._is_idle()):
            self._progress, self._progress_time = progress, monotonic()
        elif monotonic() - self._progress_time > timeout:
            if receiving and (self._ticket or not self.cycle.response_started):
                detail = f"the request made no progress for {timeout:g} seconds"
                self._end(replies.problem(408, "Request timeout", "stalled", detail))
            self.transport.abort()

    def _parse(self, data: bytes) -> None:
        """The parser skips the body of a request that offers an upgrade, so a new one reads it without the offer."""
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as offer:
                if not self._plain_head:  # CONNECT, which no route takes.
                    return
                data, self._plain_head = self._plain_head + data[offer.args[0] :], b""
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn's own.
            except httptools.HttpParserError:
                self._end(replies.problem(400, "Bad request", "bad_request", "this is not a valid HTTP/1.1 request"))
                return

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        if self._begun_write:
            app, self._begun_write = partial(writes.send_outcome, self._service, self._begun_write), None
        self._answering = cycle, Outlet(self.transport)
        cycle.transport = self._answering[1]  # type: ignore[assignment]
        super()._start_asgi_task(
            cycle, partial(_unchunked, app, cycle) if cycle.scope["http_version"] == "1.0" else app
        )

    def _probe(self) -> None:
        if self._answering and not self.transport.is_closing():
            self._answering[1].probe()

    def _release_unsent(self) -> None:
        if self._unsent:
            self._unsent.release()

    def _is_idle(self) -> bool:
        return not self._ticket and (self.cycle is None or self.cycle.response_complete)

    def _short_cut(self) -> Ticket | None:
        address = address_of(self.parser.get_method(), self.url.removeprefix(self._prefix))
        if address is None or self._need_a_route is None:
            return None
        headers = dict(self.headers)
        if int(headers.get(b"content-length", 0)) > SLICE_BYTES or not self._need_a_route.isdisjoint(headers):
            return None
        lasting = self.parser.should_keep_alive() and self.parser.get_http_version() == "1.1"
        if not lasting or not self._is_idle() or self.flow.write_paused or self.server_state.lame_duck:
            return None
        return Ticket(address, headers, b"", perf_counter(), self._respond)

    def _respond(self, ticket: Ticket, reply: Reply | None) -> None:
        if ticket is not self._ticket:
            return
        if reply is None or self.transport.is_closing():
            self._hand_over()
        else:
            self._ticket, self._progress = None, None
            if len(reply.body) > SMALL_BYTES:
                try:
                    self._unsent = self._service.database.budget.reserve(len(reply.body))
                except KnndError as refusal:
                    reply = replies.failure(refusal)
            self._write(reply)
            if self._unsent and not self.flow.write_paused:
                self._unsent.release()
            self._service.record(ticket.address.operation.name, ticket.address.name, reply.status, ticket.began)

    def _hand_over(self) -> None:
        ticket, self._ticket = self._ticket, None
        if ticket:
            ticket.is_wanted = False
        if ticket and not self.transport.is_closing():
            self._begun_write = ticket if ticket.outcome else None
            self._replay_head()
            super().on_body(ticket.body)
            if self._in_head:
                super().on_message_complete()

    def _replay_head(self) -> None:
        url, headers = self.url, self.headers
        super().on_message_begin()
        super().on_url(url)
        for header in headers:
            super().on_header(*header)
        super().on_headers_complete()

    def _write(self, reply: Reply) -> None:
        status, headers, body, _ = reply
        head = _head(status, *self.server_state.default_headers, *headers)
        self.transport.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body))

    def _end(self, reply: Reply) -> None:
        if not self.transport.is_closing():
            self._write(reply._replace(headers=(*reply.headers, (b"connection", b"close"))))
            self.transport.close()


async def _unchunked(app: Any, cycle: RequestResponseCycle, scope: Any, receive: Any, send: Any) -> None:
    """HTTP/1.0 has no chunks: an answer of unknown length ends with its connection."""
    sized = True

    async def send_plainly(message: dict[str, Any]) -> None:
        nonlocal sized
        if message["type"] == "http.response.start":
            sized = any(name.lower() == b"content-length" for name, _ in message.get("headers", ()))
        if not sized:
            cycle.chunked_encoding, cycle.expected_content_length = False, len(message.get("body", b""))
        await send(message)

    await app(scope, receive, send_plainly)


@lru_cache(maxsize=8)
def _head(status: int, *headers: tuple[bytes, bytes]) -> bytes:
    return STATUS_LINE[status] + b"".join(b"%b: %b\r\n" % header for header in headers)
