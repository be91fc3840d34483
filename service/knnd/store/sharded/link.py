"""The coordinator's end of one shard: its calls, whether it is up, and how long anyone waits for it.

A call may take any time while its shard answers pings. The patience for a shard that is silent or down
runs from the start of that outage, not of each call, so a long outage holds no thread.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Literal, Protocol

from knnd.errors import UnavailableError
from knnd.resources import cancellation
from knnd.store.sharded.messages import Report, ShardLostError
from knnd.store.sharded.worker import RemoteCall, Result, Worker, call

logger = logging.getLogger(__name__)

WorkerPool = Literal["quick", "long", "write", "status"]  # A host keeps threads for each.
Reply = Callable[[float], bytes]  # Waits that many seconds at most; raises TimeoutError or ShardLostError.

POLL_SECONDS = 0.25
_PING = call(Worker.ping)


class Host(Protocol):
    """A `Worker` somewhere, which comes back empty when it dies."""

    def send(self, pool: WorkerPool, message: bytes) -> Reply:
        """Start a call on one of the worker's pools. This neither waits nor fails; the reply does."""

    def replace(self) -> None:
        """Give up on this worker and start another."""

    def stop(self) -> None: ...


class Link:
    """Sends calls to one shard, and tracks its last report and whether it is up. Thread-safe."""

    def __init__(self, host: Host, number: int, index_name: str, sequence: int, patience: float) -> None:
        self.host, self.number, self.patience = host, number, patience
        self.name = f"shard {number} of index {index_name}"
        self.generation = 0  # Of the shard's contents. See `Worker`.
        self.changed_at = sequence  # The last change that the shard should have.
        self.report: Report | None = None
        self.ping_failure: str | None = None
        self._changed = threading.Condition()
        self._down_since: float | None = None
        self._silent_since = math.inf
        self._ping: Reply | None = None

    @property
    def is_down(self) -> bool:
        return self._down_since is not None

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._silent_since

    def send(self, pool: WorkerPool, call: RemoteCall[Result]) -> Callable[[], Result]:
        """Start a call, and return a function that waits for its result. The wait for a long one can be cancelled."""
        reply = self.host.send(pool, call.message)
        return lambda: call.result(self._awaited(reply, is_cancellable=pool == "long"))

    def answers_ping(self, seconds: float = 0) -> bool:
        """Whether the shard answers in time. All who ask share one ping, so that none pile up for a silent shard."""
        with self._changed:
            self._silent_since = min(self._silent_since, time.monotonic())
            ping = self._ping = self._ping or self.host.send("status", _PING.message)
        try:
            ping(seconds)
        except TimeoutError:
            return False
        except ShardLostError as error:
            self._ping, self.ping_failure = None, str(error)
            return False
        self._end_silence()
        return True

    def replace_host(self) -> None:
        logger.warning("%s has been silent for %d s, and gets a new process", self.name, self.silent_seconds)
        self.host.replace()
        self._end_silence()

    def note(self, report: Report) -> None:
        """Keep a report unless a newer one has overtaken it."""
        with self._changed:
            if self.report is None or (report.generation, report.sequence) >= (
                self.report.generation,
                self.report.sequence,
            ):
                self.report = report

    def mark_down(self, cause: Exception) -> None:
        with self._changed:
            if self._down_since is None:
                self._down_since = min(time.monotonic(), self._silent_since)
                logger.warning("%s is down: %s", self.name, cause)

    def mark_up(self) -> None:
        with self._changed:
            self._down_since = None
            self._changed.notify_all()
        logger.info("%s is back", self.name)

    def wait_until_up(self) -> None:
        if (since := self._down_since) is not None:
            with self._changed:
                if not self._changed.wait_for(lambda: not self.is_down, since + self.patience - time.monotonic()):
                    raise self.refusal()

    def refusal(self) -> UnavailableError:
        return UnavailableError(f"{self.name} is down until it has been restarted and reloaded", "shard_unavailable")

    def _awaited(self, reply: Reply, is_cancellable: bool) -> bytes:
        while True:
            try:
                answer = reply(POLL_SECONDS)
            except TimeoutError:
                if is_cancellable:
                    cancellation.check()
                if not self.answers_ping() and self.silent_seconds > self.patience:
                    raise ShardLostError(f"it has not answered for {self.silent_seconds:.0f} s") from None
            else:
                self._end_silence()
                return answer

    def _end_silence(self) -> None:
        with self._changed:
            self._ping, self._silent_since = None, math.inf
