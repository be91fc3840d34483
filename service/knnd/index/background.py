"""A background thread that exists only while it has work."""

import logging
import threading
from collections.abc import Callable

logger = logging.getLogger(__name__)

Job = tuple[float, Callable[[], None]]  # Seconds until it is due, and the work.
_RETRY_SECONDS = 5


class BackgroundThread:
    def __init__(self, name: str, next_job: Callable[[], Job | None]) -> None:
        self._name, self._next_job = name, next_job
        self._lock = threading.Lock()
        self._wake, self._closed = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def busy(self) -> bool:
        return self._thread is not None

    def poke(self) -> None:
        """Call after anything that may have made work."""
        with self._lock:
            if self._closed.is_set() or (job := self._next_job()) is None:
                return
            if self._thread is None:
                thread = threading.Thread(target=self._run, name=self._name, daemon=True)
                thread.start()
                self._thread = thread
            elif job[0] <= 0:
                self._wake.set()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()
        if thread := self._thread:
            thread.join()

    def _run(self) -> None:
        while job := self._take():
            delay, work = job
            try:
                if delay > 0:
                    self._wake.wait(delay)
                else:
                    work()
            except Exception:
                logger.exception("%s failed; trying again in %d s", self._name, _RETRY_SECONDS)
                self._closed.wait(_RETRY_SECONDS)

    def _take(self) -> Job | None:
        with self._lock:
            self._wake.clear()
            job = None if self._closed.is_set() else self._next_job()
            if job is None:
                self._thread = None
            return job
