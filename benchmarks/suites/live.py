"""Single queries under a stream of one-point writes, and under filters, beside the same queries without."""

import itertools
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import knnd
from benchmarks.data.generated import embedding_like, uniform
from benchmarks.embedding_cases import recall_of
from benchmarks.harness import Options, Table, check_distances, race, ratio
from benchmarks.serving.wire import Wire
from knnd.model.arrays import Floats, Ints
from tests.servers import temporary_server

NAME = "live"
RATE, WRITERS = 1_000, 8
QUIET_SECONDS, BUSY_SECONDS = 0.3, 2
BUCKETS = 1_000
SHARES = (0.001, 0.01, 0.1, 0.5, 0.99)
TENTH = {"bucket": {"$lt": BUCKETS // 10}}
SPARE, QUERIES = 20_000, 1_000


class Case(NamedTuple):
    count: int  # type: ignore[assignment]
    dimension: int
    recall: float = 1.0


CASES = {"tree, 1M x 3": Case(1_000_000, 3), "scan, 100k x 256": Case(100_000, 256)}
CASES["graph, 100k x 256"] = Case(100_000, 256, 0.95)


def fields(numbers: Ints) -> dict[str, Any]:
    """String ids and three metadata fields, which follow from the points' numbers."""
    metadata = [{"label": f"c{n % 7}", "bucket": n * 7919 % BUCKETS, "year": 2000 + n % 25} for n in numbers.tolist()]
    return {"ids": [f"point-{n}" for n in numbers.tolist()], "metadata": metadata}


def stream(writers: list[Callable[..., object]], numbers: Ints, vectors: Floats) -> float:
    """Write these points one at a time, at `RATE` if the writers can keep up. Returns the rate reached."""
    writes = [{"vectors": vectors[at : at + 1], **fields(numbers[at : at + 1])} for at in range(len(numbers))]
    began = time.perf_counter()

    def work(writer: int) -> None:
        for at in range(writer, len(writes), len(writers)):
            time.sleep(max(0, began + at / RATE - time.perf_counter()))
            writers[writer](**writes[at])

    with ThreadPoolExecutor(len(writers)) as threads:
        list(threads.map(work, range(len(writers))))
    return len(writes) / (time.perf_counter() - began)


def stream_over_http(port: int, numbers: Ints, vectors: Floats) -> float:
    def write(wire: Wire, **body: Any) -> None:
        wire.call("POST", f"/indexes/{NAME}/vectors", body)

    return stream([partial(write, Wire(port)) for _ in range(WRITERS)], numbers, vectors)


@contextmanager
def opened() -> Iterator[tuple[Any, Callable[..., Any]]]:
    """A door, and a way to start a stream of writes. Here the writers are threads of the process that queries."""
    with tempfile.TemporaryDirectory() as folder, knnd.open(folder) as door, ThreadPoolExecutor(1) as thread:
        yield door, partial(thread.submit, stream, [partial(door.write, NAME)] * WRITERS)


@contextmanager
def served() -> Iterator[tuple[Any, Callable[..., Any]]]:
    """Here they have a process of their own, as the server has."""
    spawn = multiprocessing.get_context("spawn")
    with temporary_server() as server, ProcessPoolExecutor(1, spawn) as process, knnd.Client(server.url) as door:
        yield door, partial(process.submit, stream_over_http, server.port)


class Live:
    """An index behind a door, and a copy of its vectors to check the answers by."""

    def __init__(self, case: Case, door: Any, start_stream: Callable[..., Any]) -> None:
        self.case, self.door, self.start_stream = case, door, start_stream
        total, self.random = case.count + SPARE + QUERIES, np.random.default_rng(0)
        data = uniform(total, case.dimension).vectors if case.dimension < 32 else embedding_like(total, case.dimension)
        self.vectors, self.spare, self.queries = np.split(data, [case.count, -QUERIES])
        door.create(NAME, case.dimension, dtype=data.dtype.name, recall=case.recall)
        door.write(NAME, self.vectors, **fields(np.arange(case.count)))
        door.wait_until_built(NAME)
        self.under_writes({}, is_new=False, seconds=0.2)

    def query_seconds(self, options: dict[str, Any], is_over: Callable[[], bool]) -> float:
        """The mean, so that the slow moments count."""
        began = time.perf_counter()
        for done, query in enumerate(itertools.cycle(self.queries), 1):
            self.door.query(NAME, query, k=10, **options)
            if not done % 16 and is_over():
                break
        return (time.perf_counter() - began) / done

    def quiet_seconds(self, options: dict[str, Any]) -> float:
        end = time.perf_counter() + QUIET_SECONDS
        return self.query_seconds(options, lambda: time.perf_counter() > end)

    def under_writes(self, options: dict[str, Any], is_new: bool, seconds: float) -> tuple[float, float]:
        """The seconds of a query, and the writes a second."""
        count, stored = int(RATE * seconds), len(self.vectors)
        numbers = np.arange(stored, stored + count) if is_new else self.random.choice(stored, count, replace=False)
        vectors, self.spare = self.spare[:count], np.roll(self.spare, -count, axis=0)
        writing = self.start_stream(numbers, vectors)
        query_seconds = self.query_seconds(options, writing.done)
        self.vectors = np.concatenate([self.vectors, vectors]) if is_new else self.vectors
        self.vectors[numbers] = vectors
        self.check(vectors[-1], BUCKETS // 10 if options else None)
        self.check_recall(options)
        return query_seconds, writing.result()

    def check(self, query: Floats, buckets: int | None) -> None:
        where = None if buckets is None else {"bucket": {"$lt": buckets}}
        found = self.door.query(NAME, query, k=10, filter=where, exact=True)["neighbors"]
        matching = self.vectors[np.arange(len(self.vectors)) * 7919 % BUCKETS < (buckets or BUCKETS)]
        expected = np.sort(np.linalg.norm(matching - query.astype(float), axis=1))[:10]
        check_distances(NAME, np.array([neighbor["distance"] for neighbor in found]), expected)

    def check_recall(self, options: dict[str, Any]) -> None:
        def distances(**more: Any) -> Floats:
            answers = (self.door.query(NAME, query, k=10, **options, **more) for query in self.queries[:200])
            return np.array([[each["distance"] for each in answer["neighbors"]] for answer in answers])

        assert recall_of(distances(), distances(exact=True)) >= self.case.recall - 0.02


def time_writes(live: Live) -> Iterator[tuple[object, ...]]:
    for options in ({}, {"filter": TENTH}):
        live.door.wait_until_built(NAME)
        quiet = min(live.quiet_seconds(options) for _ in range(2))
        (new, rate), (replaced, other_rate) = (live.under_writes(options, each, BUSY_SECONDS) for each in (True, False))
        costs = ratio(new / quiet), ratio(replaced / quiet)
        yield "10%" if options else "none", 1e6 * quiet, *costs, min(rate, other_rate)


def time_filters(live: Live, repeats: int) -> Iterator[tuple[object, ...]]:
    def singles(where: dict[str, Any] | None) -> None:
        for query in live.queries[:200]:
            live.door.query(NAME, query, k=10, filter=where)

    def batch(where: dict[str, Any] | None) -> None:
        live.door.query_batch(NAME, live.queries, k=10, filter=where)

    for share in SHARES:
        where = {"bucket": {"$lt": round(share * BUCKETS)}}
        live.check(live.queries[0], round(share * BUCKETS))
        races = (race({"all": partial(work, None), "some": partial(work, where)}, repeats) for work in (batch, singles))
        yield f"{share:.1%}", *(ratio(times["some"].seconds / times["all"].seconds) for times in races)


def run(options: Options) -> None:
    writes = Table(
        "Under writes", "Index", "Door", "Filter", "Quiet, us", "New points", "Replacements", "Writes a second"
    )
    for (name, case), (door, opening) in itertools.product(CASES.items(), {"open": opened, "Client": served}.items()):
        if options.wants(f"writes {name} {door}"):
            with opening() as doors:
                for row in time_writes(Live(case, *doors)):
                    writes.add(name, door, *row)
    filters = Table("Filters", "Index", "Matching", "Batch", "Single")
    for name, case in CASES.items():
        if case.recall == 1 and options.wants(f"filters {name}"):
            with opened() as doors:
                for row in time_filters(Live(case, *doors), options.repeats):
                    filters.add(name, *row)
