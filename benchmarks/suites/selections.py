"""Searches that select: one tenant of many, groups, and diversity."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import knnd
from benchmarks.harness import Options, Table, ratio, timed
from tests.servers import Server

TENANTS, K, QUERIES = 1_000, 10, 200
CHUNKS = 20  # Of each document; they lie close together.
SIZES = {"100k x 2": (100_000, 2), "100k x 384": (100_000, 384), "1M x 384": (1_000_000, 384)}
WRITE = 50_000

FILTERS: dict[str, Callable[[int], dict[str, Any]]] = {
    "one tenant": lambda n: {"tenant": f"t{n}"},
    "one tenant, and a range": lambda n: {"tenant": f"t{n}", "year": {"$gte": 2010}},
    "$in, two tenants": lambda n: {"tenant": {"$in": [f"t{n}", f"t{(n + 500) % TENANTS}"]}},
    "one document": lambda n: {"document": n},
}
SELECTIONS: dict[str, dict[str, Any]] = {
    "group_by document": {"group_by": "document"},
    "group_by document, size 3": {"group_by": "document", "group_size": 3},
    "group_by tenant": {"group_by": "tenant"},
    "group_by tenant, size 3": {"group_by": "tenant", "group_size": 3},
    "group_by year, size 3": {"group_by": "year", "group_size": 3},
    "diversity 0.5": {"diversity": 0.5},
}


class Corpus:
    """An index of documents in chunks. Tenants and years are drawn for each chunk, so their rows are scattered."""

    def __init__(self, db: Any, count: int, dimension: int) -> None:
        rng, self.db, self.count = np.random.default_rng(0), db, count
        self.fields = {
            "document": np.arange(count) // CHUNKS,
            "tenant": rng.integers(TENANTS, size=count),
            "year": rng.integers(2000, 2020, size=count),
        }
        self.vectors = np.empty((count, dimension), np.float32)
        db.create("chunks", dimension, dtype="float32")
        for start in range(0, count, WRITE):
            some = slice(start, start + WRITE)
            centres = rng.standard_normal((WRITE // CHUNKS, dimension), np.float32).repeat(CHUNKS, axis=0)
            self.vectors[some] = centres + rng.random((WRITE, dimension), np.float32) - 0.5
            rows = zip(*(values[some].tolist() for values in self.fields.values()), strict=True)
            objects = [{"document": document, "tenant": f"t{tenant}", "year": year} for document, tenant, year in rows]
            db.write("chunks", self.vectors[some], metadata=objects)
        self.queries = rng.standard_normal((TENANTS, dimension), np.float32)
        while db.describe("chunks")["building"]:
            time.sleep(0.1)

    def ask(self, number: int, **options: Any) -> list[int]:
        return [each["id"] for each in self.db.query("chunks", self.queries[number], k=K, **options)["neighbors"]]

    def ranked(self, number: int, rows: np.ndarray) -> np.ndarray:
        """These rows by their float64 distance from a query."""
        query = self.queries[number].astype(np.float64)
        gaps = (self.vectors[piece] - query for piece in np.array_split(rows, 1 + len(rows) // 512))
        return rows[np.argsort(np.concatenate([np.einsum("ij,ij->i", gap, gap) for gap in gaps]), kind="stable")]


def run(options: Options) -> None:
    for name, size in SIZES.items():
        if options.wants(name):
            with knnd.open() as db:
                time_filters(name, corpus := Corpus(db, *size))
                if corpus.count < 1_000_000:
                    time_selections(f"{name}, in process", corpus)
    if options.wants(name := "100k x 2"):
        with tempfile.TemporaryDirectory() as folder, Server(folder) as server, knnd.Client(server.url) as client:
            time_selections(f"{name}, through Client", Corpus(client, *SIZES[name]))


def time_filters(case: str, corpus: Corpus) -> None:
    table = Table(f"Another filter in each query, {case}, ms", "Filter", "Matches", "Median", "p99")
    assert (
        corpus.ask(7, filter={"tenant": "t7"})
        == corpus.ranked(7, np.flatnonzero(corpus.fields["tenant"] == 7))[:K].tolist()
    )
    for name, of in FILTERS.items():
        matches = corpus.db.list_points("chunks", filter=of(TENANTS - 1), limit=0)["total"]
        seconds = [timed(partial(corpus.ask, number, filter=of(number))).seconds for number in range(TENANTS)]
        table.add(name, matches, *(1e3 * np.percentile(seconds, [50, 99])).tolist())


def time_selections(case: str, corpus: Corpus) -> None:
    table = Table(f"Groups and diversity, {case}, mean ms", "Search", "It", "Plain query", "Ratio")
    ranked = corpus.ranked(0, np.arange(corpus.count))
    for name, options in SELECTIONS.items():
        found = corpus.ask(0, **options)
        if "group_by" in options:
            values = corpus.fields[options["group_by"]][ranked]
            groups = list(dict.fromkeys(values[:10_000].tolist()))[:K]
            assert found == [row for group in groups for row in ranked[values == group][: options.get("group_size", 1)]]
        pairs = [
            (timed(partial(corpus.ask, number, **options)).seconds, timed(partial(corpus.ask, number)).seconds)
            for number in range(1, 1 + QUERIES)
        ]
        selecting, plain = (1e3 * statistics.mean(column) for column in zip(*pairs, strict=True))
        table.add(name, selecting, plain, ratio(selecting / plain))
