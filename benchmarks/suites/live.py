"""Queries under a stream of replacements and under filters, in process, beside the same queries on a quiet index."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

import numpy as np

from benchmarks.data.high_dimensional import glosses
from benchmarks.harness import Options, Table, check_distances, race, ratio, timed, using_threads
from knnd.engine.database import Database
from knnd.engine.index import Index
from knnd.engine.writes import Write
from knnd.model.arrays import Floats, Mask
from knnd.model.settings import NewIndex
from knnd.search.protocol import SearchParams
from knnd.store import id_rules, metadata, reads
from knnd.store.filters.conditions import Filter
from knnd.store.filters.parser import parse_filter
from knnd.store.points import Columns
from knnd.store.protocol import Found

SHARES = (0.001, 0.01, 0.1, 0.5, 0.99)
LEVELS = 1000
STREAM_SECONDS = 10
SINGLES = 200
WRITERS = 8


class Case:
    """String ids and three fields: `bucket` is random, `band` follows the first coordinate, `label` is text."""

    def __init__(self, name: str, vectors: Floats, count: int, batch: int) -> None:
        self.name, self.vectors = name, vectors[:count].copy()
        self.queries, self.spare = vectors[count : count + batch], vectors[count + batch :]
        self.ids = id_rules.parse_ids([f"point-{i}" for i in range(count)], None)
        self.fields = {
            "bucket": np.random.default_rng(0).integers(0, LEVELS, count),
            "band": self.vectors[:, 0].argsort().argsort() * LEVELS // count,
        }

    @contextmanager
    def index(self) -> Iterator[Index]:
        pairs = zip(self.fields["bucket"].tolist(), self.fields["band"].tolist(), strict=True)
        texts = metadata.encode([{"label": f"c{bucket % 7}", "bucket": bucket, "band": band} for bucket, band in pairs])
        new = NewIndex(name="live", dimension=self.vectors.shape[1], dtype=self.vectors.dtype.name)
        with tempfile.TemporaryDirectory() as folder, closing(Database(folder)) as catalog:
            index = catalog.create(new, Write(self.ids, self.vectors, texts))
            index.wait_until_built()
            index.snapshot()
            yield index

    def check(self, index: Index, where: Filter | None = None, matching: Mask | None = None) -> None:
        candidates = self.vectors if matching is None else self.vectors[matching]
        expected = np.sort(np.linalg.norm(candidates - self.queries[0].astype(float), axis=1))[:10]
        check_distances(self.name, search(index, self.queries, where).distances[:10], expected)


def search(index: Index, queries: Floats, where: Filter | None = None) -> Found:
    return reads.neighbors(
        index.view, vectors=queries, request=SearchParams(k=10), where=where, columns=Columns(ids=True)
    )


def one_by_one(index: Index, queries: Floats, where: Filter | None = None) -> None:
    for i in range(SINGLES):
        search(index, queries[i : i + 1], where)


def mean_microseconds(index: Index, case: Case, seconds: float) -> tuple[float, float]:
    """For a query in a batch, and for a single one. Means, so that the slow moments count."""
    batches, singles, end = [], [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        batches.append(timed(partial(search, index, case.queries)).seconds / len(case.queries))
        singles.append(timed(partial(one_by_one, index, case.queries)).seconds / SINGLES)
    return 1e6 * float(np.mean(batches)), 1e6 * float(np.mean(singles))


@contextmanager
def replacing(index: Index, case: Case, per_write: int) -> Iterator[Callable[[], float]]:
    """Replace 1,000 points a second, durably. Yields a function that tells the rate reached."""
    stop, began, done = threading.Event(), time.perf_counter(), [0] * WRITERS

    def stream(writer: int) -> None:
        random, own_rows = np.random.default_rng(writer), np.arange(writer, len(case.vectors), WRITERS)
        while not stop.wait(began + (done[writer] * WRITERS + writer * per_write) / 1000 - time.perf_counter()):
            rows = random.choice(own_rows, per_write, replace=False)
            case.vectors[rows] = case.spare[random.integers(len(case.spare), size=per_write)]
            index.write(Write(case.ids.take(rows), case.vectors[rows]))
            done[writer] += per_write

    with ThreadPoolExecutor(WRITERS) as threads:
        streams = threads.map(stream, range(WRITERS))
        try:
            yield lambda: sum(done) / (time.perf_counter() - began)
        finally:
            stop.set()
            list(streams)


def time_replacements(index: Index, case: Case, table: Table) -> None:
    quiet = mean_microseconds(index, case, 1.5)
    for per_write in (10, 1):
        with replacing(index, case, per_write) as rate:
            busy = mean_microseconds(index, case, STREAM_SECONDS)
            reached = rate()
        case.check(index)
        cells = [cell for calm, slow in zip(quiet, busy, strict=True) for cell in (calm, slow, ratio(slow / calm))]
        table.add(case.name, per_write, reached, *cells)


def time_filters(index: Index, case: Case, table: Table, repeats: int) -> None:
    for path, values in case.fields.items():
        for share in SHARES:
            extras = []
            for nudge in range(9):  # Filters that match the same rows, but have not been seen.
                where = parse_filter({path: {"$lt": share * LEVELS - nudge / 10}})
                first, again = (timed(partial(search, index, case.queries[:1], where)).seconds for _ in range(2))
                extras.append((first - again) * 1e3 / (len(values) / 1e6))
            case.check(index, where, values < share * LEVELS)
            costs = []
            for work in (partial(search, index, case.queries), partial(one_by_one, index, case.queries)):
                times = race({"all": work, "some": partial(work, where)}, repeats)
                costs.append(ratio(times["some"].seconds / times["all"].seconds))
            table.add(case.name, path, f"{share:.1%}", *costs, float(np.median(extras)))


def run(options: Options) -> None:
    filters = Table("Filters", "Data", "Field", "Matching", "Batch", "Single", "New filter, ms per million points")
    columns = ("Batch quiet, us", "Batch busy", "Cost", "Single quiet, us", "Single busy", "Cost")
    streams = Table("Replacements", "Data", "Points a write", "Points a second", *columns)
    cases = (
        Case("uniform 1M x 3", np.random.default_rng(1).random((1_040_000, 3)), 1_000_000, 10_000),
        Case("glosses 100k x 256", glosses(), 100_000, 256),
    )
    with using_threads(1):
        for table, name in ((filters, "filters"), (streams, "replacements")):
            for case in cases:
                if options.wants(f"{name} {case.name}"):
                    with case.index() as index:
                        case.check(index, parse_filter({"label": "c0"}), case.fields["bucket"] % 7 == 0)
                        if table is filters:
                            time_filters(index, case, table, options.repeats)
                        else:
                            time_replacements(index, case, table)
