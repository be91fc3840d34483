"""Servers on one PostgreSQL, beside the embedded store and pgvector.

`--only` takes queries, writes, reader, start, tables-32, tables-3d, pgvector-cities and pgvector-glosses.
"""

import multiprocessing
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

import numpy as np
import psycopg

from benchmarks.data import generated
from benchmarks.harness import Options, Table, ratio
from benchmarks.serving import pgvector, wrk
from benchmarks.serving.closed_loop import read_reply
from benchmarks.serving.contenders import Knnd
from benchmarks.serving.wire import Wire, encode, head, is_whole_response
from benchmarks.serving.workload import Share, Workload
from benchmarks.suites.served import cities, embeddings
from knnd.model.packed import pack
from tests.postgres.instance import Postgres, find_programs
from tests.servers import Server

SECONDS = 3  # Of each of `--repeats` turns.
ALL = Share(100)
WRITES = "/indexes/points/vectors"
WRITES_A_SECOND, WRITERS = 1_000, 16
CHECKED_QUERIES = 1_000
ROOMY = {"shared_buffers": "1GB"}  # So that pgvector has all of its index in memory, as knnd does.
RATES = "request", "connections", "embedded", "PostgreSQL", "kept", "two workers", "against one"
_SIZE = "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class WHERE relname LIKE 'knnd%' AND relkind = 'r'"


def run(options: Options) -> None:
    cases = {
        "queries": queries,
        "writes": writes,
        "reader": reader,
        "start": start,
        "tables-32": partial(tables, 100_000, 32),
        "tables-3d": partial(tables, 1_000_000, 3),
        "pgvector-cities": partial(beside_pgvector, cities, 1),
        "pgvector-glosses": partial(beside_pgvector, fewer_embeddings, 0.98),
    }
    for name, case in cases.items():
        if options.wants(name):
            with Postgres(**(ROOMY if "pgvector" in name else {})) as postgres:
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
def joining(url: str, *flags: object) -> Iterator[Server]:
    """A further server on that database."""
    with tempfile.TemporaryDirectory() as folder, Server(folder, "--database", url, *flags) as server:
        yield server
        server.stop()


@contextmanager
def three_ways(postgres: Postgres, workload: Workload) -> Iterator[dict[str, Knnd]]:
    flags = {
        "embedded": (),
        "PostgreSQL": ("--database", new_url(postgres)),
        "two workers": ("--database", new_url(postgres), "--workers", 2),
    }
    with ExitStack() as stack:
        yield {name: stack.enter_context(serving(workload, *each)) for name, each in flags.items()}


def compare(
    table: Table, case: str, servers: dict[str, Knnd], path: str, bodies: list[bytes], connections: int, repeats: int
) -> None:
    """The servers take turns, and the best turn counts."""
    best = dict.fromkeys(servers, 0.0)
    for _ in range(repeats):
        for name, server in servers.items():
            best[name] = max(best[name], wrk.post_in_turn(server.port, path, bodies, SECONDS, connections).rate)
            server.wait_until_built()
    embedded, one, two = best.values()
    table.add(case, connections, embedded, one, f"{one / embedded:.0%}", two, ratio(two / one))


def queries(postgres: Postgres, repeats: int) -> None:
    table, workload = Table("Queries a second", *RATES), cities()
    with three_ways(postgres, workload) as servers:
        for server in servers.values():
            assert workload.recall(list(islice(server.answers(ALL), 100)), ALL) == 1
        bodies = [encode(servers["embedded"].body(query, None)) for query in workload.queries]
        for connections in (1, 16, 64):
            compare(table, "query", servers, Knnd.path, bodies, connections, repeats)


def writes(postgres: Postgres, repeats: int) -> None:
    table, workload = Table("Writes a second", *RATES), cities()
    with three_ways(postgres, workload) as servers:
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
        joining(url) as writing,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as writer,
    ):
        bodies = replacements(workload, 1, (SECONDS + 1) * WRITES_A_SECOND)
        targets = {"none": None, "to another database": unrelated.port, "to another server": writing.port}
        for port in (unrelated.port, writing.port):
            writer.submit(write_steadily, port, bodies[:200]).result()
        seconds, reached = {name: [] for name in targets}, {name: [] for name in targets}
        for _ in range(repeats):
            for name, port in targets.items():
                reading.wait_until_built()
                written = writer.submit(write_steadily, port, bodies) if port else None
                time.sleep(0.5)
                seconds[name] += query_times(reading, SECONDS)
                reached[name].append(written.result() if written else 0.0)
    table = Table("A reader under writes", "writes", "a second", "median, ms", "cost", "mean, ms", "cost", "p99, ms")
    for name, times in seconds.items():
        figures = [
            cell for of in (np.median, np.mean) for cell in (1000 * of(times), ratio(of(times) / of(seconds["none"])))
        ]
        table.add(name, statistics.mean(reached[name]), *figures, 1000 * np.percentile(times, 99))


def write_steadily(port: int, bodies: list[bytes]) -> float:
    """Returns the rate that was reached. One thread sends them all, to leave the cores to the servers."""
    with ExitStack() as stack:
        connections = [stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(WRITERS)]
        began = time.monotonic()
        for number, (body, connection) in enumerate(zip([*bodies, *[b""] * WRITERS], cycle(connections))):
            if number >= WRITERS:
                read_reply(connection, is_whole_response)
            if body:
                time.sleep(max(began + number / WRITES_A_SECOND - time.monotonic(), 0))
                connection.sendall(head("POST", WRITES, len(body)) + body)
        return len(bodies) / (time.monotonic() - began)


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
            with joining(url) as server:
                ready = time.perf_counter() - began
                answer = server.http.post(Knnd.path, json={"vector": points[-1].tolist(), "k": 1}).json()
                answered = time.perf_counter() - began
                assert answer["neighbors"][0]["id"] == len(points) - 1
                server.wait_until_built("points")
                table.add(ready, answered, time.perf_counter() - began)


def tables(count: int, dimension: int, postgres: Postgres, repeats: int) -> None:
    """The live data is the size of a backup. The tables count whole, with their indexes and dead rows."""
    points, url, step = generated.uniform(count, dimension).vectors, new_url(postgres), count // 100
    workload = Workload("uniform", "euclidean", points, points[:1])
    columns = "writers", "pause, s", "times replaced", "MB written a second", "size", "reloads"
    table, bodies = Table(f"The tables under replacement, {count:,} x {dimension}", *columns), []
    random = np.random.default_rng(0)
    for first in range(0, len(points), step):
        body = {"ids": np.arange(first, first + step), "metadata": workload.metadata(first, first + step)}
        bodies.append(encode(body | {"vectors": pack(random.random((step, points.shape[1])))}))

    def write(own: list[bytes], pause: float) -> None:
        with closing(Wire(server.port)) as wire:
            for body in own:
                time.sleep(pause)
                wire.call("POST", WRITES, body)

    with (
        serving(workload, "--database", url) as server,
        joining(url) as following,
        psycopg.connect(url, autocommit=True) as connection,
        ThreadPoolExecutor(8) as threads,
    ):
        live = len(following.http.get("/indexes/points/snapshot").content)
        for writers, pause, rounds in ((1, 0.1, 1), (1, 0, 5 * repeats), (8, 0, 5 * repeats)):
            largest, began, logged = 0, time.perf_counter(), len(following.log)
            busy = [threads.submit(write, bodies[each::writers] * rounds, pause) for each in range(writers)]
            while wait(busy, 0.05).not_done:
                largest = max(largest, connection.execute(_SIZE).fetchone()[0])
            for each in busy:
                each.result()
            rate, reloads = (
                rounds * live / 1e6 / (time.perf_counter() - began),
                following.log[logged:].count("loaded again"),
            )
            table.add(writers, pause, rounds, rate, f"{largest / live:.2f}x", reloads)


def fewer_embeddings() -> Workload:
    whole = embeddings()
    return replace(whole, points=whole.points[:50_000])


def beside_pgvector(make_workload, recall: float, postgres: Postgres, repeats: int) -> None:
    workload, url = make_workload(), new_url(postgres)
    if not pgvector.is_installed(url):
        print(f"{workload.name}: pgvector is left out, because this PostgreSQL lacks it", file=sys.stderr)
        return
    peer = pgvector.Pgvector(workload, url, find_programs() / "pgbench")
    peer.ingest()
    with serving(workload, "--database", url, recall=recall) as server:
        bodies = [encode(server.body(query, None)) for query in workload.queries]
        with closing(Wire(server.port)) as wire:
            wire.call("POST", "/indexes/points/snapshot")  # The workers load its search structure.
        with joining(url, "--workers", 2) as workers:
            workers.wait_until_built("points")
            reached = []
            for port in (server.port, workers.port):
                wrk.post_in_turn(port, Knnd.path, bodies, SECONDS)  # A graph sets its beam from live queries.
                with closing(Wire(port)) as wire:
                    answers = [server.ids(wire.post(Knnd.path, body)) for body in bodies[:CHECKED_QUERIES]]
                reached.append(workload.recall(answers, ALL))
            matched = peer.match(min(reached), CHECKED_QUERIES)
            one, two, other = take_turns(peer, (server.port, workers.port), bodies, repeats)
    columns = "data", "knnd", "two workers", "recall", "pgvector", "recall", "ef_search", "lead", "of two workers"
    ours, theirs = (one, two, f"{min(reached):.4f}"), (other, f"{matched:.4f}", peer.beam)
    table = Table("Single queries a second, beside pgvector", *columns)
    table.add(workload.name, *ours, *theirs, ratio(one / other), ratio(two / other))


def take_turns(peer: pgvector.Pgvector, ports: tuple[int, ...], bodies: list[bytes], repeats: int) -> list[float]:
    """The best rate of each port, and of the peer."""
    turns = [
        [*(wrk.post_in_turn(port, Knnd.path, bodies, SECONDS).rate for port in ports), peer.rate(SECONDS)]
        for _ in range(repeats)
    ]
    return np.max(turns, axis=0).tolist()
