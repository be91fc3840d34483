"""A thread for each shard: it keeps the shard's status fresh, and reloads the shard when it is lost."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping

from knnd.store.protocol import History
from knnd.store.sharded.link import POLL_SECONDS, Link
from knnd.store.sharded.loading import ShardLoader
from knnd.store.sharded.messages import Report, ShardLostError, ViewId
from knnd.store.sharded.shard import Shard
from knnd.store.sharded.worker import RemoteCall, Worker, call

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_IDLE_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 30.0
_HUNG_SECONDS = 60.0


class Watcher:
    """Looks after one shard from a thread of its own, from its creation until `stop`."""

    def __init__(self, link: Link, history: History, held: Callable[[], Collection[ViewId]]) -> None:
        self._link, self._history, self._held = link, history, held
        self._stopping = threading.Event()
        self._reloading = threading.Lock()
        self._asked_at = time.monotonic()
        self._retry_seconds = _TICK_SECONDS
        threading.Thread(target=self._run, name=f"watching {link.name}", daemon=True).start()

    def stop(self) -> None:
        """End the thread. Once this returns, the journal is no longer being read."""
        self._stopping.set()
        with self._reloading:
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
        logger.warning(
            "%s was not reloaded: %s", self._link.name, cause, exc_info=not isinstance(cause, ShardLostError)
        )
        self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)
        self._stopping.wait(self._retry_seconds)

    def _ask_for_report(self) -> None:
        link = self._link
        if (link.report and link.report.status.building) or time.monotonic() > self._asked_at + _IDLE_SECONDS:
            self._asked_at = time.monotonic()
            link.note(link.send("status", call(Worker.report, link.generation, self._held()))())

    def _recover(self) -> None:
        link = self._link
        if not link.answers_ping(POLL_SECONDS):
            if link.silent_seconds > max(_HUNG_SECONDS, link.patience):
                link.replace_host()
            return
        if not self._is_whole():
            self._reload()
        if self._is_whole():
            self._retry_seconds = _TICK_SECONDS
            link.mark_up()

    def _is_whole(self) -> bool:
        """Whether the shard has every change. One that was only silent for a while needs no reload."""
        link = self._link
        try:
            report = link.send("write", call(Worker.change, link.generation, Shard.start))()
        except ShardLostError:
            return False
        link.note(report)
        return report.sequence >= link.changed_at

    def _reload(self) -> None:
        with self._reloading:
            self._check_is_wanted()
            with self._history() as (snapshot, changes):
                loader = ShardLoader([self._link], snapshot.state, self._deliver, self._held)
                loader.load(snapshot.chunks, snapshot.size)
                for change in changes:
                    self._check_is_wanted()
                    loader.add(change)
                loader.flush()

    def _deliver(self, calls: Mapping[Link, RemoteCall[Report]]) -> None:
        self._check_is_wanted()
        for link, message in calls.items():
            link.note(link.send("write", message)())

    def _check_is_wanted(self) -> None:
        if self._stopping.is_set():
            raise ShardLostError("its index was closed")
