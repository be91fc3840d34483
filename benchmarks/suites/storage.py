"""What durability costs: writes, snapshots and restarts as an index grows, beside what the disk itself takes."""

import itertools
import os
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import Options, Table, race, ratio, timed
from knnd.engine.database import Database
from knnd.engine.index import Index
from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.engine.writes import Write
from knnd.model.settings import NewIndex
from knnd.resources import threads
from knnd.storage.directory.connection import PRAGMAS
from knnd.storage.directory.index_files import IndexFiles
from knnd.storage.directory.reserve import DiskReserve
from knnd.store import metadata
from knnd.store.points import Points
from knnd.store.protocol import Change
from knnd.store.texts import Texts
from tests.servers import Server
from tests.storage.disks import WatchedDisk

SHAPES = {"10k x 3": (10_000, 3), "1M x 3": (1_000_000, 3), "10M x 3": (10_000_000, 3), "100k x 256": (100_000, 256)}
ON_DEMAND = SnapshotPolicy(poll_seconds=3600)  # So that no snapshot falls into a timing that is not about one.
WRITES, WRITERS = 300, 32

Row = tuple[object, ...]


def run(options: Options) -> None:
    rows = [measure(case, *shape, options.repeats) for case, shape in SHAPES.items() if options.wants(case)]
    tables = (
        Table("One-point write, median ms", "points", "knnd", "bare commit", "ratio", f"{WRITERS} writers, a second"),
        Table("Moving all points, s", "points", "MB", "copy", "bulk write", "snapshot", "download", "restore"),
        Table("Restart", "points", "index MB", "process MB", "ready, s", "ready after a kill, s", "changes replayed"),
    )
    for position, table in enumerate(tables):
        for row in rows:
            table.add(*row[position])


def measure(case: str, count: int, dimension: int, repeats: int) -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, points = Path(name), generated(np.arange(count), dimension)
        with closing(Database(folder / "data", policy=ON_DEMAND)) as catalog:
            index = catalog.create(NewIndex(name="points", dimension=dimension, dtype=points.vectors.dtype.name))
            bulk = timed(lambda: index.write(points)).seconds
            index.wait_until_built()
            moving = moving_all_points(catalog, folder, bulk, repeats)
            writing = one_point_writes(index, folder)
            index.wait_until_built()
        return [(case, *row) for row in (writing, moving, restarts(folder, count, dimension))]


def generated(numbers: np.ndarray, dimension: int) -> Write:
    """String ids of 12 bytes, and three metadata fields."""
    random = np.random.default_rng(int(numbers[0]))
    ids = np.full((len(numbers), 12), ord("p"), np.uint8)
    for place in range(1, 12):
        ids[:, -place] = ord("0") + numbers // 10 ** (place - 1) % 10
    kinds = range(min(len(numbers), 50_000))
    objects = metadata.encode([{"label": f"c{n % 100}", "year": 2000 + n % 25, "score": n / 1000} for n in kinds])
    vectors = random.random((len(numbers), dimension), np.float64 if dimension < 100 else np.float32)
    texts = objects.take(random.integers(len(objects), size=len(numbers)))
    return Write(Texts(ids.ravel(), np.arange(0, ids.size + 1, 12)), vectors, texts)


def replacements(stored: int, dimension: int, count: int) -> list[Write]:
    all_at_once = generated(np.random.default_rng(count).choice(stored, count), dimension)
    ids, vectors, texts = all_at_once.ids, all_at_once.vectors, all_at_once.metadata
    return [Write(ids.slice(at, at + 1), vectors[at : at + 1], texts.slice(at, at + 1)) for at in range(count)]


def one_point_writes(index: Index, folder: Path) -> Row:
    """The floor is an insert into an SQLite file with the same guarantees. The two take turns."""
    shape = index.view.count(), index.view.space.dimension
    with closing(sqlite3.connect(folder / "floor.sqlite", isolation_level=None)) as database:
        for statement in (*(f"PRAGMA {pragma}" for pragma in PRAGMAS), "CREATE TABLE log (record BLOB)"):
            database.execute(statement)
        own, floor = [], []
        for write in replacements(*shape, WRITES):
            own.append(seconds(index.write, write))
            floor.append(seconds(database.execute, "INSERT INTO log VALUES (?)", (write.vectors.tobytes(),)))
    many = replacements(*shape, 10 * WRITES)
    with ThreadPoolExecutor(WRITERS) as writers:
        together = timed(lambda: list(writers.map(index.write, many))).seconds
    own, floor = statistics.median(own), statistics.median(floor)
    return 1000 * own, 1000 * floor, ratio(own / floor), len(many) / together


def seconds(work: Callable[..., object], *arguments: object) -> float:
    return timed(lambda: work(*arguments)).seconds


def moving_all_points(catalog: Database, folder: Path, bulk: float, repeats: int) -> Row:
    """The floor is writing the snapshot's bytes from memory to a file, and syncing it."""
    index, backup = catalog.get("points"), folder / "backup"
    blocks = list(index.export())

    def copy() -> None:
        with backup.with_suffix(".new").open("wb") as file:
            file.writelines(blocks)
            os.fsync(file.fileno())
        backup.with_suffix(".new").replace(backup)

    best = race({"copy": copy, "snapshot": index.snapshot, "download": lambda: sum(map(len, index.export()))}, repeats)
    restored = timed(lambda: catalog.restore("copy", backup, replace=False))
    assert restored.result.view.count() == index.view.count()
    catalog.drop("copy")
    copying, *others = (each.seconds for each in best.values())
    beside_copy = (f"{each:.3g} ({ratio(each / copying)})" for each in (bulk, *others, restored.seconds))
    return backup.stat().st_size / 1e6, copying, *beside_copy


def restarts(folder: Path, count: int, dimension: int) -> Row:
    """From the start of a server process to its first answer: after a clean stop, and with the longest log."""
    with closing(Server(folder, "--threads", threads.thread_count())) as server:
        clean = until_first_answer(server, dimension)
        server.wait_until_built("points")
        memory = server.http.get("/indexes/points").json()["memory_bytes"]
        resident = psutil.Process(server.process.pid).memory_info().rss
        server.kill()
        replayed = fill_the_log(server.data_dir, replacements(count, dimension, 10 * WRITES))
        killed = until_first_answer(server, dimension)
        assert server.http.get("/indexes/points").json()["count"] == count
    return memory / 1e6, resident / 1e6, clean, killed, replayed


def until_first_answer(server: Server, dimension: int) -> float:
    began = time.perf_counter()
    server.start().http.post("/indexes/points/query", json={"vector": [0.5] * dimension}).raise_for_status()
    return time.perf_counter() - began


def fill_the_log(data_dir: Path, writes: list[Write]) -> int:
    """Put as many one-point changes in the log as there can be before a snapshot is due, without the wait for syncs."""
    disk = WatchedDisk()
    files = IndexFiles(disk, next(data_dir.glob("indexes/*")), DiskReserve(disk, data_dir / "knnd.reserve"))
    with closing(files), files.recover() as (snapshot, _, _):
        for write in itertools.cycle(writes):
            files.append(
                Change(snapshot.state, written=Points(write.ids, write.vectors, write.metadata)), snapshot.state
            )
            if SnapshotPolicy().log_is_long(*files.size):
                break
    return files.size.log_changes
