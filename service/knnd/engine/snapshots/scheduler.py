"""The snapshots that nobody asks for: in the background, on a full disk, and at a stop."""

import threading
import time
from collections import OrderedDict
from collections.abc import Mapping
from typing import Protocol

from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.errors import KnndError
from knnd.storage.journal import Journal

_THREADS = 3  # So that the long snapshot of one index does not hold up those of the others.


class Scheduled(Protocol):
    """An index, as far as its snapshots are concerned."""

    journal: Journal

    def snapshot_if_due(self, policy: SnapshotPolicy) -> bool: ...

    def drop_dead_points(self) -> bool: ...

    def close(self, with_snapshot: bool) -> None: ...


class SnapshotScheduler:
    """Decides when each index is asked for a snapshot. Its threads look at one a moment after it has changed."""

    def __init__(
        self, policy: SnapshotPolicy, entries: Mapping[str, Scheduled | KnndError], in_background: bool
    ) -> None:
        self._policy, self._entries = policy, entries
        self._due: OrderedDict[str, float] = OrderedDict()
        self._changed = threading.Condition()
        self._closed = False
        count = _THREADS if in_background else 0
        self._threads = [threading.Thread(target=self._run, name="snapshots", daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def note_change(self, name: str) -> None:
        if self._threads and name not in self._due:
            with self._changed:
                if not self._due:
                    self._changed.notify_all()
                self._due.setdefault(name, time.monotonic() + self._policy.poll_seconds)

    def free_disk(self) -> bool:
        """Rewrite the indexes whose journals hold deleted or replaced points. Returns whether there were any."""
        return sum(index.drop_dead_points() for index in self._indexes()) > 0

    def close(self) -> None:
        """Take the last snapshots, longest log first. Once time is up, logs that are quick to replay stay."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()
        deadline = time.monotonic() + self._policy.stop_seconds
        for index in sorted(self._indexes(), key=lambda index: -index.journal.size.log_bytes):
            is_large = index.journal.size.nbytes >= self._policy.large_bytes
            index.close(with_snapshot=is_large or time.monotonic() < deadline)

    def _indexes(self) -> list[Scheduled]:
        return [entry for entry in list(self._entries.values()) if not isinstance(entry, KnndError)]

    def _run(self) -> None:
        while name := self._next():
            if self._needs_another_look(name):
                self.note_change(name)

    def _needs_another_look(self, name: str) -> bool:
        index = self._entries.get(name)
        if index is None or isinstance(index, KnndError):
            return False
        return index.snapshot_if_due(self._policy.shared_by(len(self._entries)))

    def _next(self) -> str | None:
        with self._changed:
            while not self._closed:
                wait = next(iter(self._due.values())) - time.monotonic() if self._due else None
                if wait is not None and wait <= 0:
                    return self._due.popitem(last=False)[0]
                self._changed.wait(wait)
        return None
