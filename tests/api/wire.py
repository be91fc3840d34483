"""Requests as raw bytes, for what an HTTP client will not send."""

import socket
from contextlib import contextmanager
from http.client import HTTPResponse

import httpx


def head(method, path, length=0, *lines):
    lines = [f"{method} {path} HTTP/1.1", "host: localhost", f"content-length: {length}", *lines]
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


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
