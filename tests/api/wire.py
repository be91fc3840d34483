"""Requests as raw bytes, for what an HTTP client will not send."""

import json
import socket
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse

import httpx
import orjson


def head(method, path, length=0, *lines):
    lines = [f"{method} {path} HTTP/1.1", "host: localhost", f"content-length: {length}", *lines]
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


def post(path, body):
    """A whole request. `body` is bytes, or a value to send as JSON."""
    text = body if isinstance(body, bytes) else json.dumps(body).encode()
    return head("POST", path, len(text)) + text


@contextmanager
def sent(server, data=b""):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(data)
        yield connection


def response_on(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return httpx.Response(response.status, headers=response.getheaders(), content=response.read())


def rest_of(connection):
    """Everything until the server closes the connection."""
    chunks = []
    try:
        while chunk := connection.recv(1 << 20):
            chunks.append(chunk)
    except ConnectionResetError:
        pass
    return b"".join(chunks)


def all_at_once(server, path, bodies):
    """Post each body on a connection of its own, while the server is held still, so that they arrive together."""
    with ExitStack() as stack:
        connections = [stack.enter_context(sent(server, head("GET", "/health"))) for _ in bodies]
        for connection in connections:
            response_on(connection)
        with server.paused():
            for connection, body in zip(connections, map(orjson.dumps, bodies), strict=True):
                connection.sendall(post(path, body))
        return [response_on(connection) for connection in connections]
