"""The time and memory that a graph takes, beside hnswlib and as the points grow."""

from benchmarks.data.generated import embedding_like
from benchmarks.embedding_cases import Case, real_cases
from benchmarks.embedding_peers import Hnswlib
from benchmarks.harness import Options, Table, ratio, timed, using_threads
from knnd.search.protocol import Structure, Tuning

_TUNING = Tuning("hnsw", 0.95)


def run(options: Options) -> None:
    Case("warm-up", "euclidean", embedding_like(1_000, 128), embedding_like(1, 128)).build(_TUNING)
    table = Table("Graph build, seconds, calibration included", "data", "threads", "hnswlib", "knnd", "lead", "memory")
    for case in real_cases(options):
        for threads in options.threads:
            with using_threads(threads):
                peer = Hnswlib(case, M=16)
                theirs, ours = timed(lambda: peer.build(threads)), timed(lambda: case.build(_TUNING))  # noqa: B023
            lead = ratio(theirs.seconds / ours.seconds)
            table.add(case.name, threads, theirs.seconds, ours.seconds, lead, _memory(case, ours.result))
    if options.wants("clustered"):
        _growth(max(options.threads))


def _growth(threads: int) -> None:
    table = Table(f"Clustered points of 128 dimensions, {threads} threads", "points", "seconds", "memory", "plan")
    vectors = embedding_like(1_000_000, 128)
    for count in (100_000, 1_000_000):
        case = Case("clustered", "euclidean", vectors[:count], vectors[:0])
        with using_threads(threads):
            seconds, graph = timed(lambda: case.build(_TUNING))  # noqa: B023
        table.add(count, seconds, _memory(case, graph), graph.plan.reason)


def _memory(case: Case, structure: Structure) -> str:
    """Vectors, quantised vectors and graph, as a multiple of the vectors."""
    return f"{1 + structure.nbytes / case.points.nbytes:.2f}x"
