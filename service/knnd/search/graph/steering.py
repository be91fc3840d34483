"""Sending each live query to the graph or to the scan, and checking some on the way."""

import math
import threading
from time import thread_time
from typing import NamedTuple

import numpy as np

from knnd.model.arrays import Floats, Ints
from knnd.resources import cancellation
from knnd.search.graph.beams import ANY_QUERY, Beam
from knnd.search.graph.costs import Costs, size_class
from knnd.search.graph.evidence import FEWEST_SAMPLES, FIRST_LOOK, Evidence
from knnd.search.graph.recall_log import RecallLog
from knnd.search.graph.walking import Walks
from knnd.search.protocol import QueryBatch

_SMALL = 32  # Queries. A request of so few does only the work that `seconds` foretold.
_WALKS_PER_REVIEW = 48
_PANEL = 16  # Queries. A scan for so many costs little more than for one.
_PILOT, _LONGEST_RUN = 64, 16_384  # Queries walked before their traits are looked at: at first, and at most.
_LEARNING_TIME, _STEADY_TIME = 0.12, 0.015  # The shares of a scan's time, and of the answers', that checks may add.
_WATCHING_TIME = 0.05  # The same while the graph is of no use, so as to notice when it is again.
_LEARNING_RATE, _STEADY_RATE = 0.25, 0.01  # The most queries that are checked when they could be walked.
_FIRST_CHECKS = 8  # Of a kind of query. Until they are timed, the cost of a probe is only a guess.
_CLEARLY = 0.9  # A walk must cost less than this share of a scan.


class Route(NamedTuple):
    """How to answer requests of some size."""

    beam: Beam | None  # None for the scan.
    slack: float
    rule: Floats
    check_rate: float
    seconds: float  # For a query.


class Steering:
    """Keeps the recall of one stream of queries: those for about the same k, among about the same points.

    A check is an exact answer followed by a probe, on the request's own thread. Any number of threads may answer at
    once; the lock is never held during a search.
    """

    def __init__(self, evidence: Evidence, costs: Costs, log: RecallLog) -> None:
        self.evidence, self._costs, self._log = evidence, costs, log
        self._lock = threading.Lock()
        self._routes: dict[int, Route] = {}  # By size class.
        self._records: list[Floats] = []  # Of walks that have not been reviewed.
        self._unreviewed = 0  # The queries in `_records`.
        self._steady_for = 0  # Queries since their kind last changed.
        self._wary_for = 0  # Queries for which a scan is still foretold, since a walk lately needed one.
        self._owed = 0.0  # Checks that are due. Each query adds the check rate.
        self._probe_seconds = 0.0
        self._random = np.random.default_rng(0)

    def seconds(self, walks: Walks) -> float:
        """What the next single query will cost."""
        route = self._routes.get(0) or self._route(walks, 1)
        if route.beam and self._owed < 1 and not self._wary_for and not route.beam.scanned_share:
            return route.seconds
        return self._costs.scan(walks, 1) + self._probe_seconds

    def answer(self, walks: Walks, batch: QueryBatch) -> bool:
        """Returns whether every answer is exact."""
        count = len(batch.queries)
        route = self._routes.get(size_class(count)) or self._route(walks, count)
        if route.beam and count <= _SMALL and self._owed < 1 and self._unreviewed + count < _WALKS_PER_REVIEW:
            records, short = walks.walk(batch, np.arange(count), route.slack, route.rule)
            self._records.append(records)
            self._unreviewed += count
            self._owed += route.check_rate * count
            return self._finish(walks, batch, route.beam, count, short)
        done, exact = 0, True
        while done < count:
            if done:
                cancellation.check()
            route = self._routes.get(size_class(count)) or self._route(walks, count)
            if route.beam:
                run = _PILOT if not done and count >= 4 * _PILOT else min(_PILOT + 4 * self._steady_for, _LONGEST_RUN)
                run = run if self.evidence.is_complete else min(run, 4 * _PILOT)
                done, is_exact = self._walk(walks, batch, np.arange(done, min(done + run, count)), route)
                exact &= is_exact
            else:
                checks = FEWEST_SAMPLES if self._probe_seconds else _FIRST_CHECKS
                run = _PANEL * math.ceil(min(checks / route.check_rate, 512) / _PANEL)
                numbers = np.arange(done, done := min(done + run, count))
                self._owed += route.check_rate * len(numbers)
                self._scan(walks, batch, numbers, self._take_checks(numbers, 1))
        return exact

    def _walk(self, walks: Walks, batch: QueryBatch, numbers: Ints, route: Route) -> tuple[int, bool]:
        """Walk for a run of queries, but for those that are checked.

        Returns where to go on, which is within the run if the kind of query changed there, and whether all was exact.
        """
        assert route.beam
        stop, count = int(numbers[-1]) + 1, len(batch.queries)
        checked = self._take_checks(numbers, _PANEL if count > _SMALL else 1)
        self._owed += route.check_rate * len(numbers)
        walked, exact = _without(numbers, checked), True
        if len(walked):
            began = thread_time()
            records, short = walks.walk(batch, walked, route.slack, route.rule)
            self._costs.walked(walks, len(walked), route.beam.visits, thread_time() - began)
            if count > _SMALL:
                self._routes = {}
            if (place := self._review(records)) is not None:
                if count > _SMALL:  # The graph is the first structure, so the lists hold nothing else.
                    batch.collector.counts[walked[place:]] = 0
                    stop, walked = int(walked[place]), walked[:place]
                    short, checked = short[short < stop], checked[checked < stop]
                self._scan(walks, batch, checked, checked[:0])
                checked = checked[:0]
            exact = self._finish(walks, batch, route.beam, len(walked), short)
        self._scan(walks, batch, checked, checked)
        return stop, exact

    def _finish(self, walks: Walks, batch: QueryBatch, beam: Beam, count: int, short: Ints) -> bool:
        """Scan for the queries that `count` walks left. Returns whether those were all."""
        self._log.add(count - len(short), beam.recall)
        if len(short):
            self._wary_for = 2 * _WALKS_PER_REVIEW
            self._scan(walks, batch, short, short[:0])
        return len(short) == count

    def _review(self, records: Floats) -> int | None:
        """Look at the latest walks. Returns where among `records` the kind of query changed, if it did."""
        with self._lock:
            earlier, self._records, self._unreviewed = self._records, [], 0
            latest = np.concatenate([*earlier, records])
            place = self.evidence.change(latest) if self.evidence.beam else 0
            self._wary_for = max(0, self._wary_for - len(latest))
            if place is None:
                self._steady_for += len(latest)
                return None
            self._routes, self._steady_for, self._owed, self._probe_seconds = {}, 0, 0.0, 0.0
            return max(0, place - len(latest) + len(records))

    def _take_checks(self, numbers: Ints, fewest: int) -> Ints:
        """Choose which queries to check: at random, or a period in the stream could hide a kind of query."""
        with self._lock:
            if self._owed < fewest:
                return numbers[:0]
            if (size := min(int(self._owed), len(numbers))) == 1:
                self._owed -= self._random.exponential()
            else:
                self._owed -= size
            self._owed = min(self._owed, 4.0 * _PILOT)
            return numbers if size == len(numbers) else np.sort(self._random.choice(numbers, size, replace=False))

    def _scan(self, walks: Walks, batch: QueryBatch, numbers: Ints, checked: Ints) -> None:
        """Answer some queries exactly, and probe for those among them that are `checked`."""
        if not len(numbers):
            return
        self._log.add(len(numbers), 1.0)
        if not len(checked):
            walks.scan.answer(batch, numbers)
            return
        began = thread_time()
        walks.scan.answer(batch, numbers)
        scanned = thread_time()
        samples = walks.probe(batch, checked, self.evidence.probe_step)
        self._log.add_checked(len(checked))
        with self._lock:
            self._costs.scanned(walks, len(numbers), scanned - began)
            self._costs.not_walked(len(batch.queries))
            self.evidence.add(samples)
            seconds, weight = (thread_time() - scanned) / len(checked), min(1.0, 0.1 * len(checked))
            self._probe_seconds += (seconds - self._probe_seconds) * (weight if self._probe_seconds else 1)
            self._routes = {}

    def _route(self, walks: Walks, count: int) -> Route:
        with self._lock:
            route = self._routes[size_class(count)] = self._choose(walks, count)
            return route

    def _choose(self, walks: Walks, count: int) -> Route:
        evidence, costs = self.evidence, self._costs
        beam, hope, scan = evidence.beam, evidence.hope, costs.scan(walks, count)
        probe = self._probe_seconds or 3 * costs.walk(walks, count, 1_000)
        is_promising = evidence.size < FIRST_LOOK or (hope and costs.beam(walks, count, hope) < _CLEARLY * scan)
        if is_promising and evidence.is_nearly_known:
            return Route(None, 0.0, ANY_QUERY, 1.0, scan)
        if beam and evidence.profile and (seconds := costs.beam(walks, count, beam)) < _CLEARLY * scan:
            check = probe + costs.scan(walks, _PANEL if count > _SMALL else 1)
            rate = min(_STEADY_RATE, _STEADY_TIME * seconds / check)
            if not evidence.is_complete:
                rate = min(_LEARNING_RATE, max(_CLEARLY * scan - seconds, _LEARNING_TIME * scan) / check)
            return Route(beam, beam.slack, beam.rule(evidence.profile.lowest, evidence.profile.highest), rate, seconds)
        share = _LEARNING_TIME if is_promising and not evidence.is_complete else _WATCHING_TIME
        return Route(None, 0.0, ANY_QUERY, min(1.0, share * scan / probe), scan)


def _without(run: Ints, some: Ints) -> Ints:
    """Consecutive numbers, less some of them."""
    if len(some) in (0, len(run)):
        return run[len(some) :]
    return np.delete(run, some - run[0])
