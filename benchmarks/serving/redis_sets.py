"""Redis vector sets. They do not speak HTTP, so a loop over as many connections stands in for wrk."""

import selectors
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from benchmarks.serving import wrk
from benchmarks.serving.contenders import PROGRAMS, Contender, free_port, running
from benchmarks.serving.workload import BUCKETS, K, Share, Workload
from knnd.model.arrays import Floats


def _command(*words: Any) -> bytes:
    texts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(texts) + b"".join(b"$%d\r\n%b\r\n" % (len(text), text) for text in texts)


def _reply(connection: socket.socket) -> bytes:
    """One line, or an array of strings that hold no line break."""
    data = connection.recv(1 << 16)
    while not data.endswith(b"\r\n") or (
        data[0] == ord("*") and data.count(b"\n") <= 2 * int(data[1 : data.index(b"\r")])
    ):
        data += connection.recv(1 << 16)
    if data.startswith(b"-"):
        raise RuntimeError(data.decode())
    return data


class Redis(Contender):
    """Writes are not made durable."""

    def __init__(self, workload: Workload, folder: Path, search: tuple[str, ...] = ()) -> None:
        super().__init__(workload, folder)
        self.port, self._search = free_port(), search
        command = [PROGRAMS["Redis"], "--bind", "127.0.0.1", "--port", self.port]
        self.enter_context(running([*command, "--dir", folder, "--save", ""], self.port))
        self._connection = self.enter_context(socket.create_connection(("127.0.0.1", self.port)))
        while self._connection.sendall(_command("PING")) or self._connection.recv(1 << 10).startswith(b"-LOADING"):
            time.sleep(0.05)

    def ingest(self) -> None:
        points = self.workload.points.astype(np.float32)
        precision = ["NOQUANT"] if points.shape[1] == 3 else []  # 8 bits cannot tell neighbouring cities apart.
        metadata = map(orjson.dumps, self.workload.metadata(0, len(points)))
        self._in_parallel(
            _command("VADD", "points", "FP32", point.tobytes(), row, "CAS", *precision, "SETATTR", text)
            for row, (point, text) in enumerate(zip(points, metadata, strict=True))
        )

    def save(self) -> None:
        self._connection.sendall(_command("SAVE"))
        _reply(self._connection)

    def answers(self, share: Share) -> Iterator[list[int]]:
        for query in self.workload.queries:
            self._connection.sendall(self._query(query, share))
            yield [int(line) for line in _reply(self._connection).split(b"\r\n")[2::4]]

    def load(self, share: Share, seconds: int) -> wrk.Load:
        commands, end = (
            cycle([self._query(query, share) for query in self.workload.queries]),
            time.monotonic() + seconds,
        )
        latencies = self._in_parallel(iter(lambda: next(commands) if time.monotonic() < end else None, None))
        return wrk.Load(len(latencies) / seconds, 1000 * float(np.percentile(latencies, 99)))

    def _query(self, query: Floats, share: Share) -> bytes:
        where = () if share.percent == BUCKETS else ("FILTER", f".bucket < {share.percent}")
        vector = query.astype(np.float32).tobytes()
        return _command("VSIM", "points", "FP32", vector, "WITHSCORES", "COUNT", K, *where, *self._search)

    def _in_parallel(self, commands: Iterator[bytes]) -> list[float]:
        """Each connection has one command under way. Returns the latencies."""
        latencies, began = [], {}

        def send_next(connection: socket.socket) -> None:
            if command := next(commands, None):
                began[connection] = time.perf_counter()
                connection.sendall(command)

        with ExitStack() as stack, selectors.DefaultSelector() as selector:
            for _ in range(wrk.CONNECTIONS):
                connection = stack.enter_context(socket.create_connection(("127.0.0.1", self.port)))
                selector.register(connection, selectors.EVENT_READ, connection)
                send_next(connection)
            while began:
                for key, _ in selector.select():
                    _reply(key.data)
                    latencies.append(time.perf_counter() - began.pop(key.data))
                    send_next(key.data)
        return latencies
