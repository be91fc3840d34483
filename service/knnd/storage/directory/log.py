"""An index's write log: one SQLite row for each change, numbered without gaps.

A large change is a synced file beside the database, and its row holds that file's name. The table
`head` holds the last number, so that rows which vanish from the end of a damaged database are missed.
Trimming writes a new database, since SQLite leaves deleted rows readable in its free space and its journal.
"""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from knnd.storage.directory.connection import LazyConnection
from knnd.storage.directory.disk import Disk, discard, write_durably
from knnd.storage.failures import DISK_ERRORS, FormatError, naming_file_in_errors
from knnd.storage.format import codec
from knnd.storage.format.container import Section

# With the trigger, a commit is one statement. Each costs several hand-overs of the GIL, which queries would wait for.
APPEND = "INSERT INTO main.log VALUES (?, ?, ?)"
_MOVE_HEAD = "CREATE TEMP TRIGGER move_head AFTER INSERT ON main.log BEGIN UPDATE head SET sequence = NEW.sequence; END"
_LARGEST_ROW = 1 << 20
_ROWS_PER_READ = 16
_FILE_PREFIX = "change-"
_NEW_FILE_PRAGMAS = ("journal_mode = OFF", "synchronous = OFF")  # It is synced as a whole, before it is used.


class WriteLog:
    """The changes to one index that have to be replayed over its snapshot.

    Thread-safe. `create` or `open` comes first. `rows` and `nbytes` count what no snapshot holds yet.
    """

    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk = disk
        self._database = LazyConnection(disk, folder / "log.sqlite", _MOVE_HEAD)
        self._lock = self._database.lock
        self._unsettled = False  # A commit has failed, and may still have reached the disk.
        self._name_is_synced = False  # A trim, perhaps by a killed process, may have left its rename unsynced.
        self._readers = 0
        self._saved = 0  # A snapshot holds the changes up to this one.
        self._owes_trim = False
        self.last = 0
        self.rows = 0
        self.nbytes = 0

    @property
    def _path(self) -> Path:
        return self._database.path

    def create(self, last: int) -> None:
        """Write an empty log that continues from change `last`. The caller syncs the folder."""
        self.last = self._saved = last
        self._write_database(self._path)
        self._name_is_synced = True

    def move(self, folder: Path) -> None:
        """Follow the folder to its new name."""
        with self._lock:
            self._database.disconnect()
            self._database.path = folder / self._path.name

    def open(self) -> None:
        with self._lock, naming_file_in_errors(self._path):
            match self._database.fetch("SELECT sequence, (SELECT max(sequence) FROM log) FROM head"):
                case [(int(last), newest_row)] if newest_row in (None, last):
                    self.last = last
                case _:
                    raise FormatError("is damaged: it does not end with the change that was written last")
            self._measure()

    def append(self, change: Section) -> None:
        """Make the change durable under the number `last` + 1."""
        with self._lock:
            self._settle()
            sequence = self.last + 1
            try:
                size, record = self._record(sequence, change)
                self._database.execute(APPEND, sequence, size, record)
            except BaseException:
                self._database.disconnect()  # The next connection trusts nothing that this one had cached.
                self._unsettled = True
                with suppress(*DISK_ERRORS):
                    self._settle()
                raise
            self.last, self.rows, self.nbytes = sequence, self.rows + 1, self.nbytes + size

    def read(self, after: int) -> Iterator[Section]:
        """Every change after that number, including those that are appended meanwhile."""
        query = "SELECT record FROM log WHERE sequence > ? AND sequence <= ? ORDER BY sequence"
        with naming_file_in_errors(self._path):
            if after > self.last:
                raise FormatError(f"is older than the snapshot: it ends at change {self.last}, before {after}")
            while after < self.last:
                with self._lock:
                    stop = min(after + _ROWS_PER_READ, self.last)
                    rows = self._database.fetch(query, after, stop)
                if len(rows) != stop - after:
                    raise FormatError(f"is damaged: changes between {after + 1} and {stop} are missing")
                for (record,) in rows:
                    after += 1
                    yield self._change(after, record)

    @contextmanager
    def untrimmed(self) -> Iterator[None]:
        """Keep every row for a reader. The last one to finish makes up for a trim that was held off."""
        with self._lock:
            self._readers += 1
        try:
            yield
        finally:
            with self._lock:
                self._readers -= 1
            if self._owes_trim and not self._database.is_closed:
                with suppress(*DISK_ERRORS):
                    self.trim(0)

    def trim(self, through: int) -> None:
        """Erase the changes that a durable snapshot holds, and remove files that no row names."""
        with self._lock:
            self._saved = through = max(through, self._saved)
            self._owes_trim = True
            if self._readers:
                self._measure()
                return
            self._settle()
            self._replace_database()
            self._measure()
            self._owes_trim = False
            self._remove_uncommitted_files()
        for sequence, file in self._files():  # Slow for large files, so not under the lock.
            if sequence <= through:
                self._disk.remove(file)

    def is_tidy(self, through: int, files: list[Path]) -> bool:
        """Whether a log that was just opened holds nothing that `trim` would remove. `files` are in its folder."""
        numbers = (number for number, _ in _numbered(files))
        return self.rows == self.last - through and all(through < number <= self.last for number in numbers)

    def disconnect_if_idle(self) -> None:
        self._database.disconnect_if_idle()

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _replace_database(self) -> None:
        partial = self._path.with_name(f"{self._path.name}.partial")
        try:
            self._database.fetch("SELECT 1 FROM head")  # Plays back the journal if a crash left that to do.
            self._write_database(partial)
            self._database.disconnect()
            self._disk.remove(self._path.with_name(f"{self._path.name}-journal"))
            self._name_is_synced = False
            self._disk.rename(partial, self._path)
        except BaseException:
            discard(self._disk, partial)
            raise
        self._settle()

    def _write_database(self, path: Path) -> None:
        """Write and sync a new SQLite file, with the rows that no snapshot holds."""
        self._disk.write(path, ())
        with closing(self._disk.connect(path)) as database:
            for pragma in _NEW_FILE_PRAGMAS:
                database.execute(f"PRAGMA {pragma}")
            database.execute("BEGIN")
            database.execute("CREATE TABLE log (sequence INTEGER PRIMARY KEY, size INTEGER, record BLOB)")
            database.execute("CREATE TABLE head (sequence INTEGER)")
            database.execute("INSERT INTO head VALUES (?)", (self.last,))
            if self.last > self._saved:
                for row in self._database.execute("SELECT * FROM log WHERE sequence > ?", self._saved):
                    database.execute("INSERT INTO log VALUES (?, ?, ?)", row)
            database.execute("COMMIT")
        self._disk.sync(path)

    def _record(self, sequence: int, change: Section) -> tuple[int, bytes | str]:
        """The size of a change, and what its row holds: the change, or the name of the file written for it."""
        pieces = codec.encode_record(sequence, change)
        if (size := change.array_bytes) > _LARGEST_ROW:
            write_durably(self._disk, self._file(sequence), pieces)
            return size, self._file(sequence).name
        record = b"".join(pieces)
        return len(record), record

    def _change(self, sequence: int, record: object) -> Section:
        if isinstance(record, bytes):
            return codec.decode_record(sequence, io.BytesIO(record))
        if record != (path := self._file(sequence)).name:
            raise FormatError(f"is damaged: change {sequence} is not where it belongs")
        with naming_file_in_errors(path), self._disk.read(path) as file:
            return codec.decode_record(sequence, file)

    def _settle(self) -> None:
        """Finish what a trim left undone, and undo what a failed append left behind, before the next append."""
        if not self._name_is_synced:
            self._disk.sync(self._path.parent)
            self._name_is_synced = True
        if self._unsettled:
            with self._database.transaction() as database:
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
        return _numbered(self._disk.list(self._path.parent))

    def _measure(self) -> None:
        rows, size = 0, 0
        if self.last > self._saved:
            [(rows, size)] = self._database.fetch(
                "SELECT count(*), total(size) FROM log WHERE sequence > ?", self._saved
            )
        self.rows, self.nbytes = rows, int(size)


def _numbered(files: list[Path]) -> list[tuple[int, Path]]:
    """The files of large changes, unfinished ones included."""
    numbers = ((file.stem.removeprefix(_FILE_PREFIX), file) for file in files)
    return [(int(number), file) for number, file in numbers if number.isdecimal()]
