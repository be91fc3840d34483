"""The graph beside other approximate indexes, at equal recall."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from benchmarks.embedding_cases import Case, real_cases, recall_of
from benchmarks.embedding_peers import PEERS
from benchmarks.harness import Options, Table, race, ratio, timed, using_threads
from knnd.search.protocol import SearchParams, Tuning

_K, _TARGETS, _QUERIES = 10, (0.95, 0.99), 4_000


def run(options: Options) -> None:
    names = list(dict.fromkeys(peer.name for peer in PEERS))
    columns = ("data", "threads", "target", "recall", "knnd", *names, "lead on hnswlib", "lead on the best other")
    table = Table("Approximate search, microseconds a query at knnd's recall", *columns)
    for case in real_cases(options):
        queries = case.queries[:_QUERIES]
        graphs = {_TARGETS[0]: (first := case.build(Tuning("hnsw", _TARGETS[0])))}
        graphs |= {target: case.build(Tuning("hnsw", target), previous=first) for target in _TARGETS[1:]}
        true = case.lengths(case.search(first, queries, SearchParams(_K, exact=True)).rows.reshape(-1, _K))
        peers = [kind(case.name, case.points, case.metric == "cosine") for kind in PEERS]
        for peer in peers:
            peer.prepare(max(options.threads))

        def recall(rows: np.ndarray, case: Case = case, true: np.ndarray = true) -> float:
            return recall_of(case.lengths(rows.reshape(-1, _K)), true[: rows.size // _K])

        for target, graph in graphs.items():
            ours = partial(case.search, case.settled(graph, _K), queries, SearchParams(_K))
            reached = recall(ours().rows)
            searches = [partial(peer.search, queries, _K, threads=max(options.threads)) for peer in peers]
            brackets = [
                _bracket(lambda effort, search=search: recall(search(effort=effort)), peer.efforts, reached)
                for peer, search in zip(peers, searches, strict=True)
            ]
            for threads in options.threads:
                with using_threads(threads):
                    tried = [
                        _interpolated(partial(peer.search, queries, _K, threads=threads), bracket, reached, options)
                        for peer, bracket in zip(peers, brackets, strict=True)
                    ]
                    seconds = min(timed(ours).seconds for _ in range(options.repeats))
                times = [min(t for t, peer in zip(tried, peers, strict=True) if peer.name == name) for name in names]
                cells = (float(time) / _QUERIES * 1e6 for time in (seconds, *times))
                leads = ratio(times[0] / seconds), ratio(min(times[1:]) / seconds)
                table.add(case.name, threads, target, f"{reached:.3f}", *cells, *leads)


def _bracket(recall_at: Callable[[int], float], efforts: Sequence[int], goal: float) -> dict[int, float]:
    """The neighbouring efforts whose recalls lie either side of `goal`, as far as there are any."""
    low, high, found = -1, len(efforts), {}
    while high - low > 1:
        middle = (2 * low + high + 2) // 3  # High efforts are slow to try.
        found[middle] = recall_at(efforts[middle])
        low, high = (low, middle) if found[middle] >= goal else (middle, high)
    return {efforts[step]: found[step] for step in (low, high) if step in found}


def _interpolated(search: Callable[[int], object], bracket: dict[int, float], goal: float, options: Options) -> float:
    """A peer that never reaches the goal is given its time at the highest effort."""
    runs = race({str(effort): partial(search, effort) for effort in bracket}, options.repeats)
    return float(np.interp(goal, list(bracket.values()), [run.seconds for run in runs.values()]))
