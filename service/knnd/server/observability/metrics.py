"""Prometheus metrics. Labels are operations, statuses, worker pools and the names of existing indexes."""

import math
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from knnd.engine.database import Database
from knnd.errors import KnndError
from knnd.resources.memory_budget import MemoryBudget
from knnd.server.worker_pools import PoolName, WorkerPool

_BUCKET_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_INDEX_GAUGES = {
    "count": ("knnd_index_points", "Points stored."),
    "memory_bytes": ("knnd_index_memory_bytes", "Memory held by points and search structures."),
    "log_bytes": ("knnd_index_log_bytes", "Writes logged since the last snapshot."),
    "building": ("knnd_index_building", "1 while background work is due or running."),
}
_PLAN_GAUGES = {
    "measured_recall": ("knnd_index_recall", "The recall that the latest 1,000 queries got."),
    "checked_queries": ("knnd_index_checked_queries", "Live queries checked against the exact scan."),
}


@dataclass(slots=True)
class _Tally:
    statuses: dict[int, int] = field(default_factory=lambda: defaultdict(int))
    buckets: list[int] = field(default_factory=lambda: [0] * (len(_BUCKET_SECONDS) + 1))
    seconds: float = 0


class Metrics:
    """Counts and times requests. Only the event loop counts, so this needs none of the library's slow locks."""

    def __init__(self) -> None:
        self._tallies: dict[str, _Tally] = defaultdict(_Tally)

    def observe(self, route: str, status: int, seconds: float) -> None:
        tally = self._tallies[route]
        tally.statuses[status] += 1
        tally.buckets[bisect_left(_BUCKET_SECONDS, seconds)] += 1
        tally.seconds += seconds

    def families(self) -> Iterator[Metric]:
        requests = CounterMetricFamily("knnd_requests", "Requests answered.", labels=["route", "status"])
        latency = HistogramMetricFamily("knnd_request_seconds", "Time to answer a request.", labels=["route"])
        bounds = [*(str(float(bound)) for bound in _BUCKET_SECONDS), "+Inf"]
        for route, tally in list(self._tallies.items()):
            for status, count in list(tally.statuses.items()):
                requests.add_metric([route, str(status)], count)
            latency.add_metric([route], list(zip(bounds, accumulate(tally.buckets), strict=True)), tally.seconds)
        yield requests
        yield latency


def collect(metrics: Metrics, pools: Mapping[PoolName, WorkerPool], database: Database) -> list[Metric]:
    """The metrics of this process."""
    return [
        *metrics.families(),
        _pool_family(pools),
        *_index_families(database),
        *_memory_families(database.budget),
        *_shared_database_families(database),
        *ProcessCollector(registry=None).collect(),
    ]


def exposition(families: list[Metric], shown: Callable[[str], bool]) -> bytes:
    """The metrics of the server and of the `shown` indexes, in Prometheus's text format."""

    class Shown(Collector):
        def collect(self) -> Iterator[Metric]:
            for family in map(copy, families):
                family.samples = [
                    each for each in family.samples if "index" not in each.labels or shown(each.labels["index"])
                ]
                yield family

    return generate_latest(Shown())


def _pool_family(pools: Mapping[PoolName, WorkerPool]) -> Metric:
    family = GaugeMetricFamily("knnd_requests_under_way", "Requests running or waiting.", labels=["lane"])
    for name, pool in pools.items():
        family.add_metric([name], pool.used)
    return family


def _index_families(database: Database) -> Iterator[Metric]:
    """An index that is out of service has only `knnd_index_up`."""
    descriptions = database.descriptions(bool)
    up = GaugeMetricFamily("knnd_index_up", "0 while damaged, loading or without a shard.", labels=["index"])
    for description in descriptions:
        up.add_metric([description["name"]], "error" not in description)
    yield up
    for key, (name, meaning) in _INDEX_GAUGES.items():
        family = GaugeMetricFamily(name, meaning, labels=["index"])
        for description in descriptions:
            if "error" not in description:
                with suppress(KnndError):  # It was dropped meanwhile.
                    value = database.get(description["name"]).log_bytes if key == "log_bytes" else description[key]
                    family.add_metric([description["name"]], value)
        yield family
    graphs = [description for description in descriptions if "checked_queries" in description.get("plan", ())]
    for key, (name, meaning) in _PLAN_GAUGES.items():
        family = GaugeMetricFamily(name, meaning, labels=["index"])
        for description in graphs:
            family.add_metric([description["name"]], description["plan"][key])
        yield family


def _shared_database_families(database: Database) -> Iterator[Metric]:
    if follower := database.follower:
        silence = time.monotonic() - follower.surveyed_at
        yield GaugeMetricFamily("knnd_database_silence_seconds", "Time since the database last answered.", silence)


def _memory_families(budget: MemoryBudget) -> Iterator[Metric]:
    work = budget.work_space
    yield GaugeMetricFamily("knnd_memory_limit_bytes", "What indexes may hold.", budget.limit or math.inf)
    yield GaugeMetricFamily("knnd_memory_used_bytes", "What counts against the memory limit.", budget.used)
    yield GaugeMetricFamily("knnd_work_space_limit_bytes", "What requests may hold.", work.capacity or math.inf)
    yield GaugeMetricFamily("knnd_work_space_used_bytes", "What requests hold now.", work.used)
