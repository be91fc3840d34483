"""A thread for each shard: it keeps the shard's status fresh, and refills the shard when it is lost."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping

from knnd.store.protocol import History
from knnd.store.sharded.link import POLL_SECONDS, Link
from knnd.store.sharded.loading import ShardLoader
from knnd.store.sharded.messages import Report, ShardLostError, ViewId
from knnd.store.sharded.shard import Shard
from knnd.store.sharded.worker import Call, Worker, call

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_IDLE_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 30.0
_HUNG_SECONDS = 60.0


class Watcher:
    def __init__(self, link: Link, history: History, held: Callable[[], Collection[ViewId]]) -> None:
        self._link, self._history, self._held = link, history, held
        self._stopping = threading.Event()
        self._refilling = threading.Lock()
        self._asked_at = time.monotonic()
        self._retry_seconds = _TICK_SECONDS
        threading.Thread(target=self._run, name=f"watching {link.name}", daemon=True).start()

    def stop(self) -> None:
        """Once this returns, the history is no longer being read."""
        self._stopping.set()
        with self._refilling:
            pass

    def _run(self) -> None:
        while not self._stopping.wait(_TICK_SECONDS):
            work, on_failure = self._ask_for_report, self._link.mark_down
            if self._link.is_down:
                work, on_failure = self._recover, self._back_off
            try:
                work()
            except Exception as error:
                if not self._stopping.is_set():
                    on_failure(error)

    def _back_off(self, cause: Exception) -> None:
        log.warning("%s was not refilled: %s", self._link.name, cause, exc_info=not isinstance(cause, ShardLostError))
        self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)
        self._stopping.wait(self._retry_seconds)

    def _ask_for_report(self) -> None:
        link = self._link
        if (link.report and link.report.status.building) or time.monotonic() > self._asked_at + _IDLE_SECONDS:
            self._asked_at = time.monotonic()
            link.note(link.send("status", call(Worker.report, link.fill, self._held()))())

    def _recover(self) -> None:
        link = self._link
        if not link.answers_ping(POLL_SECONDS):
            if link.silent_seconds > max(_HUNG_SECONDS, link.patience):
                link.replace_host()
            return
        if not self._is_whole():
            self._refill()
        if self._is_whole():
            self._retry_seconds = _TICK_SECONDS
            link.mark_up()

    def _is_whole(self) -> bool:
        """A shard that was only silent for a while needs no refill."""
        link = self._link
        try:
            report = link.send("write", call(Worker.change, link.fill, Shard.start))()
        except ShardLostError:
            return False
        link.note(report)
        return report.sequence >= link.changed_at

    def _refill(self) -> None:
        with self._refilling:
            self._check_is_wanted()
            with self._history() as (snapshot, changes):
                feeder = ShardLoader([self._link], snapshot.state, self._deliver, self._held)
                feeder.load(snapshot.chunks, snapshot.size)
                for change in changes:
                    self._check_is_wanted()
                    feeder.add(change)
                feeder.flush()

    def _deliver(self, calls: Mapping[Link, Call[Report]]) -> None:
        self._check_is_wanted()
        for link, message in calls.items():
            link.note(link.send("write", message)())

    def _check_is_wanted(self) -> None:
        if self._stopping.is_set():
            raise ShardLostError("its index was closed")
