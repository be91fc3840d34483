"""Large indexes of embeddings: written, built, restarted and queried, with default settings. Linux only."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

import knnd
from benchmarks.data.generated import embedding_like
from benchmarks.harness import Options, Table, check_distances, ratio
from knnd.model.arrays import Floats
from tests.servers import Server, peak_rss

NAME = "scale"
SHAPES = {
    "200k x 384": (200_000, 384),
    "1M x 384": (1_000_000, 384),
    "200k x 768": (200_000, 768),
    "2M x 768": (2_000_000, 768),
}
PER_WRITE, QUERIES, K = 10_000, 16, 10


class Usage(NamedTuple):
    """What a process has used since its start."""

    cpu_seconds: float
    peak_bytes: int

    @classmethod
    def of(cls, process: psutil.Process) -> "Usage":
        return cls(sum(process.cpu_times()[:2]), peak_rss(process))


class Filled(NamedTuple):
    writing_seconds: float
    building_seconds: float  # After the last write.
    index_bytes: int
    usage: Usage
    expected: Floats  # Each query's distances.


class Restarted(NamedTuple):
    answered_at: float
    query_seconds: float
    usage: Usage


def queries_of(dimension: int) -> Floats:
    return embedding_like(QUERIES, dimension)


def writes(count: int, dimension: int) -> Iterator[tuple[Floats, dict[str, Any]]]:
    for start in range(0, count, PER_WRITE):
        numbers = range(start, start + PER_WRITE)
        metadata = [{"label": f"c{n % 100}", "year": 2000 + n % 25} for n in numbers]
        vectors = embedding_like(PER_WRITE, dimension, seed=2 + start)
        yield vectors, {"ids": [f"point-{n}" for n in numbers], "metadata": metadata}


def nearest_distances(queries: Floats, vectors: Floats) -> Floats:
    """By NumPy alone: float32 picks three times as many as are needed, and float64 measures them."""
    scores = np.einsum("ij,ij->i", vectors, vectors) - 2 * queries @ vectors.T
    candidates = vectors[scores.argpartition(3 * K, axis=1)[:, : 3 * K]].astype(np.float64)
    distances: Floats = np.linalg.norm(candidates - queries[:, None], axis=2)
    return distances


def fill(door: Any, process: psutil.Process, count: int, dimension: int) -> Filled:
    queries, distances, writing = queries_of(dimension), [], 0.0
    door.create(NAME, dimension, dtype="float32")
    for vectors, fields in writes(count, dimension):
        distances.append(nearest_distances(queries, vectors))
        began = time.monotonic()
        door.write(NAME, vectors, **fields)
        writing += (written := time.monotonic()) - began
    described = door.wait_until_built(NAME)
    building, expected = time.monotonic() - written, np.sort(np.hstack(distances))[:, :K]
    check_distances(NAME, door.query_batch(NAME, queries, k=K)["distances"], expected)
    door.snapshot(NAME)
    return Filled(writing, building, described["memory_bytes"], Usage.of(process), expected)


def ask(door: Any, process: psutil.Process, count: int, dimension: int, expected: Floats) -> Restarted:
    answers, times = [], []
    for query in queries_of(dimension):
        answers.append([neighbor["distance"] for neighbor in door.query(NAME, query, k=K)["neighbors"]])
        times.append((time.monotonic(), Usage.of(process).cpu_seconds))
    check_distances(NAME, np.array(answers), expected)
    assert door.wait_until_built(NAME)["count"] == count
    usage = Usage.of(process)._replace(cpu_seconds=times[0][1])
    return Restarted(times[0][0], float(np.median(np.diff([at for at, _ in times]))), usage)


def through_server(folder: Path, step: Callable[..., Any], *arguments: object) -> Any:
    with closing(Server(folder).start()) as server, knnd.Client(server.url, timeout=None) as door:
        result = step(door, psutil.Process(server.process.pid), *arguments)
        server.stop()
        return result


def through_open(folder: Path, step: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(in_this_process, folder, step, *arguments).result()


def in_this_process(folder: Path, step: Callable[..., Any], *arguments: object) -> Any:
    with knnd.open(folder) as door:
        return step(door, psutil.Process(), *arguments)


def measure(through: Callable[..., Any], count: int, dimension: int) -> tuple[object, ...]:
    with tempfile.TemporaryDirectory() as folder:
        filled: Filled = through(Path(folder), fill, count, dimension)
        began = time.monotonic()
        restarted: Restarted = through(Path(folder), ask, count, dimension, filled.expected)
    peaks = [ratio(each.usage.peak_bytes / filled.index_bytes) for each in (filled, restarted)]
    loading = filled.writing_seconds, filled.building_seconds, filled.usage.cpu_seconds, peaks[0]
    restart = restarted.answered_at - began, restarted.usage.cpu_seconds, peaks[1]
    return filled.index_bytes / 1e6, *loading, *restart, 1e3 * restarted.query_seconds


def run(options: Options) -> None:
    columns = ("Index, MB", "Write, s", "Build, s", "CPU, s", "Peak", "Restart, s", "CPU, s", "Peak", "Query, ms")
    table = Table("Scale", "Points", "Door", *columns)
    for shape, (count, dimension) in SHAPES.items():
        for door, through in (("Client", through_server), ("open", through_open)):
            if options.wants(f"{shape} {door}"):
                table.add(shape, door, *measure(through, count, dimension))
