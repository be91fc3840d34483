"""Making each request wait for the writes of other servers, and what is still served while the database is away."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy

from knnd.engine.following.follower import Follower
from knnd.errors import KnndError
from knnd.model import operations
from knnd.model.operations import Operation
from knnd.server.access import Guard
from knnd.server.loop_surveys import LoopSurveys
from knnd.storage.shared import UnreachableError


class Freshness:
    """The event loop's side of the follower. It comes before the check of a key, which may be new or revoked."""

    def __init__(self, follower: Follower, guard: Guard, stale_seconds: float) -> None:
        self._follower, self._guard, self._stale_seconds = follower, guard, stale_seconds
        self._surveys: LoopSurveys | None = None  # For the first event loop that asks: `knnd serve` has only one.
        self.state_of = follower.state_of

    def when_current(self, name: str | None, then: Callable[[KnndError | None], object]) -> None:
        """Call `then` on the event loop, once the index is up to date or with the reason why it is not."""
        loop, thread = asyncio.get_running_loop(), threading.get_ident()

        def done(error: KnndError | None) -> None:
            if threading.get_ident() == thread:
                then(error)
                return
            with suppress(RuntimeError):  # The loop has closed, at shutdown.
                loop.call_soon_threadsafe(then, error)

        surveys = self._surveys = self._surveys or LoopSurveys(self._follower, loop)
        (surveys if surveys.loop is loop else self._follower).when_current(name, done)

    def collect(self) -> None:
        """Let requests go on now if their survey has been answered. For the loop of `knnd serve`."""
        if self._surveys:
            self._surveys.collect()

    async def wait(self, operation: Operation, name: str, headers: Mapping[bytes, bytes]) -> None:
        if operation is operations.HEALTH:
            return
        outcome: asyncio.Future[KnndError | None] = asyncio.get_running_loop().create_future()
        asked = None if operation is operations.LIST_INDEXES else name
        self.when_current(asked, lambda error: None if outcome.done() else outcome.set_result(error))
        if outage := await outcome:
            self.check_may_go_on(operation, headers, outage)

    def check_may_go_on(self, operation: Operation, headers: Mapping[bytes, bytes], outage: KnndError) -> None:
        """Refuse a request for which this server could not catch up, unless it may be answered from memory."""
        is_recent = time.monotonic() - self._follower.surveyed_at < self._stale_seconds
        if is_recent and isinstance(outage, UnreachableError) and operation.access not in ("write", "admin"):
            return
        if operation.access == "metrics" and not self._guard.admit(headers, "metrics").key:
            return  # The server's own keys cannot have been revoked.
        raise copy(outage)
