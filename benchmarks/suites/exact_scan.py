"""Exact search in many dimensions through `knnd.open`, beside faiss's flat index."""

from collections.abc import Iterator

import faiss
import numpy as np

from benchmarks.data.descriptors import sift
from benchmarks.data.generated import embedding_like
from benchmarks.data.sentences import minilm
from benchmarks.embedding_cases import Case, real_cases
from benchmarks.exact_engines import pause_for_threads
from benchmarks.harness import Options, Table, check_distances, race, ratio, using_threads

_BATCH, _SINGLES = 1_024, 20


def run(options: Options) -> None:
    columns = ("data", "threads", "batch", "batch, k = 1,000", "one at a time", "memory")
    table = Table("Exact search, microseconds a query: knnd / faiss flat", *columns)
    for case in _cases(options):
        with case.opened() as db:
            memory = f"{db.describe('points')['memory_bytes'] / case.points.nbytes:.2f}x"
            flat = (faiss.IndexFlatIP if case.metric == "cosine" else faiss.IndexFlatL2)(case.points.shape[1])
            flat.add(case.points)
            db.query_batch("points", case.queries[-_SINGLES:], k=10)
            for threads in options.threads:
                with using_threads(threads):
                    cells = [_race(case, options, **each) for each in _contenders(db, flat, case.queries)]
                table.add(case.name, threads, *cells, memory)


def _cases(options: Options) -> Iterator[Case]:
    yield from real_cases(options)
    if options.wants(name := "SIFT"):
        yield Case(name, "euclidean", *np.split(sift(), [-_BATCH]))
    for kind in ("passage", "question"):
        if options.wants(name := f"MiniLM {kind}s"):
            vectors = minilm()
            yield Case(name, "cosine", vectors["passage"][:-_BATCH], vectors[kind][-_BATCH:])
    if options.wants(name := "generated, 20k x 1,536"):
        yield Case(name, "euclidean", *np.split(embedding_like(20_000 + _BATCH, 1_536, clusters=100), [20_000]))


def _contenders(db, flat: faiss.Index, queries: np.ndarray) -> Iterator[dict]:
    batch, singles = queries[:_BATCH], queries[:_SINGLES]
    for k in (10, 1_000):
        yield {
            "theirs": lambda k=k: flat.search(batch, k)[1],
            "ours": lambda k=k: db.query_batch("points", batch, k=k)["ids"],
        }
    yield {
        "theirs": lambda: [flat.search(query[None], 10)[1][0] for query in singles],
        "ours": lambda: [[found["id"] for found in db.query("points", query, k=10)["neighbors"]] for query in singles],
    }


def _race(case: Case, options: Options, **contenders) -> str:
    theirs, ours = race(contenders, options.repeats, pause_for_threads()).values()
    found, expected = np.array(ours.result), np.array(theirs.result)
    queries, _ = differing = np.nonzero(found != expected)  # Ties, and what float32 cannot tell apart.
    lengths = (np.linalg.norm(case.points[ids[differing]] - case.queries[queries], axis=1) for ids in (found, expected))
    check_distances(case.name, *lengths, 1e-4)
    times = " / ".join(f"{run.seconds / len(run.result) * 1e6:,.0f}" for run in (ours, theirs))
    return f"{times}, {ratio(theirs.seconds / ours.seconds)}"
