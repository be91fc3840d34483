"""An import's share of the server's work space.

How much a file needs shows only while it is read. An import that outgrows its share starts again with a larger one.
It waits for that with nothing held, so that imports cannot block each other.
"""

import time
from collections.abc import Callable
from typing import TypeVar

import pyarrow as pa

from knnd.errors import OutOfSpaceError, TooLargeError, UnavailableError
from knnd.model import limits
from knnd.resources import cancellation, threads
from knnd.resources.memory_budget import MemoryBudget

Result = TypeVar("Result")

_BYTES_PER_THREAD = 48 << 20  # The least that one of DuckDB's threads reads with.
_READER_OVERHEAD = 1.5  # DuckDB's limit leaves out the texts that it computes and the batches that it hands over.
_PATIENCE_SECONDS = 60.0
_POLL_SECONDS = 0.05

# Arrow's own allocator keeps what is freed, which doubles the peak of a conversion.
pa.set_memory_pool(pa.system_memory_pool())


class ReaderOutOfMemoryError(OutOfSpaceError):
    """DuckDB met its memory limit."""

    def __init__(self) -> None:
        problem = "decoding the file takes more memory than the limit leaves"
        super().__init__(f"{problem}; drop its largest columns, or raise the limit", "out_of_memory")


class CrowdedError(Exception):
    """Other requests hold what the import needs."""


def check_unpacked(size: int) -> None:
    """Unpacked, a file may be as large as an upload."""
    if size > limits.UPLOAD_BYTES:
        raise TooLargeError(f"the file unpacks to more than {limits.UPLOAD_BYTES:,} bytes")


class Allowance:
    """Sizes are claimed before they are allocated. Without a budget, nothing is refused for lack of memory."""

    def __init__(self, budget: MemoryBudget | None = None) -> None:
        self._budget = budget or MemoryBudget(None)
        self._held = self._budget.reserve(0)
        self._capacity = self._budget.work_space.capacity or 0
        self._most_reader_bytes = int(0.8 * self._capacity / _READER_OVERHEAD)
        self._least = self._wanted = 0
        self.threads = threads.thread_count()
        self.reader_bytes = 0  # DuckDB's memory limit, or 0 for none.
        self.decoding_bytes = 0  # What the reader takes beyond that.
        if self._capacity:
            self.reader_bytes = max(_BYTES_PER_THREAD, min(self._capacity // 6, 3 * _BYTES_PER_THREAD * self.threads))
            self.threads = min(self.threads, self.reader_bytes // _BYTES_PER_THREAD)

    def run(self, work: Callable[[], Result]) -> Result:
        """`work` may be started several times, so it has to make its last claim before it changes anything."""
        while True:
            try:
                self._wait_for_room()
                return work()
            except CrowdedError:
                self._least = min(2 * self._wanted, max(self._wanted, int(0.9 * self._capacity)))
            except ReaderOutOfMemoryError:
                most = self._most_reader_bytes
                if self.reader_bytes >= most:
                    raise
                self.reader_bytes = min(2 * self.reader_bytes, most)
                self.threads = 1 if self.reader_bytes == most else self.threads
            finally:
                pa.default_memory_pool().release_unused()
                self._held.release()

    def could_read_with(self, size: int) -> bool:
        return not self._capacity or size <= self._most_reader_bytes

    def admit(self, size: int) -> None:
        """Refuse a file whose points, of at least `size` bytes, could not be stored."""
        if self._capacity:
            check_unpacked(size)
        self._budget.require(2 * size)

    def hold(self, size: int, reading: bool = False) -> None:
        """Hold `size` bytes in all, and with `reading` the reader's too. This is also where an import stops."""
        cancellation.check()
        self._wanted = size + (int(_READER_OVERHEAD * self.reader_bytes) + self.decoding_bytes if reading else 0)
        try:
            self._held.resize(max(self._wanted, self._least))
        except UnavailableError as error:
            raise CrowdedError from error

    def _wait_for_room(self) -> None:
        deadline, self.decoding_bytes = time.monotonic() + _PATIENCE_SECONDS, 0
        while True:
            try:
                return self.hold(0, reading=True)
            except CrowdedError as crowded:
                if time.monotonic() > deadline:
                    raise (crowded.__cause__ or crowded) from None
            time.sleep(_POLL_SECONDS)
