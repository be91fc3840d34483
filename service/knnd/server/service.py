"""What a handler knows about the request that it answers."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import perf_counter

from knnd.engine.database import Database
from knnd.engine.index import Index
from knnd.errors import ForbiddenError, UnavailableError
from knnd.model import media
from knnd.resources import cancellation
from knnd.search.protocol import SearchParams
from knnd.server import preconditions
from knnd.server.access import Guard
from knnd.server.observability.metrics import Metrics
from knnd.server.routing import Match, Route
from knnd.server.worker_pools import PoolName, WorkerPool
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns
from knnd.store.protocol import View

access_log = logging.getLogger("knnd.access")

_FRAME = media.FRAME.encode()
_INLINE_SECONDS = 0.0005
_INLINE_SHARES = 8  # Gathered requests pool their time on the event loop, up to this many of them.
_INLINE_QUERIES = 32  # A larger batch may build a structure first, or wait for other threads.
_QUICK_SECONDS = 0.02
_UNKNOWN_SECONDS = 0.002  # For a search whose cost cannot be told beforehand.
_NUMBER_SECONDS = 50e-9  # To write one as JSON.


@dataclass
class Service:
    database: Database
    lanes: dict[PoolName, WorkerPool]
    guard: Guard
    metrics: Metrics = field(default_factory=Metrics)
    warm: bool = False  # Until this layer's kernels are loaded, no search runs on the event loop.

    def admit(self, match: Match, headers: Mapping[bytes, bytes]) -> "Call":
        route, name, point = match
        assert route
        call = Call(self, route, name, point, self.guard.admit(headers, route.public))
        call.wants_frame = _FRAME in headers.get(b"accept", b"")
        if route.lane == "write":
            call.require_write()
        preconditions.check(route.method, headers)
        return call

    def record(self, match: Match, status: int, began: float) -> None:
        route, seconds = match.route.name if match.route else "other", perf_counter() - began
        self.metrics.observe(route, status, seconds)
        if access_log.isEnabledFor(logging.INFO):
            fields = {"route": route, "index": match.name[:64], "status": status, "ms": round(1000 * seconds, 3)}
            access_log.info("%(route)s %(index)r %(status)d %(ms).3f ms", fields, extra={"fields": fields})


class TooSlowError(Exception):
    """Stops a handler on the event loop, to run it again from the start in `lane`."""

    def __init__(self, lane: PoolName) -> None:
        self.lane = lane


@dataclass(slots=True)
class Call:
    service: Service
    route: Route
    name: str  # Of the index in the path.
    point: bytes  # The id in the path, still percent-encoded.
    may_write: bool
    upload: Path = Path()  # The request body, on routes that take a file.
    wants_frame: bool = False
    inline: bool = False
    gathered: int = 1  # How many requests this call answers.
    _view: View | None = None

    @property
    def database(self) -> Database:
        return self.service.database

    @property
    def index(self) -> Index:
        index = self.service.database.get(self.name)
        if self.route.lane != "write" and (token := cancellation.current()):
            token.also(partial(self._check_in_service, index))
        return index

    @property
    def view(self) -> View:
        """The same view throughout the request."""
        if self._view is None:
            self._view = self.index.view
        return self._view

    def _check_in_service(self, index: Index) -> None:
        if index.is_retired:
            self.database.get(self.name)  # A 404 if it was dropped.
            raise UnavailableError(f"index {self.name} was just replaced; try again", "replaced")

    def require_write(self) -> None:
        if not self.may_write:
            raise ForbiddenError("this key may only read", "read_only")

    def expect(self, queries: int, request: SearchParams, where: Filter | None, columns: Columns) -> None:
        """Announce a search. If it is too slow for the event loop, the handler starts again on a thread."""
        if not self.inline:
            return
        view = self.view
        settings = view.state.settings
        seconds = view.query_seconds(where, columns)
        unknown = request.k is None or (request.exact and settings.recall < 1) or not self.service.warm
        if unknown or seconds == math.inf:
            seconds = _UNKNOWN_SECONDS
        seconds *= max(request.k or 0, request.ef or 0, 10) / 10
        seconds += (request.k or 0) * (10 + columns.vectors * settings.dimension) * _NUMBER_SECONDS
        budget = _INLINE_SECONDS * min(self.gathered, _INLINE_SHARES)
        if queries * seconds > budget or queries > _INLINE_QUERIES:
            raise TooSlowError("quick" if queries * seconds / self.gathered <= _QUICK_SECONDS else "long")
