"""An index for each tenant: many small indexes in one server that may open only 1,024 files."""

import statistics
import sys
import tempfile
import time
from contextlib import closing

import numpy as np
import psutil

from benchmarks.harness import Options, Table, ratio, timed
from tests.metrics import scrape
from tests.servers import Server

COUNTS = {"2,000 indexes": 2_000, "10,000 indexes": 10_000}
POINTS, DIMENSION = 10, 8
LIMITED = ("sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", sys.executable, "-m", "knnd")  # The hard limit too.
IDLE_SECONDS = 3

Row = tuple[object, ...]


def run(options: Options) -> None:
    rows = [measure(count) for case, count in COUNTS.items() if options.wants(case)]
    tables = (
        Table("Create and write, median ms", "indexes", "first 500", "last 500", "ratio"),
        Table("At rest", "indexes", "open files", "KB each, resident", "KB each, counted", "idle CPU, %"),
        Table("Restart, s", "indexes", "ready after a kill", "clean stop", "ready after it"),
    )
    for position, table in enumerate(tables):
        for row in rows:
            table.add(*row[position])


def measure(count: int) -> list[Row]:
    vectors = np.random.default_rng(0).random((POINTS, DIMENSION)).tolist()
    with tempfile.TemporaryDirectory() as folder, closing(Server(folder, launcher=LIMITED)) as server:
        add_tenant(server.start(), "warm-up", vectors)
        come_to_rest(server)
        resident, counted = resident_bytes(server), counted_bytes(server)
        seconds = [add_tenant(server, f"tenant-{number}", vectors) for number in range(count)]
        first, last = statistics.median(seconds[:500]), statistics.median(seconds[-500:])
        idle = come_to_rest(server)
        open_files, resident = psutil.Process(server.process.pid).num_fds(), resident_bytes(server) - resident
        at_rest = open_files, resident / count / 1000, (counted_bytes(server) - counted) / count / 1000, idle
        server.kill()
        killed = timed(server.start).seconds
        check(server, count, vectors)
        stop, clean = timed(server.stop), timed(server.start).seconds
        assert stop.result == 0
        check(server, count, vectors)
    creating = 1000 * first, 1000 * last, ratio(last / first)
    return [(count, *row) for row in (creating, at_rest, (killed, stop.seconds, clean))]


def add_tenant(server: Server, name: str, vectors: list[list[float]]) -> float:
    began = time.perf_counter()
    server.http.post("/indexes", json={"name": name, "dimension": DIMENSION}).raise_for_status()
    body = {"vectors": vectors, "labels": [name] * POINTS}
    server.http.post(f"/indexes/{name}/vectors", json=body).raise_for_status()
    server.http.post(f"/indexes/{name}/query", json={"vector": vectors[0]}).raise_for_status()
    return time.perf_counter() - began


def come_to_rest(server: Server) -> float:
    """Returns the share of one core that the server then uses, in percent."""
    time.sleep(IDLE_SECONDS)
    return psutil.Process(server.process.pid).cpu_percent(IDLE_SECONDS)


def resident_bytes(server: Server) -> int:
    return psutil.Process(server.process.pid).memory_info().rss


def counted_bytes(server: Server) -> float:
    return scrape(server.http)["knnd_memory_used_bytes",]


def check(server: Server, count: int, vectors: list[list[float]]) -> None:
    assert [each["count"] for each in server.http.get("/indexes").json()["indexes"]] == [POINTS] * (count + 1)
    for name in (f"tenant-{number}" for number in range(0, count, 97)):
        answer = server.http.post(f"/indexes/{name}/classify", json={"vector": vectors[3]}).raise_for_status()
        assert answer.json()["label"] == name
