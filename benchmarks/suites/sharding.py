"""Shards on two Ray nodes of one core each, beside a local index on one thread.

Ray runs in the sandbox of tests/cluster/sandbox.py. `--only` takes `batches`, `requests` or `memory`.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.data.generated import embedding_like
from benchmarks.data.high_dimensional import glosses
from benchmarks.harness import Options, Table, race, timed
from benchmarks.serving import wrk
from benchmarks.serving.wire import Wire, encode
from knnd.engine.database import Database
from knnd.engine.writes import Write
from knnd.model.arrays import Floats
from knnd.model.packed import pack
from knnd.model.settings import NewIndex
from knnd.resources import threads as pool
from knnd.search.protocol import SearchParams
from knnd.store.points import Columns, Ids
from knnd.store.protocol import View
from tests.cluster import sandbox
from tests.servers import Server, peak_rss

K, QUERIES, DIMENSION = 10, 1_000, 256
SIZES = (1_000, 100_000, 400_000, 800_000)
LARGE = 1_800_000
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
        sandbox.run("-c", f"from {__name__} import Options, run; run({options!r})", check=True)


def batches(address: str, folder: Path, options: Options) -> None:
    """In process, since a server keeps an index of one shard local."""
    from knnd.store.sharded.ray_hosts import connected

    columns = "local, one thread", "local, two threads", "one shard", "two shards", "two shards to one"
    table = Table("Exact batches, queries a second", "data", "queries", *columns)
    sets = {"glosses": glosses()[: 100_000 + QUERIES], "clustered": embedding_like(400_000 + QUERIES, DIMENSION)}
    with (
        connected(address, 60) as cluster,
        closing(Database(folder / "local")) as local,
        closing(Database(folder / "sharded", new_store=cluster.sharded_store, has_cluster=True)) as sharded,
    ):
        for data, vectors in sets.items():
            points, queries = vectors[:-QUERIES], vectors[-QUERIES:]
            places = (local, 1), (sharded, 1), (sharded, 2)
            alone, one, two = (_built(catalog, f"in-{shards}", shards, points) for catalog, shards in places)
            for count in (100, QUERIES):
                searches = {"1": (alone, 1), "2": (alone, 2), "one": (one, 1), "two": (two, 1)}
                times = race(
                    {name: partial(_search, *how, queries[:count]) for name, how in searches.items()}, options.repeats
                )
                if any((run.result != times["1"].result).any() for run in times.values()):
                    raise AssertionError("the answers differ")
                rates = [count / run.seconds for run in times.values()]
                table.add(f"{data}, {len(points):,}", count, *rates, f"{rates[3] / rates[2]:.2f}x")
            del alone, one, two, searches  # A view keeps its shards.
            for catalog, shards in places:
                catalog.drop(f"in-{shards}")


def _built(catalog: Database, name: str, shards: int, points: Floats) -> View:
    index = catalog.create(NewIndex(name=name, shards=shards, algorithm="brute", **_SETTINGS), Write(vectors=points))
    index.wait_until_built()
    index.snapshot()  # Or one would be taken during the timing.
    return index.view


def _search(view: View, threads: int, queries: Floats) -> Ids:
    pool.set_threads(threads)
    return view.search(queries, SearchParams(K), None, Columns(ids=True)).points.ids


def requests(address: str, folder: Path, options: Options) -> None:
    columns = "points", "local, ms", "two shards, ms", "added, ms", "local, a second", "two shards, a second"
    table = Table(f"Single exact queries over HTTP: median alone, and rate from {wrk.CONNECTIONS} clients", *columns)
    vectors = embedding_like(SIZES[-1] + QUERIES, DIMENSION)
    bodies = [encode({"vector": query, "k": K}) for query in vectors[-QUERIES:]]
    names = {"local": 1, "two": 2}
    with _serving(address, folder) as (server, wire):
        for name, shards in names.items():
            wire.post("/indexes", {"name": name, "shards": shards, "algorithm": "brute", **_SETTINGS})
        _give_each_shard_a_core()
        for start, size in zip((0, *SIZES), SIZES, strict=False):
            for name in names:
                _write(wire, name, vectors[start:size])
                server.wait_until_built(name)
                wire.post(f"/indexes/{name}/snapshot")
            paths = [f"/indexes/{name}/query" for name in names]
            alone, two = _median_ms(wire, paths, bodies[:100])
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
    vectors = embedding_like(10 * _WRITE_ROWS, DIMENSION)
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
            size, peak = server.http.get("/indexes/large").json()["memory_bytes"], peak_rss(server.process)
            table.add(step, seconds, peak / 1e6, size / 1e6, f"{peak / size:.0%}")


@contextmanager
def _serving(address: str, folder: Path) -> Iterator[tuple[Server, Wire]]:
    options = "--cluster", address, "--threads", 1, "--stall-timeout", 600
    with Server(folder, *options) as server, closing(Wire(server.port)) as wire:
        yield server, wire


def _give_each_shard_a_core() -> None:
    """As on machines of their own. Otherwise two shards that wake for a short search may queue on one core."""
    for process, core in zip(sandbox.shard_processes(), cycle(sorted(os.sched_getaffinity(0)))):
        for thread in process.threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, {core})


def _write(wire: Wire, name: str, vectors: Floats) -> None:
    for start in range(0, len(vectors), _WRITE_ROWS):
        wire.call("POST", f"/indexes/{name}/vectors", {"vectors": pack(vectors[start : start + _WRITE_ROWS])})


def _median_ms(wire: Wire, paths: Sequence[str], bodies: Sequence[bytes]) -> list[float]:
    return [
        1e3 * statistics.median(timed(partial(wire.call, "POST", path, body)).seconds for body in bodies)
        for path in paths
    ]
