"""What one index keeps on disk: a snapshot, the log of changes since, and a cache of search structures."""

import logging
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from knnd.storage import codec, container, snapshots
from knnd.storage.container import FormatError, Frame, blaming
from knnd.storage.disk import DISK_ERRORS, Disk, discard, explained_failures, is_full, write_durably
from knnd.storage.log import WriteLog
from knnd.storage.reserve import DiskReserve
from knnd.store.points import Points
from knnd.store.protocol import Change, SavedStructures, Snapshot, State, View

logger = logging.getLogger(__name__)

# Kernels have no bounds checks. So raise this whenever a structure's arrays change in name, type, shape or meaning.
STRUCTURES_LAYOUT = 1


class IndexFiles:
    """The files in one index's folder."""

    def __init__(self, disk: Disk, folder: Path, reserve: DiskReserve) -> None:
        self._disk = disk
        self.reserve = reserve
        self.folder = folder
        self.log = WriteLog(disk, folder)
        self.snapshot_bytes = 0

    def create(self, view: View) -> None:
        """Make the folder, holding `view` and an empty log."""
        self._disk.make_folder(self.folder)
        self._write_snapshot(view)
        self.log.create(view.state.sequence)
        self.reserve.require(self, self.nbytes)

    def move(self, folder: Path) -> None:
        """Follow the folder that was just created to its final name."""
        self.folder = folder
        self.log.move(folder)

    def close(self) -> None:
        self.log.close()
        self.reserve.forget(self)

    @property
    def nbytes(self) -> int:
        """Of the snapshot and the changes since."""
        return self.snapshot_bytes + self.log.nbytes

    @property
    def _snapshot(self) -> Path:
        return self.folder / "snapshot"

    def append(self, change: Change, before: State) -> None:
        frame = codec.change_frame(change, before)
        if change.deleted is None or change.written:
            self.reserve.require(self, self.nbytes + sum(array.nbytes for array in frame.arrays.values()))
        self.log.append(frame)

    @contextmanager
    def replay(self) -> Iterator[tuple[Snapshot, Iterator[Change]]]:
        """Stream all that is stored: the snapshot, then each later change. Writes and snapshots may go on meanwhile."""
        with self.log.untrimmed(), ExitStack() as stack:
            with blaming(self._snapshot):
                snapshot = snapshots.decode(stack.enter_context(self._disk.read(self._snapshot)))
                self.snapshot_bytes = self._snapshot.stat().st_size
            yield snapshot._replace(chunks=self._blamed(snapshot.chunks)), self.changes_after(snapshot.state)

    def structures(self, sequence: int) -> SavedStructures:
        """Those saved with the snapshot of that number, or none if they cannot be trusted."""
        path = self._structures_path(sequence)
        try:
            with self._disk.read(path) as file:
                stream = container.decode(b"srch", file)
                if next(stream).fields == _structures_stamp(sequence):
                    return [dict(frame.arrays) for frame in stream]
        except FileNotFoundError:
            pass
        except (FormatError, OSError) as error:
            logger.warning("%s is ignored, and search structures are built again: %s", path, error)
        return []

    def save(self, view: View, points_are_saved: bool) -> None:
        """Make `view` the snapshot, then drop what it makes unnecessary."""
        with explained_failures():
            try:
                self._save(view, points_are_saved, view.saved_structures())
            except DISK_ERRORS as error:
                if not is_full(error):
                    raise
                with self.reserve.lent():
                    self.save_without_structures(view)
        self.reserve.fit()

    def save_without_structures(self, view: View) -> None:
        """For a full disk, while the reserve is lent."""
        self._remove_leftovers(None)
        self._save(view, False, [])

    def tidy(self, sequence: int) -> None:
        """After loading the snapshot of that number: remove what it has superseded, and what was left unfinished."""
        self.reserve.note(self, self.nbytes)
        paths = self._disk.list(self.folder)
        if _leftovers(paths, self._structures_path(sequence)) or not self.log.is_tidy(sequence, paths):
            self._disk.sync(self.folder)  # A killed process may have left the snapshot's rename unsynced.
            self._remove_leftovers(self._structures_path(sequence))
            self.log.trim(sequence)

    def _save(self, view: View, points_are_saved: bool, structures: SavedStructures) -> None:
        sequence = view.state.sequence
        path = self._write_structures(sequence, structures)  # First, so that no crash leaves a snapshot without them.
        if not points_are_saved:
            try:
                self._write_snapshot(view)
            except BaseException:
                discard(self._disk, self._structures_path(sequence))
                raise
        self._remove_leftovers(path)
        if not points_are_saved:
            self.log.trim(sequence)
        self.reserve.note(self, self.nbytes)

    def _remove_leftovers(self, kept_structures: Path | None) -> None:
        for path in _leftovers(self._disk.list(self.folder), kept_structures):
            self._disk.remove(path)

    def _write_snapshot(self, view: View) -> None:
        write_durably(self._disk, self._snapshot, snapshots.encode(view))
        self.snapshot_bytes = self._snapshot.stat().st_size

    def _write_structures(self, sequence: int, saved: SavedStructures) -> Path | None:
        if not saved:
            return None
        path = self._structures_path(sequence)
        content = [Frame(_structures_stamp(sequence), {}), *(Frame({}, arrays) for arrays in saved)]
        try:
            write_durably(self._disk, path, container.encode(b"srch", content))
        except OSError as error:
            logger.warning("search structures were not saved, so the next start builds them again: %s", error)
            return None
        return path

    def _structures_path(self, sequence: int) -> Path:
        return self.folder / f"structures-{sequence}"

    def _blamed(self, chunks: Iterator[Points]) -> Iterator[Points]:
        with blaming(self._snapshot):
            yield from chunks

    def changes_after(self, state: State) -> Iterator[Change]:
        for frame in self.log.read(state.sequence):
            change = codec.change_of(frame, state)
            state = change.state
            yield change


def _leftovers(paths: list[Path], kept_structures: Path | None) -> list[Path]:
    prefixes = ("structures-", "snapshot.", "log.sqlite.")
    return [path for path in paths if path.name.startswith(prefixes) and path != kept_structures]


def _structures_stamp(sequence: int) -> dict[str, object]:
    return {"sequence": sequence, "layout": STRUCTURES_LAYOUT, "machine": platform.machine()}
