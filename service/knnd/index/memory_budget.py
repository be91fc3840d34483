"""Refusing a write that memory could not hold, before it costs anything."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from knnd.errors import OutOfSpaceError
from knnd.settings import Settings

_BYTES_PER_POINT = 48  # Ids, their table and the bookkeeping of a search structure.
_UPKEEP_SHARE = 0.5  # For a while, upkeep holds a second copy of an index's points or of its structure.
_FRESH_SECONDS = 1.0


class MemoryBudget:
    def __init__(self, limit: int | None, index_sizes: Callable[[], list[int]]) -> None:
        self._limit = limit
        self._index_sizes = index_sizes
        self._lock = threading.Lock()
        self._under_way = 0
        self._free = 0  # Counted down between measurements, which cost more than a small write does.
        self._measured_at = 0.0

    @contextmanager
    def reserved(self, settings: Settings, count: int, text_bytes: int) -> Iterator[None]:
        """Room for `count` points: as written, and once more for their search structure."""
        if self._limit is None or settings.shards > 1:  # Shards live in other processes.
            yield
            return
        vector_bytes = settings.dimension * (4 if settings.dtype == "float32" else 8)
        size = int((1 + _UPKEEP_SHARE) * (count * (2 * vector_bytes + _BYTES_PER_POINT) + text_bytes))
        self._claim(size, self._limit)
        try:
            yield
        finally:
            with self._lock:
                self._under_way -= size

    def require(self, size: int) -> None:
        """Like `reserved`, but it holds nothing."""
        if self._limit is not None:
            self._claim(size, self._limit)
            with self._lock:
                self._under_way -= size
                self._free += size

    def _claim(self, size: int, limit: int) -> None:
        with self._lock:
            if size > self._free or time.monotonic() > self._measured_at + _FRESH_SECONDS:
                sizes = self._index_sizes()
                in_use = sum(sizes) + int(_UPKEEP_SHARE * max(sizes, default=0))
                self._free = max(0, limit - in_use - self._under_way)
                self._measured_at = time.monotonic()
            if size > self._free:
                problem = f"this needs about {size:,} bytes of memory, and {self._free:,} of the limit of {limit:,}"
                raise OutOfSpaceError(f"{problem} are free; nothing was stored", "out_of_memory")
            self._free -= size
            self._under_way += size
