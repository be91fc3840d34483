"""Refusing a write that memory could not hold, before it costs anything."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from knnd.errors import OutOfSpaceError
from knnd.index.work_space import Working, WorkSpace
from knnd.settings import Settings

_BYTES_PER_POINT = 48  # Ids, their table and the bookkeeping of a search structure.
_UPKEEP_SHARE = 0.5  # For a while, upkeep holds a second copy of an index's points or of its structure.
_FRESH_SECONDS = 1.0
_WORK_SHARE = 0.75  # Requests may hold this share of the limit on top of it,
_LEAST_WORK_BYTES = 96 << 20  # and this much more.


class Account:
    """One index's line in the budget. Until it is opened in one, nothing is counted or refused."""

    def __init__(self) -> None:
        self._budget: MemoryBudget | None = None

    def working(self, size: int) -> Working:
        """See `MemoryBudget.working`."""
        return self._budget.working(size) if self._budget else Working(WorkSpace(None), size)

    def cache_grew(self, size: int) -> None:
        """Report about `size` new bytes of cache. This may drop any index's caches, so hold no lock of theirs."""


class MemoryBudget:
    def __init__(self, limit: int | None, index_sizes: Callable[[], list[int]] = list) -> None:
        self.limit = limit
        self.work_space = WorkSpace(None if limit is None else int(_WORK_SHARE * limit) + _LEAST_WORK_BYTES)
        self._index_sizes = index_sizes
        self._lock = threading.Lock()
        self._under_way = 0
        self._free = 0  # Counted down between measurements, which cost more than a small write does.
        self._measured_at = 0.0

    @property
    def used(self) -> int:
        """The bytes that count against the limit."""
        return sum(self._index_sizes())

    def working(self, size: int = 0) -> Working:
        """Hold temporary bytes. Raises a 503 while others fill the work space, and a 507 if they could never fit."""
        return Working(self.work_space, size)

    @contextmanager
    def reserved(self, settings: Settings, count: int, text_bytes: int) -> Iterator[None]:
        """Room for `count` points: as written, and once more for their search structure."""
        if self.limit is None or settings.shards > 1:  # Shards live in other processes.
            yield
            return
        vector_bytes = settings.dimension * (4 if settings.dtype == "float32" else 8)
        size = int((1 + _UPKEEP_SHARE) * (count * (2 * vector_bytes + _BYTES_PER_POINT) + text_bytes))
        self._claim(size, self.limit)
        try:
            yield
        finally:
            with self._lock:
                self._under_way -= size

    def require(self, size: int) -> None:
        """Like `reserved`, but it holds nothing."""
        if self.limit is not None:
            self._claim(size, self.limit)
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
