"""The memory limit, and everything that counts against it.

Stored points must fit the limit, with enough to spare to copy the largest index. Dead rows and caches never refuse a
write: they give way. What requests hold for a while has a work space of its own, so a full server still answers.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from knnd.errors import OutOfSpaceError
from knnd.model.settings import Settings
from knnd.resources.reservation import Reservation, WorkSpace

INDEX_BYTES = 24 << 10  # What an index takes without any points.
_BYTES_PER_POINT = 48  # Ids, their table and the bookkeeping of a search structure.
_MAINTENANCE_SHARE = 0.25  # Of the largest index, kept free for its copies. They take the rest from the work space.
_WORK_SHARE = 0.75  # Requests may hold this share of the limit on top of it,
_LEAST_WORK_BYTES = 96 << 20  # and this much more.
_LEAST_CACHE_BYTES = 16 << 20  # Even a full server keeps this much, or each filter would start from nothing.
_DEAD_SHARE = 1 / 16  # Dead rows may pass the limit by this share, or each write would have to compact a full index.
_SMALL_COPY_BYTES = 1 << 20
_POLL_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = 10


def bytes_to_write(settings: Settings, count: int, text_bytes: int) -> int:
    """The memory that `count` points need: as written, once more for their search structure, and for maintenance."""
    vector_bytes = settings.dimension * (4 if settings.dtype == "float32" else 8)
    return int((1 + _MAINTENANCE_SHARE) * (count * (2 * vector_bytes + _BYTES_PER_POINT) + text_bytes))


def require_free(size: int, limit: int, stored: int, largest: int) -> None:
    """Refuse `size` bytes unless they fit beside `stored` ones, of which one index has `largest`."""
    if size > (free := max(0, limit - stored - int(_MAINTENANCE_SHARE * largest))):
        problem = f"this needs about {size:,} bytes of memory, and {free:,} of the limit of {limit:,}"
        raise OutOfSpaceError(f"{problem} are free; nothing was stored", "out_of_memory")


class Holder(Protocol):
    """An index, as far as it can give memory back."""

    @property
    def cache_bytes(self) -> int: ...

    def drop_caches(self) -> None: ...

    def free_dead_rows(self) -> None: ...


@dataclass(slots=True)
class _Size:
    live: int = 0
    dead: int = 0


class MemoryBudget:
    """Admits writes and copies under the memory limit, and has indexes give memory back when it is short.

    It keeps running totals of what each index reports, so that a write costs the same among 10,000 indexes.
    """

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.work_space = WorkSpace(None if limit is None else int(_WORK_SHARE * limit) + _LEAST_WORK_BYTES)
        self._lock = threading.Lock()
        self._copy_ended = threading.Condition(self._lock)
        self._sizes: dict[Holder, _Size] = {}
        self._caches: dict[Holder, int] = {}  # The one that grew last comes last.
        self._live = self._dead = self._cached = self._under_way = self._copying = 0
        self._largest = 0  # No index is larger. It is brought up to date before it could refuse a write.

    @property
    def used(self) -> int:
        """The bytes that indexes hold, with their dead rows and caches."""
        self._measure_caches()
        return self._live + self._dead + self._cached

    def reserve(self, size: int = 0) -> Reservation:
        """Hold temporary bytes. Raises a 503 while others fill the work space, and a 507 if they could never fit."""
        return Reservation(self.work_space, size)

    def require(self, size: int) -> None:
        """Refuse unless `size` more bytes could be stored."""
        with self._lock:
            self._require(size)

    def admit_index(self) -> None:
        """Refuse unless one more empty index fits."""
        self.require(INDEX_BYTES)

    @contextmanager
    def storing(self, size: int) -> Iterator[None]:
        """Hold memory for a write, or refuse it. This may have to compact indexes first."""
        with self._lock:
            self._require(size)
            self._under_way += size
        try:
            if self._cached > self._free - self._copying:  # Something that can give way is in the way.
                self._free_dead_rows()
                self._trim_caches()
            yield
        finally:
            with self._lock:
                self._under_way -= size

    @contextmanager
    def copying(self, size: int, hurried: Callable[[], bool]) -> Iterator[None]:
        """Hold memory for a copy of an index. Unless `hurried`, this waits for other copies that leave it none.

        What does not fit beside the indexes comes out of the work space, once requests have had time to leave it.
        """
        if self.limit is None or size < _SMALL_COPY_BYTES:
            yield
            return
        # A process may take twice the limit, and this much of the second half is not spoken for.
        spare = int((1 - _WORK_SHARE - _DEAD_SHARE) * self.limit)
        with self._lock:
            while self._copying and self._copying + size > self._free + spare and not hurried():
                self._copy_ended.wait(_POLL_SECONDS)
            self._copying += size
            excess = min(size, max(0, self._copying - self._free - spare))
        self.work_space.impose(excess)
        try:
            deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
            while excess and self.work_space.is_overfull and not hurried() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            self._trim_caches()
            yield
        finally:
            self.work_space.exchange(excess, 0)
            with self._lock:
                self._copying -= size
                self._copy_ended.notify_all()

    def add(self, holder: Holder) -> None:
        with self._lock:
            self._sizes[holder] = _Size()

    def remove(self, holder: Holder) -> None:
        with self._lock:
            size = self._sizes.pop(holder, _Size())
            self._live -= size.live
            self._dead -= size.dead
            self._cached -= self._caches.pop(holder, 0)

    def report(self, holder: Holder, live: int, dead: int) -> None:
        """Record how many bytes an index's live points and its dead rows take now."""
        with self._lock:
            if (size := self._sizes.get(holder)) is not None:
                live += INDEX_BYTES
                self._live += live - size.live
                self._dead += dead - size.dead
                size.live, size.dead = live, dead
                if live > self._largest:
                    self._largest = live

    def cache_grew(self, holder: Holder, size: int) -> None:
        """Record new bytes of cache, and drop the oldest caches if they no longer fit."""
        with self._lock:
            if holder in self._sizes:
                self._caches[holder] = self._caches.pop(holder, 0) + size
                self._cached += size
        self._trim_caches()

    @property
    def _free(self) -> int:
        return 1 << 62 if self.limit is None else self.limit - self._live - self._dead - self._under_way

    def _require(self, size: int) -> None:
        if self.limit is not None:
            stored = self._live + self._under_way
            if stored + size + _MAINTENANCE_SHARE * self._largest > self.limit:
                self._largest = max((one.live for one in self._sizes.values()), default=0)
                require_free(size, self.limit, stored, self._largest)

    def _free_dead_rows(self) -> None:
        """Compact the indexes with the most dead bytes, until the writes under way fit."""
        if self.limit is None or self._free >= (least := -_DEAD_SHARE * self.limit):
            return
        with self._lock:
            wasteful = sorted(self._sizes.items(), key=lambda entry: entry[1].dead, reverse=True)
        for holder, size in wasteful:
            if size.dead and self._free < least:
                holder.free_dead_rows()

    def _trim_caches(self) -> None:
        """Drop the oldest caches until a quarter of their capacity is free, so that this is seldom needed."""
        capacity = max(0, self._free - self._copying) + _LEAST_CACHE_BYTES
        if self._cached <= capacity:
            return
        for holder in self._measure_caches():
            if self._cached > 0.75 * capacity:
                with self._lock:
                    self._cached -= self._caches.pop(holder, 0)
                holder.drop_caches()

    def _measure_caches(self) -> list[Holder]:
        """Correct the caches' total, and return their holders, oldest first.

        Indexes report growth only, and evict on their own, so the total drifts upwards.
        """
        with self._lock:
            holders = list(self._caches)
        for holder in holders:
            size = holder.cache_bytes
            with self._lock:
                if holder in self._caches:
                    self._cached += size - self._caches[holder]
                    self._caches[holder] = size
        return holders


_UNLIMITED = MemoryBudget(None)


class Account:
    """One index's line in the budget. Until it is opened in one, nothing is counted or refused."""

    __slots__ = ("_holder", "budget")

    def __init__(self) -> None:
        self.budget = _UNLIMITED
        self._holder: Holder | None = None

    def open(self, budget: MemoryBudget, holder: Holder) -> None:
        self.budget, self._holder = budget, holder
        budget.add(holder)

    def close(self) -> None:
        if holder := self._holder:
            self._holder = None
            self.budget.remove(holder)

    def report(self, live: int, dead: int) -> None:
        """Say how many bytes the index's live points take now, and how many its dead rows."""
        if holder := self._holder:
            self.budget.report(holder, live, dead)

    def cache_grew(self, size: int) -> None:
        """Report about `size` new bytes of cache. This may drop any index's caches, so hold no lock of theirs."""
        if holder := self._holder:
            self.budget.cache_grew(holder, size)
