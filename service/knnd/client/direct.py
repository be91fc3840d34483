"""Plain HTTP/1.1 on kept sockets, for the blocking client. httpx takes longer over a call than the server does.

Failures are raised as httpx's, so that both ways share one rule for retries.
"""

import os
import socket
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

import httptools
import httpx

_READ_BYTES = 1 << 18
_JOINED_BYTES = 1 << 16  # A smaller body goes in one packet with its head.


class Reply:
    """A response, as the parser fills it in."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.pieces: list[bytes] = []
        self.is_complete = self.keeps_alive = False
        self.on_body = self.pieces.append
        self.parser = httptools.HttpResponseParser(self)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self.status, self.keeps_alive = self.parser.get_status_code(), self.parser.should_keep_alive()

    def on_message_complete(self) -> None:
        self.is_complete = self.status >= 200


class Connections:
    """The sockets to one server. Threads may share it: each takes an idle socket, or opens one."""

    def __init__(self, host: str, port: int, connect_seconds: float, limits: httpx.Limits) -> None:
        self._address, self._connect_seconds, self._limits = (host, port), connect_seconds, limits
        self._idle: deque[tuple[socket.socket, float, int]] = deque()  # Each with its expiry and its process.

    def exchange(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes, timeout: float | None
    ) -> Reply:
        lines = [f"{method} {target} HTTP/1.1", *map(": ".join, headers.items()), f"content-length: {len(body)}"]
        if not all(map(str.isprintable, lines)):
            raise httpx.LocalProtocolError("a header holds a control character")
        head, connection = "\r\n".join([*lines, "\r\n"]).encode(), self._idle_socket() or self._connect()
        try:
            connection.settimeout(timeout)
            with suppress(BrokenPipeError, ConnectionResetError):  # The server may have answered early, to refuse.
                for piece in [head + body] if len(body) < _JOINED_BYTES else [head, body]:
                    connection.sendall(piece)
            reply = _read(connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, OSError | httptools.HttpParserError):
                raise (httpx.ReadTimeout if isinstance(error, TimeoutError) else httpx.ReadError)(str(error)) from error
            raise
        if reply.keeps_alive and reply.status < 300 and len(self._idle) < (self._limits.max_keepalive_connections or 0):
            self._idle.append((connection, time.monotonic() + (self._limits.keepalive_expiry or 0), os.getpid()))
        else:
            connection.close()
        return reply

    def close(self) -> None:
        while connection := self._idle_socket():
            connection.close()

    __del__ = close

    def _idle_socket(self) -> socket.socket | None:
        """One that has not expired or been closed. A forked process takes none of its parent's: replies would mix."""
        while True:
            try:
                connection, expiry, process = self._idle.pop()
            except IndexError:
                return None
            try:
                if process == os.getpid() and time.monotonic() < expiry:
                    connection.setblocking(False)
                    connection.recv(1)
            except BlockingIOError:
                return connection
            except OSError:
                pass
            connection.close()

    def _connect(self) -> socket.socket:
        try:
            connection = socket.create_connection(self._address, self._connect_seconds)
        except OSError as error:
            raise httpx.ConnectError(str(error)) from error
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection


def _read(connection: socket.socket) -> Reply:
    reply = Reply()
    try:
        while not reply.is_complete and (data := connection.recv(_READ_BYTES)):
            reply.parser.feed_data(data)
    finally:
        del reply.parser  # It refers back to the reply, which would keep the body until a garbage collection.
    ends_at_close = reply.status >= 200 and reply.headers.keys().isdisjoint({b"content-length", b"transfer-encoding"})
    if not (reply.is_complete or ends_at_close):
        raise ConnectionResetError("the server closed the connection")
    return reply
