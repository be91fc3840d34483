"""Servers on one PostgreSQL, beside the embedded store and pgvector.

`--only` takes rates, reader, start, tables-paced, tables-unpaced, pgvector-cities and pgvector-glosses.
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import psycopg

from benchmarks.data import generated
from benchmarks.harness import Options, Table, ratio, timed
from benchmarks.serving import pgvector, wrk
from benchmarks.serving.contenders import Knnd
from benchmarks.serving.wire import Wire, encode
from benchmarks.serving.workload import Share, Workload
from benchmarks.suites.served import cities, embeddings
from knnd.model.packed import pack
from tests.postgres.instance import Postgres, find_programs
from tests.servers import Server

SECONDS = 1  # Of each of `--repeats` turns.
ALL = Share(100)
WRITES = "/indexes/points/vectors"
WRITES_A_SECOND, WRITERS = 1_000, 16
CHECKED_QUERIES = 300
_SIZE = "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class WHERE relname LIKE 'knnd%' AND relkind = 'r'"


def run(options: Options) -> None:
    cases = {
        "rates": rates,
        "reader": reader,
        "start": start,
        "tables-paced": partial(tables, 0.2, 1),
        "tables-unpaced": partial(tables, 0, 10),
        "pgvector-cities": partial(beside_pgvector, cities, 1),
        "pgvector-glosses": partial(beside_pgvector, fewer_embeddings, 0.98),
    }
    for name, case in cases.items():
        if options.wants(name):
            with Postgres() as postgres:
                case(postgres, options.repeats)


def new_url(postgres: Postgres) -> str:
    return postgres.url(postgres.new_database())


@contextmanager
def serving(workload: Workload, *flags: object, recall: float = 1) -> Iterator[Knnd]:
    with tempfile.TemporaryDirectory() as folder, Knnd(workload, folder, recall, flags) as server:
        server.ingest()
        server.wait_until_built()
        yield server


@contextmanager
def three_ways(postgres: Postgres, workload: Workload) -> Iterator[dict[str, Knnd]]:
    flags = {
        "embedded": (),
        "PostgreSQL": ("--database", new_url(postgres)),
        "two workers": ("--database", new_url(postgres), "--workers", 2),
    }
    with ExitStack() as stack:
        yield {name: stack.enter_context(serving(workload, *each)) for name, each in flags.items()}


def compare(table: Table, case: str, servers: dict[str, Knnd], path: str, bodies: list[bytes], *load: int) -> None:
    """The servers take turns, and the best turn counts."""
    connections, repeats = load
    best = dict.fromkeys(servers, 0.0)
    for _ in range(repeats):
        for name, server in servers.items():
            best[name] = max(best[name], wrk.post_in_turn(server.port, path, bodies, SECONDS, connections).rate)
            server.wait_until_built()
    embedded, one, two = best.values()
    table.add(case, connections, embedded, one, f"{one / embedded:.0%}", two, ratio(two / one))


def rates(postgres: Postgres, repeats: int) -> None:
    columns = ("request", "connections", "embedded", "PostgreSQL", "kept", "two workers", "against one")
    table, workload = Table("Requests a second", *columns), cities()
    with three_ways(postgres, workload) as servers:
        for server in servers.values():
            assert workload.recall(list(islice(server.answers(ALL), 100)), ALL) == 1
        bodies = [encode(servers["embedded"].body(query, None)) for query in workload.queries]
        for connections in (1, 16, 64):
            compare(table, "query", servers, Knnd.path, bodies, connections, repeats)
        for points, connections in ((1, 1), (1, 16), (1_000, 1)):
            bodies = replacements(workload, points, 200)
            compare(table, f"write of {points:,}", servers, WRITES, bodies, connections, repeats)


def replacements(workload: Workload, points: int, count: int) -> list[bytes]:
    random, stored = np.random.default_rng(0), len(workload.points)
    rows = (random.choice(stored, (2, points), replace=False) for _ in range(count))
    return [encode({"ids": ids, "vectors": pack(workload.points[others])}) for ids, others in rows]


def reader(postgres: Postgres, repeats: int) -> None:
    """Writes to an unrelated database show what comes merely from sharing the machine."""
    workload, url = cities(), new_url(postgres)
    with (
        serving(workload, "--database", url) as reading,
        serving(workload, "--database", new_url(postgres)) as unrelated,
        tempfile.TemporaryDirectory() as folder,
        Server(folder, "--database", url) as writing,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as writer,
    ):
        bodies = replacements(workload, 1, 3 * SECONDS * WRITES_A_SECOND)
        targets = {"none": None, "to another database": unrelated.port, "to another server": writing.port}
        for port in (unrelated.port, writing.port):
            writer.submit(write_steadily, port, bodies[:200]).result()
        seconds, reached = {name: [] for name in targets}, {name: [] for name in targets}
        for _ in range(repeats):
            for name, port in targets.items():
                reading.wait_until_built()
                written = writer.submit(write_steadily, port, bodies) if port else None
                time.sleep(SECONDS / 2)
                seconds[name] += query_times(reading, 2 * SECONDS)
                reached[name].append(written.result() if written else 0.0)
    table = Table("A reader under writes", "writes", "a second", "median, ms", "cost", "mean, ms", "cost", "p99, ms")
    for name, times in seconds.items():
        figures = [
            cell for of in (np.median, np.mean) for cell in (1000 * of(times), ratio(of(times) / of(seconds["none"])))
        ]
        table.add(name, statistics.mean(reached[name]), *figures, 1000 * np.percentile(times, 99))


def write_steadily(port: int, bodies: list[bytes]) -> float:
    """For as long as the bodies should take. Returns the rate that was reached."""
    began, seconds = time.monotonic(), len(bodies) / WRITES_A_SECOND

    def write(first: int) -> int:
        written = 0
        with closing(Wire(port)) as wire:
            for number in range(first, len(bodies), WRITERS):
                if (elapsed := time.monotonic() - began) > seconds:
                    break
                time.sleep(max(number / WRITES_A_SECOND - elapsed, 0))
                wire.call("POST", WRITES, bodies[number])
                written += 1
        return written

    with ThreadPoolExecutor(WRITERS) as threads:
        return sum(threads.map(write, range(WRITERS))) / seconds


def query_times(server: Knnd, seconds: float) -> list[float]:
    bodies, times = [encode(server.body(query, None)) for query in server.workload.queries], []
    with closing(Wire(server.port)) as wire:
        end = time.perf_counter() + seconds
        while (began := time.perf_counter()) < end:
            wire.call("POST", server.path, bodies[len(times) % len(bodies)])
            times.append(time.perf_counter() - began)
    return times


def start(postgres: Postgres, repeats: int) -> None:
    points, url = generated.uniform(1_000_000, 3).vectors, new_url(postgres)
    table = Table("A new server with 1M x 3 points, s", "ready", "first answer", "built")
    with serving(Workload("uniform", "euclidean", points, points[:1]), "--database", url):
        for _ in range(repeats):
            began = time.perf_counter()
            with tempfile.TemporaryDirectory() as folder, Server(folder, "--database", url) as server:
                ready = time.perf_counter() - began
                answer = server.http.post(Knnd.path, json={"vector": points[-1].tolist(), "k": 1}).json()
                answered = time.perf_counter() - began
                assert answer["neighbors"][0]["id"] == len(points) - 1
                server.wait_until_built("points")
                table.add(ready, answered, time.perf_counter() - began)


def tables(pause: float, rounds: int, postgres: Postgres, repeats: int) -> None:
    """The live data is the size of a backup. The tables count whole, with their indexes and dead rows."""
    points, url, step = generated.uniform(100_000, 32).vectors, new_url(postgres), 1_000
    workload = Workload("uniform", "euclidean", points, points[:1])
    table = Table("The tables under replacement", "times replaced", "MB written a second", "size")
    with (
        serving(workload, "--database", url) as server,
        psycopg.connect(url, autocommit=True) as connection,
        closing(Wire(server.port)) as wire,
    ):
        live = len(wire.call("GET", "/indexes/points/snapshot"))
        for part in range(1, repeats + 1):
            largest, began = 0, time.perf_counter()
            for write in range(rounds * len(points) // step):
                time.sleep(max(began + write * pause - time.perf_counter(), 0))
                first = write * step % len(points)
                body = {"ids": np.arange(first, first + step), "metadata": workload.metadata(first, first + step)}
                wire.call("POST", WRITES, body | {"vectors": pack(np.random.random((step, points.shape[1])))})
                largest = max(largest, connection.execute(_SIZE).fetchone()[0])
            table.add(part * rounds, rounds * live / 1e6 / (time.perf_counter() - began), ratio(largest / live))


def fewer_embeddings() -> Workload:
    whole = embeddings()
    return replace(whole, points=whole.points[:50_000])


def beside_pgvector(make_workload, recall: float, postgres: Postgres, repeats: int) -> None:
    workload, url = make_workload(), new_url(postgres)
    if not pgvector.is_installed(url):
        print(f"{workload.name}: pgvector is left out, because this PostgreSQL lacks it", file=sys.stderr)
        return
    peer = pgvector.Pgvector(workload, url, find_programs() / "pgbench")
    built = timed(peer.ingest).seconds
    with serving(workload, "--database", url, recall=recall) as server:
        server.load(ALL, 2 * SECONDS)  # A graph sets its beam from live queries.
        reached = workload.recall(list(islice(server.answers(ALL), CHECKED_QUERIES)), ALL)
        matched = peer.match(reached, CHECKED_QUERIES)
        turns = [(server.load(ALL, SECONDS).rate, peer.rate(SECONDS)) for _ in range(repeats)]
    own, other = np.max(turns, axis=0)
    columns = ("data", "knnd", "recall", "pgvector", "recall", "ef_search", "its build, s", "knnd's lead")
    table = Table("Single queries a second, beside pgvector", *columns)
    table.add(workload.name, own, f"{reached:.4f}", other, f"{matched:.4f}", peer.beam, built, ratio(own / other))
