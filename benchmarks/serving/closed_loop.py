"""One load generator for servers that speak different protocols: each connection has one request under way."""

import select
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import cycle, takewhile

import numpy as np

from benchmarks.serving.wrk import CONNECTIONS, Load

IsWhole = Callable[[bytes], bool]  # Whether these bytes are all of a reply. It raises for a refusal.


def for_seconds(port: int, requests: Sequence[bytes], is_whole: IsWhole, seconds: float) -> Load:
    began = time.perf_counter()
    waits = send_all(port, takewhile(lambda _: time.perf_counter() < began + seconds, cycle(requests)), is_whole)
    return Load(len(waits) / (time.perf_counter() - began), 1000 * float(np.percentile(waits, 99)))


def send_all(port: int, requests: Iterator[bytes], is_whole: IsWhole) -> list[float]:
    """The seconds that each request waited for its reply."""
    waits: list[float] = []
    under_way: dict[int, tuple[socket.socket, float]] = {}

    def send_next(connection: socket.socket) -> None:
        if request := next(requests, None):
            under_way[connection.fileno()] = connection, time.perf_counter()
            connection.sendall(request)

    with ExitStack() as stack, select.epoll() as readable:
        for _ in range(CONNECTIONS):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            readable.register(connection, select.EPOLLIN)
            send_next(connection)
        while under_way:
            for number, _ in readable.poll():
                connection, began = under_way.pop(number)
                read_reply(connection, is_whole)
                waits.append(time.perf_counter() - began)
                send_next(connection)
    return waits


def read_reply(connection: socket.socket, is_whole: IsWhole) -> bytes:
    reply = b""
    while piece := connection.recv(1 << 16):
        if is_whole(reply := reply + piece):
            return reply
    raise ConnectionError("the server closed the connection")
