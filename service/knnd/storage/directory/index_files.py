"""What one index keeps on disk: a snapshot, the log of changes since, and a cache of search structures."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

from knnd.storage import structures as saved_structures
from knnd.storage.directory.disk import Disk, discard, write_durably
from knnd.storage.directory.log import WriteLog
from knnd.storage.directory.reserve import DiskReserve
from knnd.storage.failures import DISK_ERRORS, FormatError, explained_failures, is_full, naming_file_in_errors
from knnd.storage.format import codec, snapshots
from knnd.storage.journal import JournalSize, SoleWriter
from knnd.store.points import Points
from knnd.store.protocol import Change, SavedStructures, Snapshot, State, View

logger = logging.getLogger(__name__)

_WORTH_A_THREAD_BYTES = 16 << 20


class IndexFiles(SoleWriter):
    """The `Journal` of one index in a data directory: the files in its folder."""

    def __init__(self, disk: Disk, folder: Path, reserve: DiskReserve) -> None:
        self._disk = disk
        self._reserve = reserve
        self._folder = folder
        self._log = WriteLog(disk, folder)
        self._snapshot_bytes = 0

    def create(self, view: View) -> None:
        self._disk.make_folder(self._folder)
        self._write_snapshot(view)
        self._log.create(view.state.sequence)
        self._reserve.require(self, self.size.nbytes)

    def move(self, folder: Path) -> None:
        """Follow the folder that was just created to its final name."""
        self._folder = folder
        self._log.move(folder)

    def close(self) -> None:
        self._log.close()
        self._reserve.forget(self)

    @property
    def size(self) -> JournalSize:
        return JournalSize(self._log.rows, self._log.nbytes, self._snapshot_bytes)

    @property
    def free_bytes(self) -> int:
        return self._reserve.free_bytes

    @property
    def _snapshot(self) -> Path:
        return self._folder / "snapshot"

    def append(self, change: Change, before: State) -> None:
        section = codec.change_section(change, before)
        if change.written:
            self._reserve.require(self, self.size.nbytes + section.array_bytes)
        self._log.append(section)

    @contextmanager
    def recover(self) -> Iterator[tuple[Snapshot, SavedStructures, Iterator[Change]]]:
        self._log.open()
        with self.replay() as (snapshot, changes):
            if self._snapshot_bytes < _WORTH_A_THREAD_BYTES:
                yield snapshot, self._read_structures(snapshot.state.sequence), changes
            else:
                structures: SavedStructures = []
                yield snapshot._replace(chunks=self._read_ahead(snapshot, structures)), structures, changes
        with suppress(*DISK_ERRORS):
            self._tidy(snapshot.state.sequence)
        self._log.disconnect_if_idle()

    @contextmanager
    def replay(self) -> Iterator[tuple[Snapshot, Iterator[Change]]]:
        with self._log.untrimmed(), ExitStack() as stack:
            with naming_file_in_errors(self._snapshot):
                snapshot = snapshots.decode(stack.enter_context(self._disk.read(self._snapshot)))
                self._snapshot_bytes = self._snapshot.stat().st_size
            yield (
                snapshot._replace(chunks=self._naming_snapshot_in_errors(snapshot.chunks)),
                self._changes_after(snapshot.state),
            )

    def untrimmed(self) -> AbstractContextManager[None]:
        return self._log.untrimmed()

    def changes_after(self, state: State) -> tuple[int, Iterator[Change]]:
        count = self._log.last - state.sequence
        return count, islice(self._changes_after(state), count)

    def snapshot(self, view: View, structures_only: bool) -> None:
        with explained_failures():
            try:
                self._save(view, structures_only, view.saved_structures())
            except DISK_ERRORS as error:
                if not is_full(error):
                    raise
                with self._reserve.released():
                    self.snapshot_points(view)
        self._reserve.fit()

    def reserve_released(self) -> AbstractContextManager[None]:
        return self._reserve.released()

    def snapshot_points(self, view: View) -> None:
        self._remove_leftovers(None)
        self._save(view, False, [])

    def _tidy(self, sequence: int) -> None:
        """After loading the snapshot of that number: remove what it has superseded, and what was left unfinished."""
        self._reserve.note(self, self.size.nbytes)
        paths = self._disk.list(self._folder)
        if _leftovers(paths, self._structures_path(sequence)) or not self._log.is_tidy(sequence, paths):
            self._disk.sync(self._folder)  # A killed process may have left the snapshot's rename unsynced.
            self._remove_leftovers(self._structures_path(sequence))
            self._log.trim(sequence)

    def _save(self, view: View, structures_only: bool, structures: SavedStructures) -> None:
        sequence = view.state.sequence
        path = self._write_structures(sequence, structures)  # First, so that no crash leaves a snapshot without them.
        if not structures_only:
            try:
                self._write_snapshot(view)
            except BaseException:
                discard(self._disk, self._structures_path(sequence))
                raise
        self._remove_leftovers(path)
        if not structures_only:
            self._log.trim(sequence)
        self._reserve.note(self, self.size.nbytes)

    def _remove_leftovers(self, kept_structures: Path | None) -> None:
        for path in _leftovers(self._disk.list(self._folder), kept_structures):
            self._disk.remove(path)

    def _write_snapshot(self, view: View) -> None:
        write_durably(self._disk, self._snapshot, snapshots.encode(view))
        self._snapshot_bytes = self._snapshot.stat().st_size

    def _read_structures(self, sequence: int) -> SavedStructures:
        """The structures saved with the snapshot of that number, or none if they cannot be trusted."""
        path = self._structures_path(sequence)
        try:
            with self._disk.read(path) as file:
                return saved_structures.decode(sequence, file)
        except FileNotFoundError:
            pass
        except (FormatError, OSError) as error:
            logger.warning("%s is ignored, and search structures are built again: %s", path, error)
        return []

    def _read_ahead(self, snapshot: Snapshot, structures: SavedStructures) -> Iterator[Points]:
        """The snapshot's points, each chunk read while the last is in use, and its structures into that list."""
        with ThreadPoolExecutor(2, "knnd-read") as threads:
            reading = threads.submit(self._read_structures, snapshot.state.sequence)
            coming = threads.submit(next, snapshot.chunks, None)
            while (points := coming.result()) is not None:
                coming = threads.submit(next, snapshot.chunks, None)
                yield points
            structures += reading.result()

    def _write_structures(self, sequence: int, saved: SavedStructures) -> Path | None:
        if not saved:
            return None
        path = self._structures_path(sequence)
        try:
            write_durably(self._disk, path, saved_structures.encode(sequence, saved))
        except OSError as error:
            logger.warning("search structures were not saved, so the next start builds them again: %s", error)
            return None
        return path

    def _structures_path(self, sequence: int) -> Path:
        return self._folder / f"structures-{sequence}"

    def _naming_snapshot_in_errors(self, chunks: Iterator[Points]) -> Iterator[Points]:
        with naming_file_in_errors(self._snapshot):
            yield from chunks

    def _changes_after(self, state: State) -> Iterator[Change]:
        return codec.changes_of(self._log.read(state.sequence), state)


def _leftovers(paths: list[Path], kept_structures: Path | None) -> list[Path]:
    prefixes = ("structures-", "snapshot.", "log.sqlite.")
    return [path for path in paths if path.name.startswith(prefixes) and path != kept_structures]
