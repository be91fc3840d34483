"""When each kind of maintenance is due, and the background thread that runs it then."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass

from knnd.store.memory.view import MemoryView

logger = logging.getLogger(__name__)

DueTask = tuple[float, Callable[[], None]]  # Seconds until it is due, and the work.
_RETRY_SECONDS = 5


@dataclass(frozen=True)
class Schedule:
    """The thresholds of maintenance. Delays are in seconds, and None means that there is nothing to do.

    The tail is the newest rows, which no segment covers yet. `until_pause` is how long it will be until writes
    count as paused.
    """

    pause_seconds: float = 0.1  # This long without a write, and work that could wait is done.
    tail_rows: int = 128
    idle_tail_rows: int = 16
    merge_ratio: int = 4  # A segment is merged with the newer rows once it is at most this many times their size,
    cheap_rows: int = 16_384  # or if it is small anyway, in rows
    cheap_values: int = 1 << 20  # and in coordinates.
    stale_share: float = 0.01  # The first segment is never rebuilt for fewer edits than this share of it.
    dead_share: float = 0.125  # Of the rows, or of the bytes.
    urgent_dead_bytes: int = 1 << 20
    unprepared_rows: int = 4096
    backlog_values: int = 1 << 23  # Writers wait while the tail holds more coordinates than this.

    def seal_delay(self, view: MemoryView, until_pause: float) -> float | None:
        """When to build a structure over the tail."""
        tail = view.rows - view.sealed_rows
        if tail >= self.tail_rows:
            return 0
        return until_pause if tail >= self.idle_tail_rows or (tail and _wants_a_first_structure(view)) else None

    def merge_start(self, view: MemoryView, first_free_row: int) -> int:
        """The first row of the segment that takes in the tail."""
        cheap = min(self.cheap_rows, self.cheap_values // view.space.dimension)
        start = view.sealed_rows
        for segment in reversed(view.segments[1:]):
            if segment.start < first_free_row or len(segment) > max(cheap, self.merge_ratio * (view.rows - start)):
                break
            start = segment.start
        return start

    def rebuild_delay(self, view: MemoryView, until_pause: float, rested: float, last_took: float) -> float | None:
        """When to rebuild the first segment. While writes go on, rebuilds rest longer the less has changed."""
        if not view.segments:
            return None
        base = view.segments[0]
        changed = (view.edits - base.edits) / len(base) if base.chosen and base.tuning == view.tuning else 1
        if changed < self.stale_share:
            return None
        rest = max(self.pause_seconds, last_took * max(1, 0.2 / changed))
        return min(until_pause, max(0, rest - rested))

    def compact_delay(self, view: MemoryView, until_pause: float) -> float | None:
        """When to drop the dead rows."""
        table = view.table
        if not view.dead or max(view.dead / view.rows, table.dead_bytes / table.nbytes) <= self.dead_share:
            return None
        return 0 if view.dead >= self.tail_rows or table.dead_bytes >= self.urgent_dead_bytes else until_pause

    def needs_fields(self, view: MemoryView) -> bool:
        """Whether enough rows came for their metadata fields to be extracted ahead of any query."""
        return view.table.has_metadata and view.rows - view.table.prepared_rows >= self.unprepared_rows

    def is_backlogged(self, view: MemoryView) -> bool:
        """Whether the tail is so long that writers should wait."""
        return (view.rows - view.sealed_rows) * view.space.dimension > self.backlog_values


def _wants_a_first_structure(view: MemoryView) -> bool:
    """Whether even a handful of points gets a structure: only if an algorithm was asked for, as a scan is free."""
    return not view.segments and view.tuning.algorithm != "auto"


class BackgroundThread:
    """Runs each task that `next_task` names, on a thread that exists only while there is one.

    At rest it holds only a lock, as there are two for each index.
    """

    __slots__ = ("_closed", "_lock", "_name", "_next_task", "_running")

    def __init__(self, name: str, next_task: Callable[[], DueTask | None]) -> None:
        self._name, self._next_task = name, next_task
        self._lock = threading.Lock()
        self._closed = False
        self._running: tuple[threading.Thread, threading.Condition] | None = None

    @property
    def busy(self) -> bool:
        return self._running is not None

    def poke(self) -> None:
        """Start or wake the thread if it has a task. Call this after anything that may have made one."""
        with self._lock:
            if self._closed or (task := self._next_task()) is None:
                return
            if self._running is None:
                wake = threading.Condition(self._lock)
                thread = threading.Thread(target=self._run, args=[wake], name=self._name, daemon=True)
                thread.start()
                self._running = thread, wake
            elif task[0] <= 0:
                self._running[1].notify()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._running is None:
                return
            thread, wake = self._running
            wake.notify()
        thread.join()

    def _run(self, wake: threading.Condition) -> None:
        while work := self._due(wake):
            try:
                work()
            except Exception:
                logger.exception("%s failed; trying again in %d s", self._name, _RETRY_SECONDS)
                with wake:
                    wake.wait_for(lambda: self._closed, _RETRY_SECONDS)

    def _due(self, wake: threading.Condition) -> Callable[[], None] | None:
        """Wait for the next task's time. With none left, the thread ends."""
        with wake:
            while not self._closed and (task := self._next_task()):
                if task[0] <= 0:
                    return task[1]
                wake.wait(task[0])
            self._running = None
            return None
