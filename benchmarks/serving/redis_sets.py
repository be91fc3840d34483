"""Redis vector sets, over their own protocol."""

import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from benchmarks.serving import closed_loop
from benchmarks.serving.contenders import PROGRAMS, Contender, running
from benchmarks.serving.workload import K, Ranks, Share, Workload
from knnd.model.arrays import Floats
from tests.ports import free_port


def _command(*words: Any) -> bytes:
    texts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(texts) + b"".join(b"$%d\r\n%b\r\n" % (len(text), text) for text in texts)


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
        commands = (
            _command("VADD", "points", "FP32", point.tobytes(), row, "CAS", *precision, "SETATTR", text)
            for row, (point, text) in enumerate(zip(points, metadata, strict=True))
        )
        closed_loop.send_all(self.port, commands, self.is_whole)

    def save(self) -> None:
        self._call(_command("SAVE"))

    def answers(self, share: Share) -> Iterator[list[int]]:
        for turn in self.workload.turns(share):
            yield [int(line) for line in self._call(self.request(*turn)).split(b"\r\n")[2::4]]

    def request(self, query: Floats, ranks: Ranks | None) -> bytes:
        where = ("FILTER", f".rank >= {ranks[0]} and .rank < {ranks[1]}") if ranks else ()
        vector = query.astype(np.float32).tobytes()
        return _command("VSIM", "points", "FP32", vector, "WITHSCORES", "COUNT", K, *where, *self._search)

    @staticmethod
    def is_whole(data: bytes) -> bool:
        """A reply is one line, or an array of strings that hold no line break."""
        if data.startswith(b"-"):
            raise RuntimeError(data.decode())
        if not data.endswith(b"\r\n"):
            return False
        return not data.startswith(b"*") or data.count(b"\n") > 2 * int(data[1 : data.index(b"\r")])

    def _call(self, command: bytes) -> bytes:
        self._connection.sendall(command)
        return closed_loop.read_reply(self._connection, self.is_whole)
