"""An HTTP client that adds almost nothing to what it times."""

import re
import socket
from typing import Any

import httptools
import orjson

_LENGTH = re.compile(rb"content-length: (\d+)")


def encode(body: Any) -> bytes:
    return body if isinstance(body, bytes) else orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)


def head(method: str, path: str, size: int) -> bytes:
    start = f"{method} {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    return b"%bcontent-length: %d\r\n\r\n" % (start.encode(), size)


def is_whole_response(data: bytes) -> bool:
    """For a short response, which states its length."""
    if (end := data.find(b"\r\n\r\n")) < 0:
        return False
    if not data.startswith(b"HTTP/1.1 200") or not (length := _LENGTH.search(data)):
        raise AssertionError(f"a request failed under load: {data[:300]!r}")
    return len(data) >= end + 4 + int(length[1])


class Wire:
    """One connection, kept alive."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._parser = httptools.HttpResponseParser(self)
        self._buffer = memoryview(bytearray(1 << 20))
        self._chunks: list[bytes] = []
        self._complete = False

    def send(self, method: str, path: str, body: bytes = b"") -> tuple[int, bytes]:
        start = head(method, path, len(body))
        for part in (start + body,) if len(body) < 1 << 16 else (start, body):
            self._socket.sendall(part)
        self._chunks, self._complete = [], False
        while not self._complete:
            if not (size := self._socket.recv_into(self._buffer)):
                raise ConnectionError(f"{method} {path}: the server closed the connection")
            self._parser.feed_data(self._buffer[:size])
        return self._parser.get_status_code(), b"".join(self._chunks)

    def call(self, method: str, path: str, body: Any = b"") -> bytes:
        status, answer = self.send(method, path, encode(body))
        if status >= 300:
            raise AssertionError(f"{method} {path}: {status} {answer[:300]!r}")
        return answer

    def post(self, path: str, body: Any = b"") -> Any:
        return orjson.loads(self.call("POST", path, body))

    def close(self) -> None:
        self._socket.close()

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self._complete = True
