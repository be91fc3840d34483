"""Everything that takes memory, at once, against a server on loopback.

python -m tests.api.memory_stress LIMIT_MIB SECONDS [CLIENT ...]
"""

import contextlib
import io
import itertools
import socket
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from knnd.model.packed import pack
from tests.servers import peak_rss, temporary_server

MIB = 1 << 20
CLIENTS = ("filters", "imports", "restores", "large_answers", "slow_readers", "moves", "large_bodies", "growth")


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO(), compression="zstd")
    return file.getvalue()


class Stress:
    """Fills half of the limit. Each of `CLIENTS` is a method that makes one round of requests."""

    def __init__(self, server, limit):
        self.server, self.http, self.limit = server, server.http, limit
        self.statuses = Counter()
        self.random = np.random.default_rng(0)
        self.wide_count, self.tagged_count = limit // 4 // 5_800, limit // 8 // 2_500
        self._fill("wide", 1_024, self.wide_count, lambda count: {})
        self._fill("tagged", 2, self.tagged_count, self._tags)
        self._fill("moved", 2, 1_000, lambda count: {})
        self._fill("growing", 256, 1, lambda count: {})
        self.backup = self.http.get("/indexes/tagged/snapshot").content
        rows = np.arange(limit // 2_000)
        long_texts = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["x" * 50_000])
        self.files = [
            ("parquet", parquet(x=np.arange(20_000) / 7, y=np.ones(20_000) / 3, text=long_texts)),
            ("parquet", parquet(**{f"x{n}": self.random.random(len(rows)) for n in range(16)})),
            ("csv", b"x,y,note\n" + b"".join(b"%d.5,0.5,note %d\n" % (row, row) for row in rows)),
        ]

    def run(self, seconds, clients=CLIENTS):
        self.deadline = time.monotonic() + seconds
        with ThreadPoolExecutor(2 * len(clients)) as pool:
            list(pool.map(self._repeat, clients * 2))

    def filters(self, turn):
        for where in ({"tags": turn}, {"tags": {"$gt": 9_000 + turn}}, {f"tags.{turn % 500}": {"$lt": 5_000}}):
            self._send("POST", "tagged/query", json={"vector": [0, 0], "filter": where})

    def imports(self, turn):
        kind, file = self.files[turn % len(self.files)]
        self._send("POST", f"imported{turn % 2}/import?mode=replace&format={kind}", content=file)
        self._send("DELETE", f"imported{turn % 2}")

    def restores(self, turn):
        self._send("PUT", "restored/snapshot?replace=true", content=self.backup)

    def large_answers(self, turn):
        self._send("POST", "tagged/vectors/list", json={"limit": 10_000})
        self._send("POST", "tagged/query/batch", json={"vectors": [[0, turn]] * 1_000, "k": 2_000})
        self._send("POST", "wide/vectors/list", json={"limit": 10_000})

    def slow_readers(self, turn):
        query = orjson.dumps({"id": turn, "k": 10_000, "include": ["vector"]})
        head = b"%s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        requests = [head % (b"POST /indexes/wide/query", len(query)) + query] * 15
        with contextlib.ExitStack() as stack:
            for request in [head % (b"GET /indexes/restored/snapshot", 0), *requests]:
                stack.enter_context(socket.create_connection(("127.0.0.1", self.server.port))).sendall(request)
            time.sleep(min(5, max(0, self.deadline - time.monotonic())))

    def moves(self, turn):
        points = {"ids": list(range(100)), "vectors": [[turn, 0]] * 100, "metadata": [{"text": "x" * 60_000}] * 100}
        self._send("POST", "moved/vectors", content=orjson.dumps(points))

    def large_bodies(self, turn):
        self._send("POST", "moved/query/batch", content=b'{"k":1,"vectors":[' + b"[0,1]," * 1_000_000 + b"[0,1]]}")

    def growth(self, turn):
        if self._send("POST", "growing/vectors", json={"vectors": pack(self.random.random((2_000, 256)))}) == 507:
            oldest = self.http.post("/indexes/growing/vectors/list", json={"limit": 10_000, "packed": True})
            if oldest.is_success:
                self._send("POST", "growing/vectors/delete", json={"ids": oldest.json()["ids"]})

    def _repeat(self, client):
        for turn in itertools.takewhile(lambda _: time.monotonic() < self.deadline, itertools.count()):
            getattr(self, client)(turn)
            time.sleep(0.05)

    def _send(self, method, path, **body):
        try:
            with self.http.stream(method, f"/indexes/{path}", **body) as response:
                for _ in response.iter_raw():
                    pass
            status = response.status_code
        except (httpx.ReadError, httpx.WriteError):  # Refused before the body was sent.
            status = "reset"
        self.statuses[f"{method} {path.split('?')[0]}", status] += 1
        return status

    def _tags(self, count):
        return {"metadata": [{"tags": tags} for tags in self.random.integers(0, 10_000, (count, 500)).tolist()]}

    def _fill(self, name, dimension, count, columns):
        self.http.post("/indexes", json={"name": name, "dimension": dimension, "dtype": "float32"}).raise_for_status()
        for start in range(0, count, 500):
            size = min(500, count - start)
            body = {"vectors": pack(self.random.random((size, dimension), np.float32)), **columns(size)}
            self.http.post(f"/indexes/{name}/vectors", content=orjson.dumps(body)).raise_for_status()


if __name__ == "__main__":
    limit, seconds = map(int, sys.argv[1:3])
    with temporary_server("--memory-limit", f"{limit}MiB") as server:
        stress = Stress(server, limit * MIB)
        print(f"filled: peak RSS {peak_rss(server.process) // MIB} MiB")
        stress.run(seconds, tuple(sys.argv[3:]) or CLIENTS)
        for (request, status), count in sorted(stress.statuses.items(), key=str):
            print(f"{count:6} x {status} {request}")
        print(f"peak RSS {peak_rss(server.process) // MIB} MiB; the bound is {2 * limit + 400} MiB")
