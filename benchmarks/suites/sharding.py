"""Shards on two Ray nodes of one core each, beside a local index on one thread.

Ray runs in the sandbox of tests/cluster/sandbox.py. `--only` takes `batches`, `requests` or `memory`.
"""

import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.embeddings import clustered, glosses
from benchmarks.harness import Options, Table, race, ratio, timed, using_threads
from benchmarks.serving import wrk
from benchmarks.serving.wire import Wire, encode
from knnd.algorithms.protocol import Request
from knnd.arrays import Floats
from knnd.index.catalog import Catalog
from knnd.index.points import Columns
from knnd.index.writes import Write
from knnd.packed import pack
from knnd.settings import NewIndex
from tests.cluster import sandbox
from tests.servers import Server

K, QUERIES, DIMENSION = 10, 1_000, 256
SIZES = (1_000, 10_000, 30_000, 100_000, 300_000)
LARGE = 2_000_000
_WRITE_ROWS = 10_000
_SETTINGS = {"dimension": DIMENSION, "dtype": "float32"}


def run(options: Options) -> None:
    if sandbox.is_inside():
        with sandbox.ray_nodes(2) as nodes:
            for case in (batches, requests, memory):
                if options.wants(case.__name__):
                    with tempfile.TemporaryDirectory() as folder:
                        case(nodes.address, Path(folder), options)
    elif obstacle := sandbox.obstacle():
        print(f"sharding is skipped: {obstacle}")
    else:
        only = ("--only", *options.only) if options.only else ()
        sandbox.run("-m", "benchmarks", "sharding", "--repeats", options.repeats, *only, check=True)


def batches(address: str, folder: Path, options: Options) -> None:
    """In process, since a server keeps an index of one shard local."""
    from knnd.cluster.ray_hosts import connected

    columns = "data", "queries", "local, one thread", "one shard", "two shards", "two shards to one", "to local"
    table = Table("Exact batches, queries a second", *columns)
    points, queries = glosses()[:100_000], glosses()[-4 * QUERIES :]
    with (
        using_threads(1),
        connected(address, 60) as cluster,
        closing(Catalog(folder / "local")) as local,
        closing(Catalog(folder / "sharded", new_store=cluster.sharded_store)) as sharded,
    ):
        indexes = {
            name: catalog.create(NewIndex(name=name, shards=shards, **_SETTINGS), Write(vectors=points))
            for name, catalog, shards in (("local", local, 1), ("one", sharded, 1), ("two", sharded, 2))
        }
        for index in indexes.values():
            index.wait_until_built()
            index.snapshot()  # Or one would be taken during the timing.
        for count in (100, QUERIES, 4 * QUERIES):
            search = queries[:count], Request(K), None, Columns(ids=True)
            times = race(
                {name: partial(index.view.search, *search) for name, index in indexes.items()}, options.repeats
            )
            if any((run.result.points.ids != times["local"].result.points.ids).any() for run in times.values()):
                raise AssertionError("the answers differ")
            alone, one, two = (count / run.seconds for run in times.values())
            table.add("glosses, 100,000", count, alone, one, two, ratio(two / one), ratio(two / alone))


def requests(address: str, folder: Path, options: Options) -> None:
    columns = "points", "local, ms", "two shards, ms", "added, ms", "local, a second", "two shards, a second"
    table = Table(f"Single exact queries over HTTP: median alone, and rate from {wrk.CONNECTIONS} clients", *columns)
    vectors = clustered(SIZES[-1] + QUERIES, DIMENSION)
    bodies = [encode({"vector": query, "k": K}) for query in vectors[-QUERIES:]]
    names = {"local": 1, "two": 2}
    with _serving(address, folder) as (server, wire):
        for name, shards in names.items():
            wire.post("/indexes", {"name": name, "shards": shards, "algorithm": "brute", **_SETTINGS})
        for start, size in zip((0, *SIZES), SIZES, strict=False):
            for name in names:
                _write(wire, name, vectors[start:size])
                server.wait_until_built(name)
                wire.post(f"/indexes/{name}/snapshot")
            paths = [f"/indexes/{name}/query" for name in names]
            alone, two = _median_ms(wire, paths, bodies[:200])
            rates = (wrk.post_in_turn(server.port, path, bodies, 1).rate for path in paths)
            table.add(size, alone, two, f"{two - alone:+.2f}", *rates)
        bodies = [encode({"vectors": vector[None]}) for vector in vectors[:QUERIES]]
        paths = [f"/indexes/{name}/vectors" for name in names]
        alone, two = _median_ms(wire, paths, bodies[:100])
        rates = (wrk.post_in_turn(server.port, path, bodies, 1).rate for path in paths)
        Table("One-point writes, likewise", *columns).add(SIZES[-1], alone, two, f"{two - alone:+.2f}", *rates)


def memory(address: str, folder: Path, options: Options) -> None:
    columns = "step", "seconds", "peak of the HTTP process, MB", "index, MB", "share"
    table = Table(f"{LARGE:,} x {DIMENSION} float32 in two shards", *columns)
    vectors = clustered(10 * _WRITE_ROWS, DIMENSION)
    with _serving(address, folder) as (server, wire):
        wire.post("/indexes", {"name": "large", "shards": 2, "algorithm": "brute", **_SETTINGS})

        def fill() -> None:
            for copy in range(LARGE // len(vectors)):
                _write(wire, "large", vectors + np.float32(copy / 100))

        def download() -> None:
            with server.http.stream("GET", "/indexes/large/snapshot") as response:
                sum(map(len, response.raise_for_status().iter_raw()))

        def answer() -> None:
            body = {"vector": vectors[0].tolist()}
            while (response := server.http.post("/indexes/large/query", json=body)).status_code == 503:
                time.sleep(0.05)
            assert response.json()["neighbors"][0] == {"id": 0, "distance": 0, "label": None}

        steps: dict[str, Sequence[Callable[[], object]]] = {
            "write": [fill],
            "snapshot": [lambda: server.http.post("/indexes/large/snapshot").raise_for_status()],
            "download": [download],
            "a shard killed, until the next answer": [lambda: sandbox.shard_processes()[0].kill(), answer],
            "the server killed, until the next answer": [partial(server.restart, kill=True), answer],
        }
        for step, parts in steps.items():
            seconds = sum(timed(part).seconds for part in parts)
            server.wait_until_built("large")
            size, peak = server.http.get("/indexes/large").json()["memory_bytes"], _peak_bytes(server)
            table.add(step, seconds, peak / 1e6, size / 1e6, f"{peak / size:.0%}")


@contextmanager
def _serving(address: str, folder: Path) -> Iterator[tuple[Server, Wire]]:
    options = "--cluster", address, "--threads", 1, "--stall-timeout", 600
    with Server(folder, *options) as server, closing(Wire(server.port)) as wire:
        yield server, wire


def _write(wire: Wire, name: str, vectors: Floats) -> None:
    for start in range(0, len(vectors), _WRITE_ROWS):
        wire.call("POST", f"/indexes/{name}/vectors", {"vectors": pack(vectors[start : start + _WRITE_ROWS])})


def _median_ms(wire: Wire, paths: Sequence[str], bodies: Sequence[bytes]) -> list[float]:
    return [
        1e3 * statistics.median(timed(partial(wire.call, "POST", path, body)).seconds for body in bodies)
        for path in paths
    ]


def _peak_bytes(server: Server) -> int:
    """The highest resident size since the process started, Ray's shared memory included."""
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0])
