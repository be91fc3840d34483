"""One running application: its database, and what it keeps for all requests."""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from time import perf_counter

from prometheus_client import Metric

from knnd.engine import planner
from knnd.engine.answers import Answer
from knnd.engine.database import Database
from knnd.engine.idempotency import Attempt
from knnd.engine.plans import Plan, Target
from knnd.learning import voting
from knnd.model import limits, media, operations
from knnd.model.fields import Request
from knnd.model.operations import Operation
from knnd.resources import threads
from knnd.server import preconditions, receiving
from knnd.server.access import Caller, Guard
from knnd.server.backends import open_database
from knnd.server.config import AppConfig
from knnd.server.freshness import Freshness
from knnd.server.json import json_parse, json_stream
from knnd.server.json.requests import read_request
from knnd.server.observability.metrics import Metrics, collect
from knnd.server.replies import Reply
from knnd.server.worker_pools import PoolName, Quota, open_pools
from knnd.store.memory.store import load_column_kernels

log = logging.getLogger(__name__)
access_log = logging.getLogger("knnd.access")

_FRAME = media.FRAME.encode()
_GIVE_KEYS = {operations.CREATE_KEY, operations.RESTORE_KEY}
_IDEMPOTENCY_KEY = media.IDEMPOTENCY_HEADER.encode()
_INLINE_SECONDS = 0.0005
_INLINE_SHARES = 8  # Requests that share a search pool their time on the event loop, up to this many of them.
_QUICK_SECONDS = 0.02


@dataclass(slots=True)
class Call:
    """A request that has been admitted, before its body is read."""

    operation: Operation
    target: Target
    caller: Caller
    wants_frame: bool
    idempotency_key: bytes | None = None

    def request(self, query: bytes, body: bytes | bytearray) -> Request:
        if (key := self.idempotency_key) is not None:
            self.target.attempt = Attempt.of(key.decode("latin-1"), self.operation.name, self.target.id, body)
        request = read_request(self.operation, query, body)
        if request.writes:
            self.caller.require("write")
        return request

    def check_key(self) -> None:
        """Call before work that has waited, since the key may have been revoked meanwhile."""
        self.caller.require(self.operation.access)

    def plan(self, request: Request) -> Plan:
        return planner.plan(self.operation, self.target, request)

    def reply(self, request: Request, answer: Answer) -> Reply:
        return json_stream.reply(self.operation, request, answer, self.target.asked, self.wants_frame)


def load_kernels() -> None:
    """Compile or load what any request may need, whatever its index. Each index loads its own search kernels."""
    load_column_kernels()
    json_stream.warm()
    json_parse.warm()
    voting.warm()


class Service:
    """What the routes and the short cut share. `open` starts the database, and `close` stops it."""

    database: Database
    large_bodies: Quota

    def __init__(self, config: AppConfig) -> None:
        threads.set_threads(config.threads)
        self.config = config
        self.guard = Guard(config)
        self.metrics = Metrics()
        self.collect_metrics: Callable[[], list[Metric]] = self.own_metrics  # A worker asks its supervisor.
        self.pools = open_pools(threads.thread_count(), config.queue_limit, has_cluster=config.cluster is not None)
        self.uploads = Quota("uploads", 16)
        self.freshness: Freshness | None = None  # Only with a database that other servers write to.
        self.is_open = False
        self._is_warm = False
        self._opening = threading.Lock()
        self._closing = ExitStack()

    def open(self, load: bool = True) -> None:
        """Take the data directory and, with `load`, read its indexes. Does nothing if it is open already."""
        with self._opening, ExitStack() as closing:
            if self.is_open:
                return
            self.database = closing.enter_context(open_database(self.config))
            self.guard.scoped_keys = self.database.keys
            if follower := self.database.follower:
                self.freshness = Freshness(follower, self.guard, self.config.stale_reads)
            self.large_bodies = receiving.body_quota(self.database.budget)
            if load:
                self.load()
            self._closing, self.is_open = closing.pop_all(), True

    def load(self) -> None:
        """Read the stored indexes, and then the kernels that the event loop must never wait for."""
        self.database.load()
        log.info("ready; indexes loaded: %d", len(self.database.indexes()))
        load_kernels()
        self._is_warm = True

    def close(self) -> None:
        with self._opening:
            self.is_open = False
            self._closing.close()

    def call(self, operation: Operation, caller: Caller, name: str, point: str, headers: Mapping[bytes, bytes]) -> Call:
        preconditions.check(operation.method, headers)
        target = Target(self.database, name, point, limits.NEIGHBORS_PER_RESPONSE, caller.key)
        if caller.key and name:
            target.resolved()  # Refuses before the body is read.
        elif operation in _GIVE_KEYS:
            self.guard.check_keys_are_enforced()
        key = headers.get(_IDEMPOTENCY_KEY) if operation.takes_key else None
        return Call(operation, target, caller, _FRAME in headers.get(b"accept", b""), key)

    def run_inline(self, plan: Plan, requests: int = 1) -> list[Answer] | None:
        """Run a plan on the event loop if it is quick enough. `requests` is how many it answers."""
        return plan.run_within(_INLINE_SECONDS * min(requests, _INLINE_SHARES) * self._is_warm)

    def pool_for(self, plan: Plan, requests: int = 1) -> PoolName:
        return "quick" if plan.cost() <= _QUICK_SECONDS * requests else "long"

    def own_metrics(self) -> list[Metric]:
        return collect(self.metrics, self.pools, self.database)

    def record(self, route: str, index: str, status: int, began: float) -> None:
        """Count an answered request, and log it."""
        seconds = perf_counter() - began
        self.metrics.observe(route, status, seconds)
        if self.config.access_log:
            fields = {"route": route, "index": index[:64], "status": status, "ms": round(1000 * seconds, 3)}
            access_log.info("%(route)s %(index)r %(status)d %(ms).3f ms", fields, extra={"fields": fields})
