"""The servers that speak HTTP, each started on free loopback ports and at its default settings."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pybase64

from benchmarks.serving.wire import Wire, encode, head, is_whole_response
from benchmarks.serving.workload import K, Ranks, Share, Workload
from knnd.model.arrays import Floats
from knnd.model.packed import pack
from tests.ports import accepts, free_port
from tests.servers import Server

PROGRAMS = {"Chroma": os.environ.get("CHROMA", "chroma"), "Redis": os.environ.get("REDIS_SERVER", "redis-server")}


@contextmanager
def running(command: list[Any], port: int, **env: str) -> Iterator[None]:
    with subprocess.Popen([*map(str, command)], env=os.environ | env, stdout=subprocess.DEVNULL) as process:
        try:
            while not accepts(port):
                if process.poll() is not None:
                    raise RuntimeError(f"{command[0]} did not start")
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


class Contender(ExitStack):
    """Keeps its data in `folder`. `ingest` returns once every point is acknowledged and searchable."""

    port: int
    path: str
    is_whole = staticmethod(is_whole_response)

    def __init__(self, workload: Workload, folder: Path) -> None:
        super().__init__()
        self.workload, self.folder = workload, folder

    def ingest(self) -> None: ...

    def wait_until_built(self) -> None: ...

    def body(self, query: Floats, ranks: Ranks | None) -> dict[str, Any]:
        return {"vector": query, "k": K} | ({"filter": {"rank": {"$gte": ranks[0], "$lt": ranks[1]}}} if ranks else {})

    def request(self, query: Floats, ranks: Ranks | None) -> bytes:
        body = encode(self.body(query, ranks))
        return head("POST", self.path, len(body)) + body

    def ids(self, answer: Any) -> list[int]:
        return [neighbor["id"] for neighbor in answer["neighbors"]]

    def answers(self, share: Share) -> Iterator[list[int]]:
        with closing(Wire(self.port)) as wire:
            for turn in self.workload.turns(share):
                yield self.ids(wire.post(self.path, self.body(*turn)))


class Knnd(Contender):
    path = "/indexes/points/query"
    _WRITE_BYTES = 16 << 20

    def __init__(self, workload: Workload, folder: Path, recall: float = 1, flags: tuple[object, ...] = ()) -> None:
        super().__init__(workload, folder)
        self._server = self.enter_context(Server(folder, *flags))
        self.port, points = self._server.port, workload.points
        settings = {"dimension": points.shape[1], "dtype": points.dtype.name, "metric": workload.metric}
        self._server.http.post("/indexes", json={"name": "points", "recall": recall, **settings}).raise_for_status()

    def ingest(self) -> None:
        points, step = self.workload.points, min(self._WRITE_BYTES // self.workload.points[0].nbytes, 100_000)
        with closing(Wire(self.port)) as wire:
            for start in range(0, len(points), step):
                vectors, metadata = points[start : start + step], self.workload.metadata(start, start + step)
                ids = np.arange(start, start + len(vectors))
                wire.call(
                    "POST", "/indexes/points/vectors", {"vectors": pack(vectors), "ids": ids, "metadata": metadata}
                )

    def wait_until_built(self) -> None:
        self._server.wait_until_built("points")


class PlainFastApi(Contender):
    path = "/query"

    def __init__(self, workload: Workload, folder: Path) -> None:
        super().__init__(workload, folder)
        self.port, file = free_port(), folder / "points.npy"
        np.save(file, workload.points)
        command = [sys.executable, "-m", "benchmarks.serving.plain_fastapi", file, self.port]
        self.enter_context(running(command, self.port))


class Chroma(Contender):
    def __init__(self, workload: Workload, folder: Path) -> None:
        super().__init__(workload, folder)
        self.port = free_port()
        command = [PROGRAMS["Chroma"], "run", "--path", folder, "--host", "127.0.0.1"]
        self.enter_context(running([*command, "--port", self.port], self.port, ANONYMIZED_TELEMETRY="False"))
        collections = "/api/v2/tenants/default_tenant/databases/default_database/collections"
        space = {"hnsw": {"space": "l2" if workload.metric == "euclidean" else "cosine"}}
        with closing(Wire(self.port)) as wire:
            made = wire.post(collections, {"name": "points", "configuration": space, "get_or_create": True})
            self._step = orjson.loads(wire.call("GET", "/api/v2/pre-flight-checks"))["max_batch_size"]
        self._collection = f"{collections}/{made['id']}"
        self.path = f"{self._collection}/query"

    def ingest(self) -> None:
        """As Chroma's client does it: the largest batches allowed, with each vector in base64."""
        points = self.workload.points.astype(np.float32)
        with closing(Wire(self.port)) as wire:
            for start in range(0, len(points), self._step):
                vectors = [pybase64.b64encode_as_string(row.data) for row in points[start : start + self._step]]
                ids = [str(start + row) for row in range(len(vectors))]
                metadata = self.workload.metadata(start, start + self._step)
                wire.call("POST", f"{self._collection}/add", {"ids": ids, "embeddings": vectors, "metadatas": metadata})

    def body(self, query: Floats, ranks: Ranks | None) -> dict[str, Any]:
        where = ranks and {"$and": [{"rank": {"$gte": ranks[0]}}, {"rank": {"$lt": ranks[1]}}]}
        return {"query_embeddings": [query], "n_results": K, "where": where, "include": ["distances"]}

    def ids(self, answer: Any) -> list[int]:
        return [int(point_id) for point_id in answer["ids"][0]]
