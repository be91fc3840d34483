"""What the high-dimensional suites share: their data, and knnd's index in this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import knnd
from benchmarks.data.descriptors import sift
from benchmarks.data.high_dimensional import fashion_mnist, glosses
from benchmarks.data.sentences import minilm
from benchmarks.harness import Options
from knnd.search import build
from knnd.search.batch import search
from knnd.search.protocol import Neighbors, SearchParams, Structure, Tuning, VisibleRows
from knnd.search.space import Space

_MOST_ROUNDS = 12


@dataclass
class Case:
    name: str
    metric: str
    points: np.ndarray
    queries: np.ndarray

    @cached_property
    def space(self) -> Space:
        return Space(self.points.shape[1], self.metric, "float32")

    @cached_property
    def table(self) -> VisibleRows:
        return VisibleRows(self.points, np.zeros(len(self.points), np.int64), 0, False)

    @contextmanager
    def opened(self, metadata=None, **settings) -> Iterator:
        """`knnd.open`, with the points built into the index "points". Their ids are their rows."""
        with knnd.open() as db:
            db.create("points", self.points.shape[1], metric=self.metric, dtype="float32", **settings)
            db.write("points", self.points, ids=np.arange(len(self.points)), metadata=metadata)
            db.wait_until_built("points")
            yield db

    def build(self, tuning: Tuning, rows: np.ndarray | None = None, previous: Structure | None = None) -> Structure:
        rows = np.arange(len(self.points)) if rows is None else rows
        return build.best(self.space, tuning, self.points, rows, previous, lambda: False)

    def search(self, structure: Structure, queries: np.ndarray, request: SearchParams) -> Neighbors:
        return search(self.space, self.table, [structure], queries, request)

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        """Euclidean distances from the first queries to their `rows`. On unit vectors they rank as the cosine does."""
        pairs = zip(self.queries, rows, strict=False)
        return np.sort([np.linalg.norm(self.points[found] - query, axis=1) for query, found in pairs])


def real_cases(options: Options) -> Iterator[Case]:
    sources = ("glosses", "cosine", glosses, 100_000), ("fashion_mnist", "euclidean", fashion_mnist, 60_000)
    for name, metric, load, count in sources:
        if options.wants(name):
            vectors = load()
            yield Case(name, metric, vectors[:count], vectors[-10_000:])


def graph_cases(options: Options) -> Iterator[Case]:
    """The real cases, and two that nothing was tuned on."""
    yield from real_cases(options)
    if options.wants("SIFT"):
        yield Case("SIFT", "euclidean", *np.split(sift(), [-4_000]))
    if options.wants("MiniLM"):
        yield Case("MiniLM", "cosine", *np.split(minilm()["passage"], [-4_000]))


def settle(db, queries: np.ndarray, **options) -> None:
    """Send queries until the graph has learned their kind, and checks no more than 1% of them."""
    for _ in range(_MOST_ROUNDS):
        before = db.describe("points")["plan"]["checked_queries"]
        db.query_batch("points", queries, **options)
        if db.describe("points")["plan"]["checked_queries"] - before <= len(queries) // 100:
            return


def recall_of(found: np.ndarray, true: np.ndarray) -> float:
    """Both are sorted distances, a row for each query. Counted by distance, since real data has ties."""
    return float((found <= true[:, -1:] + 1e-6 * np.abs(true[:, -1:])).mean())
