"""Uvicorn's HTTP/1.1 connection, with what it lacks: limits on stalling and on headers, and a short cut.

A small search costs less than the task, the events and the two writes that ASGI spends on a request. So a small
request for an inline route goes to the gatherer instead. Such requests only read, so uvicorn can take one over at any
time: when its answer turns out long, when the client sends another before the answer, or at shutdown.
"""

from functools import lru_cache
from time import monotonic, perf_counter

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from knnd.api import replies
from knnd.api.dispatch import Dispatcher
from knnd.api.gathering import Ticket
from knnd.api.handling import INLINE_BYTES
from knnd.api.replies import Reply
from knnd.api.routing import Match, RouteTable

_HEAD_BYTES = 64 << 10
_PROGRESS_BYTES = 1 << 10  # A client that sends less within the timeout has stalled.
_NEED_UVICORN = frozenset({b"transfer-encoding", b"expect", b"upgrade"})


class Connection(HttpToolsProtocol):
    app: Dispatcher

    _ticket: Ticket | None = None
    _in_head = True
    _head_bytes = 0
    _received = 0
    _requests = 0
    _progress: tuple[int, int, int] | None = None
    _progress_time = 0.0

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        was_in_head, requests = self._in_head, self._requests
        super().data_received(data)
        if was_in_head and self._in_head and self._requests == requests:
            self._head_bytes += len(data)
            if self._head_bytes > _HEAD_BYTES:
                detail = f"the URL and headers take more than {_HEAD_BYTES >> 10} KiB"
                self._end(replies.problem(431, "Headers too large", "headers_too_large", detail))

    def on_message_begin(self) -> None:
        if self._ticket:
            self._hand_over()
        self.url, self.headers = b"", []

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip()))

    def on_headers_complete(self) -> None:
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
        self._in_head = True
        self._requests += 1
        if self._ticket:
            self.app.gatherer.submit(self._ticket)
        else:
            super().on_message_complete()

    def shutdown(self) -> None:
        self._hand_over()
        super().shutdown()

    def resume_writing(self) -> None:
        self._progress = None
        super().resume_writing()

    def close_if_stalled(self, timeout: float) -> None:
        """To be called about once a second."""
        unsent = self.transport.get_write_buffer_size()
        progress = self._requests, self._received // _PROGRESS_BYTES, unsent
        receiving = not self._in_head and not self.flow.read_paused
        if progress != self._progress or not (unsent or receiving or self._is_idle()):
            self._progress, self._progress_time = progress, monotonic()
        elif monotonic() - self._progress_time > timeout:
            if receiving and (self._ticket or not self.cycle.response_started):
                detail = f"the request made no progress for {timeout:g} seconds"
                self._end(replies.problem(408, "Request timeout", "stalled", detail))
            self.transport.abort()

    def _is_idle(self) -> bool:
        return not self._ticket and (self.cycle is None or self.cycle.response_complete)

    def _short_cut(self) -> Ticket | None:
        match = _inline_match(self.app.table, self.parser.get_method(), self.url)
        if match is None:
            return None
        headers = dict(self.headers)
        if int(headers.get(b"content-length", 0)) > INLINE_BYTES or not _NEED_UVICORN.isdisjoint(headers):
            return None
        lasting = self.parser.should_keep_alive() and self.parser.get_http_version() == "1.1"
        if not lasting or not self._is_idle() or self.flow.write_paused:
            return None
        return Ticket(match, headers, b"", perf_counter(), self._respond)

    def _respond(self, ticket: Ticket, reply: Reply | None) -> None:
        if ticket is not self._ticket:
            return
        if reply is None or self.transport.is_closing():
            self._hand_over()
        else:
            self._ticket, self._progress = None, None
            self._write(reply)
            self.app.service.record(ticket.match, reply.status, ticket.began)

    def _hand_over(self) -> None:
        ticket, self._ticket = self._ticket, None
        if ticket and not self.transport.is_closing():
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


@lru_cache(maxsize=64)
def _inline_match(table: RouteTable, method: bytes, url: bytes) -> Match | None:
    match = table.find(method.decode(), url)
    return match if match.route and match.route.lane == "inline" and method != b"HEAD" and b"?" not in url else None


@lru_cache(maxsize=8)
def _head(status: int, *headers: tuple[bytes, bytes]) -> bytes:
    return STATUS_LINE[status] + b"".join(b"%b: %b\r\n" % header for header in headers)
