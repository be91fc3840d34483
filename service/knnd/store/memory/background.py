"""A background thread that exists only while it has work."""

import logging
import threading
from collections.abc import Callable

logger = logging.getLogger(__name__)

Job = tuple[float, Callable[[], None]]  # Seconds until it is due, and the work.
_RETRY_SECONDS = 5


class BackgroundThread:
    """Runs each job that `next_job` names. At rest it holds only a lock, as there are two for each index."""

    __slots__ = ("_closed", "_lock", "_name", "_next_job", "_running")

    def __init__(self, name: str, next_job: Callable[[], Job | None]) -> None:
        self._name, self._next_job = name, next_job
        self._lock = threading.Lock()
        self._closed = False
        self._running: tuple[threading.Thread, threading.Condition] | None = None

    @property
    def busy(self) -> bool:
        return self._running is not None

    def poke(self) -> None:
        """Call after anything that may have made work."""
        with self._lock:
            if self._closed or (job := self._next_job()) is None:
                return
            if self._running is None:
                wake = threading.Condition(self._lock)
                thread = threading.Thread(target=self._run, args=[wake], name=self._name, daemon=True)
                thread.start()
                self._running = thread, wake
            elif job[0] <= 0:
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
        """Wait for the next job's time. With none left, the thread ends."""
        with wake:
            while not self._closed and (job := self._next_job()):
                if job[0] <= 0:
                    return job[1]
                wake.wait(job[0])
            self._running = None
            return None
