"""The recall that live queries got, for the plan and the metrics."""

import threading
from collections import deque

_LATEST = 1_000  # Queries.


class RecallLog:
    """The recall of the latest queries: 1 for a scan, and for a walk what checked queries got with the same beam."""

    def __init__(self) -> None:
        self.checked = 0
        self._entries: deque[tuple[int, float]] = deque(maxlen=_LATEST)
        self._lock = threading.Lock()

    def add(self, queries: int, recall: float) -> None:
        self._entries.append((queries, recall))

    def add_checked(self, queries: int) -> None:
        with self._lock:
            self.checked += queries

    @property
    def recall(self) -> float | None:
        """None before the first query."""
        counted, total = 0, 0.0
        for queries, recall in reversed(self._entries.copy()):
            taken = min(queries, _LATEST - counted)
            counted, total = counted + taken, total + taken * recall
            if counted == _LATEST:
                break
        return total / counted if counted else None
