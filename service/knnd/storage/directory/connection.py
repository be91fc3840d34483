"""Connections to the logs' SQLite files, of which only a fixed number are open however many indexes there are."""

import sqlite3
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from knnd.storage.directory.disk import Disk

PRAGMAS = (
    "locking_mode = EXCLUSIVE",
    # Not WAL: there one flipped bit silently drops every later commit. Not TRUNCATE: resizing makes syncs slow.
    "journal_mode = PERSIST",
    "journal_size_limit = 65536",
    "synchronous = FULL",
    "fullfsync = ON",
    "secure_delete = OFF",
    "cell_size_check = ON",
    "cache_size = -128",  # KiB. Rows are written once and seldom read.
    "cache_spill = OFF",  # Or a large row would cost another sync.
    "temp_store = MEMORY",
)
_MOST_OPEN = 64  # For the whole process, as the limit on open files is. Each connection has two.

_open: "OrderedDict[LazyConnection, None]" = OrderedDict()  # The one that was used last comes last.
_open_lock = threading.Lock()


class LazyConnection:
    """An SQLite connection that opens when it is used, and is closed again once many others have been used since.

    Hold `lock` around every call but `disconnect_if_idle`.
    """

    def __init__(self, disk: Disk, path: Path, set_up: str) -> None:
        """`set_up` is a statement for each new connection."""
        self.path = path
        self.lock = threading.Lock()
        self.is_closed = False
        self._disk, self._set_up = disk, set_up
        self._connection: sqlite3.Connection | None = None

    def execute(self, query: str, *values: object) -> sqlite3.Cursor:
        return self._connected().execute(query, values)

    def fetch(self, query: str, *values: object) -> list[Any]:
        return self.execute(query, *values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            database = self._connected()
            database.execute("BEGIN")
            yield database
            database.execute("COMMIT")
        except BaseException:
            self.disconnect()  # Rolls back, and the next connection trusts nothing that this one had cached.
            raise

    def disconnect(self) -> None:
        """Close the file until the next use."""
        if connection := self._connection:
            self._connection = None
            with _open_lock:
                _open.pop(self, None)
            connection.close()

    def disconnect_if_idle(self) -> None:
        """Disconnect unless someone holds the lock, so that no index ever waits for another."""
        if self.lock.acquire(blocking=False):
            try:
                self.disconnect()
            finally:
                self.lock.release()

    def close(self) -> None:
        """Disconnect for good, since the path may pass to another index."""
        self.is_closed = True
        self.disconnect()

    def _connected(self) -> sqlite3.Connection:
        if self.is_closed:
            raise sqlite3.ProgrammingError("the log is closed")
        if self._connection is None:
            self._connection = self._disk.connect(self.path)
            try:
                for pragma in PRAGMAS:
                    self._connection.execute(f"PRAGMA {pragma}")
                self._connection.execute(self._set_up)
            except BaseException:
                self.disconnect()
                raise
        self._note_use()
        return self._connection

    def _note_use(self) -> None:
        with _open_lock:
            _open[self] = None
            _open.move_to_end(self)
            surplus = list(_open)[:-_MOST_OPEN] if len(_open) > _MOST_OPEN else []
        for oldest in surplus:
            oldest.disconnect_if_idle()
