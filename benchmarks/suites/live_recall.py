"""Whether a recall target holds as the kind of query changes, and what keeping it costs."""

import time
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.data import query_kinds
from benchmarks.embedding_cases import Case
from benchmarks.harness import Options, Table, ratio, using_threads
from knnd.search import build
from knnd.search.graph.hnsw import Hnsw
from knnd.search.protocol import SearchParams, Structure, Tuning

_TARGETS, _KS, _BATCHES = (0.9, 0.95, 0.99), (1, 10, 100), (1, 500)
_GENERATED_POINTS, _PASSAGES = 30_000, 20_000
_FIRST, _PHASE, _REPORTED = 500, 2_000, 1_000  # Queries.


class Phase(NamedTuple):
    """What one stretch of queries got."""

    first: float  # The recall of its first 500,
    whole: float  # and of all.
    misreport: float  # How far the plan's recall is from that of the last 1,000.
    walked: float  # The share of requests that were not exact.
    slowdown: float  # Its time over the exact scan's.


def run(options: Options) -> None:
    columns = (
        "least of a first 500",
        "least of a phase",
        "worst report",
        "unlike, time over the scan's",
        "requests walked",
    )
    table = Table("Recall as queries change", "data", "target", *columns)
    with using_threads(1):
        for case, like in cases(options):
            graph = None
            for target in _TARGETS:
                graph = case.build(Tuning("hnsw", target), previous=graph)
                runs = [phases(case, like, graph, *setting) for setting in product(_KS, _BATCHES, filters(case))]
                every, unlike = [phase for run in runs for phase in run], [run[at] for run in runs for at in (0, 2)]
                least = (f"{min(recalls):.3f}" for recalls in zip(*(phase[:2] for phase in every), strict=True))
                slowdowns = [phase.slowdown for phase in unlike]
                table.add(
                    case.name,
                    target,
                    *least,
                    f"{max(phase.misreport for phase in every):.3f}",
                    f"{ratio(min(slowdowns))} to {ratio(max(slowdowns))}",
                    f"{np.mean([phase.walked for phase in every]):.0%}",
                )


def cases(options: Options) -> Iterator[tuple[Case, np.ndarray]]:
    """Each case with its unlike queries, and the like ones."""
    real = query_kinds.titles, query_kinds.questions
    for make in (*query_kinds.GENERATED, *real):
        if options.wants(make.__name__):
            metric, *arrays = make(_PASSAGES if make in real else _GENERATED_POINTS, 2 * _PHASE)
            points, like, unlike = (array.astype(np.float32) for array in arrays)
            yield Case(make.__name__, metric, points, unlike), like


def filters(case: Case) -> list[np.ndarray | None]:
    """None, and the points on one side of a plane."""
    heights = case.points @ np.random.default_rng(0).standard_normal(case.points.shape[1])
    return [None, heights < np.quantile(heights, 0.6)]


def phases(case: Case, like: np.ndarray, built: Structure, k: int, batch: int, mask: np.ndarray | None) -> list[Phase]:
    """After a restart: unlike queries, like ones, unlike ones again, and both kinds mixed."""
    graph = build.restore(case.space, built.arrays()) if isinstance(built, Hnsw) else built
    assert graph
    graph = graph if mask is None else graph.restricted(mask)
    mixed = np.random.default_rng(k).permutation(np.concatenate([like[_PHASE:], case.queries[_PHASE:]]))[:_PHASE]
    streams = case.queries[:_PHASE], like[:_PHASE], case.queries[_PHASE:], mixed
    return [_phase(case, graph, queries, k, batch) for queries in streams]


def _phase(case: Case, graph: Structure, queries: np.ndarray, k: int, batch: int) -> Phase:
    seconds, answers = np.zeros(2), ([], [])
    for some in np.split(queries, len(queries) // max(batch, 100)):  # In turns, so that noise falls on both.
        for exact in (False, True):
            start = time.thread_time()
            answers[exact].extend(
                case.search(graph, part, SearchParams(k, exact=exact)) for part in np.split(some, len(some) // batch)
            )
            seconds[int(exact)] += time.thread_time() - start
    found, true = (np.concatenate([answer.distances for answer in each]).reshape(-1, k) for each in answers)
    recalls = (found <= true[:, -1:]).mean(axis=1)
    misreport = abs((graph.plan.measured_recall or 1) - recalls[-_REPORTED:].mean())
    walked = np.mean([not answer.exact for answer in answers[False]])
    return Phase(recalls[:_FIRST].mean(), recalls.mean(), misreport, float(walked), seconds[0] / seconds[1])
