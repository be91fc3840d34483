"""Approximate search through `knnd.open`, beside other indexes at equal recall."""

from collections.abc import Callable
from functools import cache, partial
from itertools import groupby

import numpy as np

from benchmarks.embedding_cases import Case, graph_cases, recall_of, settle
from benchmarks.embedding_peers import EFFORTS, Peer, peers_for
from benchmarks.harness import Options, Table, race, ratio, using_threads
from knnd.resources.threads import thread_count

_K, _TARGETS, _BATCH, _SINGLES = 10, (0.95, 0.99), 4_000, 500

Brackets = dict[Peer, dict[int, float]]  # The recall of each peer at one or two efforts.


def run(options: Options) -> None:
    columns = ("data", "threads", "target", "recall", "batch", "lead", "one at a time", "lead", "peers' settings")
    table = Table("Microseconds a query at knnd's recall: knnd / SymphonyQG / hnswlib", *columns)
    for case in graph_cases(options):
        peers = [peer.prepared(thread_count()) for peer in peers_for(case)]
        with case.opened(recall=_TARGETS[0]) as db:
            contest = _Contest(case, db)
            for target in _TARGETS:
                reached = contest.settle(target)
                brackets = {peer: _bracket(partial(contest.recall_of, peer), reached) for peer in peers}
                fastest = contest.fastest(brackets, reached)
                settings = " / ".join(", ".join(map(str, peer.settings.values())) for peer in fastest)
                for threads in options.threads:
                    with using_threads(threads):
                        batch = contest.time(fastest, reached, threads, options.repeats)
                        singly = contest.time(fastest, reached, 1, options.repeats, singly=True)
                    table.add(case.name, threads, target, f"{reached:.3f}", *_cells(*batch), *_cells(*singly), settings)


def _cells(ours: float, theirs: dict[Peer, float]) -> tuple[str, str]:
    times = " / ".join(f"{time:.1f}" for time in (ours, *theirs.values()))
    return times, " / ".join(ratio(time / ours) for time in theirs.values())


class _Contest:
    """Half of a case's queries are timed. knnd learns their kind from the other half."""

    def __init__(self, case: Case, db) -> None:
        self._case, self._db = case, db
        self._queries, self._others = np.split(case.queries[: 2 * _BATCH], 2)
        self._true = case.lengths(db.query_batch("points", self._queries, k=_K, exact=True)["ids"])
        self.recall_of = cache(self._recall_of)

    def _recall_of(self, peer: Peer, effort: int) -> float:
        return self._recall(peer.search(self._queries, _K, effort, thread_count()))

    def _recall(self, rows: np.ndarray) -> float:
        return recall_of(self._case.lengths(rows), self._true[: len(rows)])

    def settle(self, target: float) -> float:
        """Set the target, and return the recall that it gives in steady use."""
        self._db.configure("points", recall=target)
        self._db.wait_until_built("points")
        settle(self._db, self._others, k=_K)
        # The least of some runs, since one in which many queries are checked would flatter knnd.
        reached = min(self._recall(self._ours(self._queries, False)) for _ in range(3))
        assert reached >= target - 0.01
        return reached

    def _ours(self, queries: np.ndarray, singly: bool):
        if singly:
            return [self._db.query("points", query, k=_K) for query in queries]
        return self._db.query_batch("points", queries, k=_K)["ids"]

    def fastest(self, brackets: Brackets, goal: float) -> Brackets:
        """Keep the fastest build of each library."""
        _, times = self.time(brackets, goal, 1, 1)
        builds = (min(same, key=times.get) for _, same in groupby(times, lambda peer: peer.name))
        return {peer: brackets[peer] for peer in builds}

    def time(
        self, brackets: Brackets, goal: float, threads: int, repeats: int, singly: bool = False
    ) -> tuple[float, dict[Peer, float]]:
        """Microseconds a query. A peer that never reaches the goal is given its time at the highest effort."""
        queries = self._queries[:_SINGLES] if singly else self._queries

        def theirs(peer: Peer, effort: int) -> list[np.ndarray]:
            return [peer.search(some, _K, effort, threads) for some in (queries[:, None] if singly else [queries])]

        rivals = {(peer, effort): partial(theirs, peer, effort) for peer in brackets for effort in brackets[peer]}
        runs = race({"knnd": partial(self._ours, queries, singly), **rivals}, repeats)
        found = runs["knnd"].result
        rows = np.array([[each["id"] for each in answer["neighbors"]] for answer in found]) if singly else found
        assert self._recall(rows) >= goal - (0.02 if singly else 0.003)
        times = {name: run.seconds / len(queries) * 1e6 for name, run in runs.items()}
        return times["knnd"], {
            peer: float(np.interp(goal, list(bracket.values()), [times[peer, effort] for effort in bracket]))
            for peer, bracket in brackets.items()
        }


def _bracket(recall_at: Callable[[int], float], goal: float) -> dict[int, float]:
    """The neighbouring efforts whose recalls lie either side of `goal`, as far as there are any."""
    low, high = -1, len(EFFORTS)
    while high - low > 1:
        middle = (2 * low + high + 2) // 3  # High efforts are slow to try.
        low, high = (low, middle) if recall_at(EFFORTS[middle]) >= goal else (middle, high)
    return {EFFORTS[step]: recall_at(EFFORTS[step]) for step in (low, high) if 0 <= step < len(EFFORTS)}
