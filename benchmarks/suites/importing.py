"""Importing each format over HTTP, until it is on disk and searchable, beside merely reading the file."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import psutil
import pyarrow as pa

from benchmarks.harness import Options, Table, ratio, timed
from knnd.model.arrays import Floats
from tests.servers import Server, temporary_server

_MEGABYTE = 1e6
_COPY_OPTIONS = {"csv": "FORMAT csv", "parquet": "FORMAT parquet", "jsonl": "FORMAT json"}


class Case(NamedTuple):
    format: str
    rows: int
    dimension: int
    shape: str = "columns"

    @property
    def name(self) -> str:
        return f"{self.format}, {self.rows:,} x {self.dimension:,}, {self.shape}"


CASES = [
    *(Case(kind, rows, 10) for kind in ("csv", "parquet", "jsonl", "npy") for rows in (100_000, 1_000_000)),
    *(Case("csv", rows, 3, "growth") for rows in (1_000_000, 3_000_000, 10_000_000)),
    Case("csv", 1_000_000, 10, "columns, text ids, CRLF"),
    Case("csv", 10_000, 784),
    *(Case("csv", 20, dimension, "wide") for dimension in (5_000, 20_000)),
    *(Case(kind, 30_000, 256, "vector") for kind in ("csv", "parquet", "jsonl")),
]


def run(options: Options) -> None:
    threads = max(options.threads)
    columns = ("File", "MB", "knnd, s", "Read alone, s", "Ratio", "Peak growth, MB", "Index, MB", "Ratio")
    table = Table(f"Import, {threads} threads", *columns)
    for case in CASES:
        if options.wants(case.name):
            with temporary_server("--threads", threads) as server:
                table.add(case.name, *_measure(server, case, server.folder / "file", threads, options.repeats))


def _measure(server: Server, case: Case, file: Path, threads: int, repeats: int) -> list[object]:
    _write(case._replace(rows=min(case.rows, 5_000)), file)
    _import(server, "warm", case, file)
    server.wait_until_built("warm")
    vectors = _write(case, file)
    with _growth(psutil.Process(server.process.pid)) as growth:
        ours = [timed(partial(_import, server, "data", case, file)).seconds]
        server.wait_until_built("data")
    stored = server.http.get("/indexes/data").json()
    last_id = f"point-{case.rows - 1}" if "ids" in case.shape else case.rows - 1
    assert stored["count"] == case.rows
    assert server.http.get(f"/indexes/data/vectors/{last_id}").json()["vector"] == vectors[-1].tolist()
    reads = [timed(partial(_read, case, file, threads)).seconds for _ in range(repeats)]
    for _ in range(repeats - 1):
        server.http.delete("/indexes/data").raise_for_status()
        ours.append(timed(partial(_import, server, "data", case, file)).seconds)
    size, peak = stored["memory_bytes"], growth()
    times = min(ours), min(reads), ratio(min(ours) / min(reads))
    return [file.stat().st_size / _MEGABYTE, *times, peak / _MEGABYTE, size / _MEGABYTE, ratio(peak / size)]


def _write(case: Case, file: Path) -> Floats:
    """Numbers with six decimals and, except in .npy, a label."""
    vectors = np.random.default_rng(0).normal(size=(case.rows, case.dimension)).round(6)
    if case.format == "npy":
        with file.open("wb") as output:
            np.save(output, vectors)
        return vectors
    if case.shape == "vector":
        columns = {"vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), case.dimension)}
    else:
        columns = {f"x{axis}": np.ascontiguousarray(values) for axis, values in enumerate(vectors.T)}
    ids = "'point-' || row AS id, " if "ids" in case.shape else ""
    line_end = r", NEW_LINE '\r\n'" if "CRLF" in case.shape else ""
    with duckdb.connect() as connection:
        connection.register("points", pa.table(columns | {"row": np.arange(case.rows)}))
        rows = f"SELECT {ids}* EXCLUDE row, 'class ' || row % 7 AS label FROM points"
        connection.execute(f"COPY ({rows}) TO '{file}' ({_COPY_OPTIONS[case.format]}{line_end})")
    return vectors


def _import(server: Server, name: str, case: Case, file: Path) -> None:
    params = {"format": case.format} | ({"id": "id"} if "ids" in case.shape else {})
    with file.open("rb") as content:
        blocks = iter(partial(content.read, 1 << 20), b"")
        headers = {"content-length": str(file.stat().st_size)}
        server.http.post(f"/indexes/{name}/import", params=params, content=blocks, headers=headers).raise_for_status()


def _read(case: Case, file: Path, threads: int) -> None:
    if case.format == "npy":
        np.load(file)
        return
    reader = {"csv": "read_csv", "parquet": "read_parquet", "jsonl": "read_ndjson"}[case.format]
    columns = "* REPLACE (vector::DOUBLE[] AS vector)" if case.shape == "vector" else "*"
    with duckdb.connect(config={"threads": threads}) as connection:
        connection.execute(f"CREATE TABLE points AS SELECT {columns} FROM {reader}('{file}')")


@contextmanager
def _growth(process: psutil.Process) -> Iterator[Callable[[], int]]:
    """How far resident memory rises, sampled every 5 ms."""
    samples, done = [process.memory_info().rss], threading.Event()

    def watch() -> None:
        while not done.wait(0.005):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield lambda: max(samples) - samples[0]
    finally:
        done.set()
        watcher.join()
