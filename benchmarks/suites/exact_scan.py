"""Exact search in many dimensions, beside faiss's flat index and beside knnd's own plain scan."""

from functools import partial

import faiss
import numpy as np

from benchmarks.data.generated import embedding_like
from benchmarks.data.high_dimensional import glosses
from benchmarks.embedding_cases import Case, real_cases
from benchmarks.harness import Options, Table, check_distances, race, ratio, using_threads
from knnd.search.protocol import SearchParams, Tuning
from knnd.search.tree.building import Shape, build_tree

_BATCH, _SINGLES = 1_024, 30
_BRUTE = Tuning("brute")


def run(options: Options) -> None:
    columns = ("data", "threads", "k", "queries", "faiss flat", "knnd", "lead")
    table = Table("Exact search, microseconds a query", *columns)
    for case in real_cases(options):
        _beside_faiss(table, case, options, (10, 1_000) if case.name == "glosses" else (10,))
    if options.wants("wide"):
        vectors = embedding_like(20_000 + _BATCH, 1_536, clusters=100)
        _beside_faiss(
            table, Case("wide 20k x 1,536", "euclidean", vectors[:-_BATCH], vectors[-_BATCH:]), options, (10,)
        )
    if options.wants("awkward"):
        _beside_plain_scan(options)


def _beside_faiss(table: Table, case: Case, options: Options, ks: tuple[int, ...]) -> None:
    flat = (faiss.IndexFlatIP if case.metric == "cosine" else faiss.IndexFlatL2)(case.space.dimension)
    flat.add(case.points)
    scan, batch, singles = case.build(_BRUTE), case.queries[:_BATCH], case.queries[:_SINGLES]

    def faiss_one_by_one(k: int) -> np.ndarray:
        return np.array([flat.search(query, k)[1][0] for query in singles[:, None]])

    for threads, k in ((threads, k) for threads in options.threads for k in ks):
        in_batch = {
            "faiss": lambda k=k: flat.search(batch, k)[1],
            "knnd": lambda k=k: case.search(scan, batch, SearchParams(k)).rows.reshape(-1, k),
        }
        alone = {
            "faiss": partial(faiss_one_by_one, k),
            "knnd": partial(case.one_by_one, scan, singles, SearchParams(k)),
        }
        for form, contenders in (("batch", in_batch), ("single", alone)):
            with using_threads(threads):
                theirs, ours = race(contenders, options.repeats).values()
            check_distances(case.name, case.lengths(ours.result), case.lengths(theirs.result), 1e-4)
            times = (run.seconds / len(run.result) * 1e6 for run in (theirs, ours))
            table.add(case.name, threads, k, form, *times, ratio(theirs.seconds / ours.seconds))


def _beside_plain_scan(options: Options) -> None:
    table = Table("Data that quantises badly, 30k x 256, one thread", "data", "queries", "plain scan", "knnd", "lead")
    base, random = glosses()[:30_256], np.random.default_rng(0)
    shapes = {
        "one dimension 100x wider": base * np.r_[100, np.ones(255)],
        "1% outliers": base * np.where(random.random((len(base), 1)) < 0.01, 1e6, 1),
        "offset of 1,000": base + 1_000,
        "two tight clusters": base + random.choice([-1e4, 1e4], (len(base), 1)),
    }
    for name, vectors in shapes.items():
        case = Case(name, "euclidean", *np.split(vectors.astype(np.float32), [30_000]))
        parts = {"plain": build_tree(case.space, Shape("brute"), case.points, np.arange(30_000))}
        parts["knnd"] = case.build(_BRUTE)
        for form, count, answer in (("batch", 256, case.search), ("single", _SINGLES, case.one_by_one)):
            contenders = {
                key: partial(answer, part, case.queries[:count], SearchParams(10)) for key, part in parts.items()
            }
            with using_threads(1):
                plain, ours = race(contenders, options.repeats).values()
            np.testing.assert_array_equal(*(getattr(run.result, "rows", run.result) for run in (plain, ours)))
            times = (run.seconds / count * 1e6 for run in (plain, ours))
            table.add(name, form, *times, ratio(plain.seconds / ours.seconds))
