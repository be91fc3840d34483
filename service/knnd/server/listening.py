"""The socket that a server listens on."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from knnd.errors import UnavailableError

BACKLOG = 2_048


def bind(host: str, port: int, is_shared: bool = False) -> socket.socket:
    """A socket that refuses connections until `listen`. The kernel deals connections out among shared ones."""
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, is_shared)
    if bound.family == socket.AF_INET6:
        bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
    with _closed_on_failure(bound, host, port):
        bound.bind((host, port))
    return bound


def listen(bound: socket.socket) -> None:
    with _closed_on_failure(bound, *bound.getsockname()[:2]):
        bound.listen(BACKLOG)


def url(bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def take_last_connections(listener: socket.socket) -> list[socket.socket]:
    """Stop listening. Closing alone would reset the connections that wait to be accepted."""
    listener.setblocking(False)
    waiting = []
    try:
        for _ in range(BACKLOG):
            waiting.append(listener.accept()[0])
    except OSError:  # None is left.
        pass
    listener.close()
    return waiting


@contextmanager
def _closed_on_failure(bound: socket.socket, host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        bound.close()
        raise UnavailableError(f"cannot listen on {host}:{port}: {error.strerror}") from None
