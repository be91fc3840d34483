"""How long small requests wait while the server does something heavy, and how soon excessive input is refused."""

import io
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import cycle

import numpy as np
import psutil

from benchmarks.data.high_dimensional import glosses
from benchmarks.data.low_dimensional import cities
from benchmarks.harness import Options, Table, timed
from benchmarks.serving.wire import Wire, encode
from knnd.model import limits
from knnd.model.packed import pack
from tests.api.excess import POINTS, excessive_requests
from tests.servers import Server, temporary_server

CLIENTS = 10
PAUSE = 0.02  # Seconds between one client's requests.
SPARE_MEMORY = 1 << 30

Task = Callable[[], object]


def run(options: Options) -> None:
    with temporary_server() as server, closing(Wire(server.port)) as wire:
        if options.wants("limits"):
            refusals(server, wire)
        points, queries = cities().held_out(1_000)
        create(server, wire, "cities", {"dimension": 2}, {"vectors": pack(points[:100_000])})
        table = Table(
            "Small queries, 500 a second, ms", "meanwhile", "for, s", "median", "p99", "worst", "/health, worst"
        )
        bodies = [encode({"vector": query}) for query in queries]
        for case, prepare in HEAVY.items():
            if options.wants(case):
                table.add(case, *probed(server, bodies, prepare(server, wire)))
                wire.send("DELETE", "/indexes/heavy")


def probed(server: Server, bodies: list[bytes], task: Task) -> tuple[float, ...]:
    with ThreadPoolExecutor(CLIENTS + 2) as threads:
        heavy = threads.submit(timed, task)
        health = threads.submit(list, waits(server, heavy, "GET", "/health", [b""], 0))
        clients = [
            threads.submit(list, waits(server, heavy, "POST", "/indexes/cities/query", bodies[i::CLIENTS], i / CLIENTS))
            for i in range(CLIENTS)
        ]
        queries = 1000 * np.concatenate([client.result() for client in clients])
        return heavy.result().seconds, *np.percentile(queries, [50, 99, 100]).tolist(), 1000 * max(health.result())


def waits(server: Server, heavy: Future, method: str, path: str, bodies: list[bytes], phase: float) -> Iterator[float]:
    """Counted from when each request was due, so that a stall counts for every request that it delays."""
    due, end = time.perf_counter() + phase * PAUSE, np.inf
    with closing(Wire(server.port)) as wire:
        for body in cycle(bodies):
            time.sleep(max(0.0, due - time.perf_counter()))
            wire.call(method, path, body)
            yield time.perf_counter() - due
            due, end = due + PAUSE, min(end, time.perf_counter()) if heavy.done() else end
            if due > end:
                return


def create(server: Server, wire: Wire, name: str, settings: dict, points: dict | None = None) -> None:
    wire.call("POST", "/indexes", {"name": name, **settings})
    if points:
        wire.call("POST", f"/indexes/{name}/vectors", points)
        server.wait_until_built(name)


def writing(server: Server, wire: Wire, settings: dict, body: dict | bytes) -> Task:
    create(server, wire, "heavy", settings)
    encoded = encode(body)
    return lambda: (wire.call("POST", "/indexes/heavy/vectors", encoded), server.wait_until_built("heavy"))


def random_points(count: int, dimension: int) -> np.ndarray:
    return np.random.default_rng(0).random((count, dimension))


def packed_write(server: Server, wire: Wire) -> Task:
    return writing(server, wire, {"dimension": 3}, {"vectors": pack(random_points(983_000, 3))})


def packed_embeddings(server: Server, wire: Wire) -> Task:
    return writing(server, wire, {"dimension": 256, "metric": "cosine"}, {"vectors": pack(glosses()[:23_000])})


def plain_body(count: int = 500_000) -> bytes:
    points = {"vectors": random_points(count, 2).round(6), "ids": [f"p{row}" for row in range(count)]}
    return encode(points | {"metadata": [{"label": row % 9, "year": row} for row in range(count)]})


def plain_write(server: Server, wire: Wire) -> Task:
    return writing(server, wire, {"dimension": 2}, plain_body())


def plain_writes_at_once(server: Server, wire: Wire) -> Task:
    create(server, wire, "heavy", {"dimension": 2})
    bodies = [plain_body()] * 8

    def write(body: bytes) -> None:
        with closing(Wire(server.port)) as own:
            own.call("POST", "/indexes/heavy/vectors", body)

    def write_all() -> None:
        with ThreadPoolExecutor(len(bodies)) as threads:
            list(threads.map(write, bodies))

    return write_all


def most_rows(server: Server, wire: Wire) -> Task:
    rows = b"[1],[2],[3],[4]," * (limits.JSON_BODY_BYTES // 16 - 2)
    return writing(server, wire, {"dimension": 1}, b'{"vectors":[%b[0]]}' % rows)


def importing(server: Server, wire: Wire) -> Task:
    file = io.BytesIO()
    np.savetxt(file, np.c_[random_points(10_000, 9), np.arange(10_000) % 7], "%.6g", ",")
    rows = file.getvalue() * 100
    return lambda: wire.call("POST", "/indexes/heavy/import?label=-1", rows)


def graph_build(server: Server, wire: Wire) -> Task:
    create(server, wire, "heavy", {"dimension": 256, "metric": "cosine"}, {"vectors": pack(glosses()[:23_000])})
    return lambda: (wire.call("PATCH", "/indexes/heavy", {"algorithm": "hnsw"}), server.wait_until_built("heavy"))


def labelled(server: Server, wire: Wire) -> None:
    places, countries = cities()
    create(server, wire, "heavy", {"dimension": 2}, {"vectors": pack(places), "labels": countries.tolist()})


def evaluation(server: Server, wire: Wire) -> Task:
    labelled(server, wire)
    return lambda: wire.call("POST", "/indexes/heavy/evaluate", {})


def snapshots(server: Server, wire: Wire) -> Task:
    create(server, wire, "heavy", {"dimension": 3}, {"vectors": pack(random_points(983_000, 3))})
    path = "/indexes/heavy/snapshot"
    return lambda: (wire.call("POST", path), wire.call("PUT", f"{path}?replace=true", wire.call("GET", path)))


def huge_batch(server: Server, wire: Wire) -> Task:
    labelled(server, wire)
    body = encode({"vectors": pack(cities().vectors[:100_000]), "k": 100})
    return lambda: wire.call("POST", "/indexes/heavy/query/batch", body)


HEAVY: dict[str, Callable[[Server, Wire], Task]] = {
    "nothing": lambda server, wire: lambda: time.sleep(0.5),
    "30 MiB packed write, 3-d, and its build": packed_write,
    "30 MiB packed write, 256-d, and its build": packed_embeddings,
    "30 MiB plain write with ids and metadata": plain_write,
    "eight of those at once": plain_writes_at_once,
    "32 MiB plain write of 8M rows": most_rows,
    "import of 1M rows": importing,
    "graph build": graph_build,
    "evaluation": evaluation,
    "snapshot, download and restore": snapshots,
    "batch with 10M neighbours as plain JSON": huge_batch,
}


def refusals(server: Server, wire: Wire) -> None:
    create(server, wire, "small", {"dimension": 1}, {"vectors": random_points(POINTS, 1)})
    process = psutil.Process(server.process.pid)
    allowed = process.rlimit(psutil.RLIMIT_DATA)
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + SPARE_MEMORY, allowed[1]))
    table = Table("Input past a limit, with 1 GiB to spare", "limit", "body, MiB", "status", "ms")
    for name, (path, body, expected, _) in excessive_requests(limits.JSON_BODY_BYTES // 3 - 99).items():
        began = time.perf_counter()
        status, answer = wire.send("POST", f"/indexes/small{path}", body)
        if status != expected:
            raise AssertionError(f"{name}: {answer[:300]!r}")
        table.add(name, f"{len(body) / 2**20:.1f}", status, 1000 * (time.perf_counter() - began))
    process.rlimit(psutil.RLIMIT_DATA, allowed)
