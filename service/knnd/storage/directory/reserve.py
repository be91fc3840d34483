"""Disk space that is set aside, so that a full disk can always be freed again.

Deleting takes space before it gives any back: for the ids in the log, and for a snapshot of the points that stay.
Together those are no larger than the index's files. So a file of that size, for the largest index, is held back.
"""

import errno
import os
import shutil
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from knnd.storage.directory.disk import Disk

_MARGIN_BYTES = 256 << 10  # For a new log, a journal and folder entries.
_STEPS = 16  # It grows by this fraction more than is needed, so that few writes have to grow it.


class DiskReserve:
    """An empty file that holds space for the largest index, and gives it up when the disk is full. Thread-safe."""

    def __init__(self, disk: Disk, path: Path) -> None:
        self._disk, self._path = disk, path
        self._sizes: dict[Hashable, int] = {}
        self._held = path.stat().st_size if path.exists() else 0
        self._resizing = threading.Lock()
        self._releasing = threading.Lock()

    @property
    def free_bytes(self) -> int:
        """On the disk, beside the reserve."""
        return shutil.disk_usage(self._path.parent).free

    def require(self, index: Hashable, size: int) -> None:
        """Let an index's files grow to `size`, or raise the error of a full disk."""
        if size + _MARGIN_BYTES > self._held:
            with self._resizing:
                if self._releasing.locked():
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                if size + _MARGIN_BYTES > self._held:
                    self._resize(_with_slack(size))
        self._sizes[index] = size

    def note(self, index: Hashable, size: int) -> None:
        """Record the size of an index's files. `fit` acts on it."""
        self._sizes[index] = size

    def forget(self, index: Hashable) -> None:
        self._sizes.pop(index, None)

    def fit(self) -> None:
        """Give back what no index needs any more, or take as much as can be had of what is missing."""
        with self._resizing:
            if self._releasing.locked():
                return
            sizes = list(self._sizes.values())
            wanted = _with_slack(max(sizes)) if sizes else 0
            if abs(wanted - self._held) <= wanted // _STEPS:
                return
            with suppress(OSError):
                try:
                    self._resize(wanted)
                except OSError:
                    self._resize(min(wanted, self._held + self.free_bytes))

    @contextmanager
    def released(self) -> Iterator[None]:
        """Free the space for one piece of work at a time. No index may grow meanwhile."""
        try:
            with self._releasing:
                with self._resizing:
                    self._resize(0)
                yield
        finally:
            self.fit()

    def _resize(self, size: int) -> None:
        self._disk.allocate(self._path, size)
        self._held = size


def _with_slack(size: int) -> int:
    return size + size // _STEPS + 2 * _MARGIN_BYTES
