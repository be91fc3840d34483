"""An index's write log: one SQLite row for each change, numbered without gaps.

A large change is a synced file beside the database, and its row holds that file's name. The table
`head` holds the last number, so that rows which vanish from the end of a damaged database are missed.
"""

import io
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from knnd.storage import frames
from knnd.storage.disk import DISK_ERRORS, Disk, discard, write_durably
from knnd.storage.frames import FormatError, Frame, blaming

_LARGEST_ROW = 1 << 20
_ROWS_PER_READ = 64
_FILE_PREFIX = "change-"

PRAGMAS = (
    "locking_mode = EXCLUSIVE",
    # Not WAL: there one flipped bit silently drops every later commit. Not TRUNCATE: resizing makes syncs slow.
    "journal_mode = PERSIST",
    "journal_size_limit = 65536",
    "synchronous = FULL",
    "fullfsync = ON",
    "secure_delete = OFF",
    "cell_size_check = ON",
)


class WriteLog:
    """Thread-safe. `create` or `open` comes first."""

    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk = disk
        self._path = folder / "log.sqlite"
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._unsettled = False  # A commit has failed, and may still have reached the disk.
        self._readers = 0
        self.last = 0
        self.rows = 0
        self.nbytes = 0

    def create(self, last: int) -> None:
        self.last = last
        self._disk.write(self._path, ())
        try:
            self._query("PRAGMA auto_vacuum = FULL")
            with self._transaction() as database:
                database.execute("CREATE TABLE log (sequence INTEGER PRIMARY KEY, size INTEGER, record BLOB)")
                database.execute("CREATE TABLE head (sequence INTEGER)")
                database.execute("INSERT INTO head VALUES (?)", (last,))
        finally:
            self.close()

    def open(self) -> None:
        with self._lock, blaming(self._path):
            match self._query("SELECT sequence, (SELECT max(sequence) FROM log) FROM head"):
                case [(int(last), newest_row)] if newest_row in (None, last):
                    self.last = last
                case _:
                    raise FormatError("is damaged: it does not end with the change that was written last")
            self._measure()

    def append(self, change: Frame) -> None:
        """Make the change durable under the number `last` + 1."""
        with self._lock:
            self._settle()
            sequence = self.last + 1
            try:
                size, record = self._record(sequence, change)
                with self._transaction() as database:
                    database.execute("INSERT INTO log VALUES (?, ?, ?)", (sequence, size, record))
                    database.execute("UPDATE head SET sequence = ?", (sequence,))
            except BaseException:
                self._unsettled = True
                with suppress(*DISK_ERRORS):
                    self._settle()
                raise
            self.last, self.rows, self.nbytes = sequence, self.rows + 1, self.nbytes + size

    def read(self, after: int) -> Iterator[Frame]:
        """Every change after that number, including those that are appended meanwhile."""
        query = "SELECT record FROM log WHERE sequence > ? AND sequence <= ? ORDER BY sequence"
        with blaming(self._path):
            if after > self.last:
                raise FormatError(f"is older than the snapshot: it ends at change {self.last}, before {after}")
            while after < self.last:
                with self._lock:
                    stop = min(after + _ROWS_PER_READ, self.last)
                    rows = self._query(query, after, stop)
                if len(rows) != stop - after:
                    raise FormatError(f"is damaged: changes between {after + 1} and {stop} are missing")
                for (record,) in rows:
                    after += 1
                    yield self._change(after, record)

    @contextmanager
    def untrimmed(self) -> Iterator[None]:
        """Keep every row for a reader. The next trim after that catches up."""
        with self._lock:
            self._readers += 1
        try:
            yield
        finally:
            with self._lock:
                self._readers -= 1

    def trim(self, through: int) -> None:
        """Forget the changes that a durable snapshot holds, and remove files that no row names."""
        with self._lock:
            if self._readers:
                return
            self._settle()
            with self._transaction() as database:
                database.execute("DELETE FROM log WHERE sequence <= ?", (through,))
            self._measure()
            self._remove_uncommitted_files()
        for sequence, file in self._files():  # Slow for large files, so not under the lock.
            if sequence <= through:
                discard(self._disk, file)

    def close(self) -> None:
        """A later call connects again."""
        if connection := self._connection:
            self._connection = None
            connection.close()

    def _record(self, sequence: int, change: Frame) -> tuple[int, bytes | str]:
        pieces = frames.encode(b"chng", [Frame({**change.fields, "sequence": sequence}, change.arrays)])
        size = sum(array.nbytes for array in change.arrays.values())
        if size > _LARGEST_ROW:
            write_durably(self._disk, self._file(sequence), pieces)
            return size, self._file(sequence).name
        record = b"".join(pieces)
        return len(record), record

    def _change(self, sequence: int, record: object) -> Frame:
        if isinstance(record, bytes):
            found = list(frames.decode(b"chng", io.BytesIO(record)))
        elif record == self._file(sequence).name:
            with blaming(self._file(sequence)), self._disk.read(self._file(sequence)) as file:
                found = list(frames.decode(b"chng", file))
        else:
            found = []
        if len(found) != 1 or found[0].fields.get("sequence") != sequence:
            raise FormatError(f"is damaged: change {sequence} is not where it belongs")
        return found[0]

    def _settle(self) -> None:
        """Undo whatever a failed append left behind, before its number is used again."""
        if self._unsettled:
            with self._transaction() as database:
                database.execute("DELETE FROM log WHERE sequence > ?", (self.last,))
                database.execute("UPDATE head SET sequence = :last WHERE sequence != :last", {"last": self.last})
            self._unsettled = False
            self._remove_uncommitted_files()

    def _remove_uncommitted_files(self) -> None:
        for sequence, file in self._files():
            if sequence > self.last:
                discard(self._disk, file)

    def _file(self, sequence: int) -> Path:
        return self._path.with_name(f"{_FILE_PREFIX}{sequence}")

    def _files(self) -> list[tuple[int, Path]]:
        numbers = ((file.stem.removeprefix(_FILE_PREFIX), file) for file in self._disk.list(self._path.parent))
        return [(int(number), file) for number, file in numbers if number.isdecimal()]

    def _measure(self) -> None:
        [(self.rows, size)] = self._query("SELECT count(*), total(size) FROM log")
        self.nbytes = int(size)

    def _query(self, query: str, *values: int) -> list[Any]:
        return self._connected().execute(query, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            database = self._connected()
            database.execute("BEGIN")
            yield database
            database.execute("COMMIT")
        except BaseException:
            self.close()  # Rolls back, and the next connection trusts nothing that this one had cached.
            raise

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = self._disk.connect(self._path)
            try:
                for pragma in PRAGMAS:
                    self._connection.execute(f"PRAGMA {pragma}")
            except BaseException:
                self.close()
                raise
        return self._connection
