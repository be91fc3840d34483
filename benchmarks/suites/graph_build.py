"""The time and memory that a graph takes through `knnd.open`, beside other indexes at their default settings."""

from functools import partial

from benchmarks.data.generated import embedding_like
from benchmarks.embedding_cases import Case, graph_cases
from benchmarks.embedding_peers import Hnswlib, SymphonyQG
from benchmarks.harness import Options, Table, ratio, timed, using_threads


def run(options: Options) -> None:
    _built(Case("warm-up", "euclidean", embedding_like(1_000, 128), embedding_like(1, 128)))
    columns = ("data", "threads", "seconds", "lead", "memory")
    table = Table("Writing and building: knnd / SymphonyQG / hnswlib", *columns)
    for case in graph_cases(options):
        for threads in options.threads:
            with using_threads(threads):
                ours, memory = timed(partial(_built, case))
                theirs = [timed(partial(kind(case).build, threads)).seconds for kind in (SymphonyQG, Hnswlib)]
            times = " / ".join(f"{seconds:.1f}" for seconds in (ours, *theirs))
            table.add(case.name, threads, times, " / ".join(ratio(each / ours) for each in theirs), f"{memory:.2f}x")


def _built(case: Case) -> float:
    """Returns the index's memory, as a multiple of the vectors."""
    with case.opened(algorithm="hnsw", recall=0.95) as db:
        described = db.describe("points")
        assert described["plan"]["algorithm"] == "hnsw" and described["plan"]["measured_recall"] >= 0.95
        return described["memory_bytes"] / case.points.nbytes
