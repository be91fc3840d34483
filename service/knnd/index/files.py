"""What one index keeps on disk: a snapshot, the log of changes since, and a cache of search structures."""

import hashlib
import logging
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import knnd
from knnd.index import records, snapshots
from knnd.index.points import Points
from knnd.index.snapshots import Snapshot
from knnd.index.store import Change, SavedStructures, State, View
from knnd.storage import frames
from knnd.storage.disk import Disk, discard, explained_failures, write_durably
from knnd.storage.frames import FormatError, Frame, blaming
from knnd.storage.log import WriteLog

logger = logging.getLogger(__name__)


class IndexFiles:
    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk = disk
        self._folder = folder
        self.log = WriteLog(disk, folder)
        self.snapshot_bytes = 0

    def create(self, view: View) -> None:
        """Make the folder, holding `view` and an empty log."""
        self._disk.make_folder(self._folder)
        self._write_snapshot(view)
        self.log.create(view.state.sequence)

    def move(self, folder: Path) -> None:
        """Follow the folder that was just created to its final name."""
        last = self.log.last
        self._folder, self.log = folder, WriteLog(self._disk, folder)
        self.log.last = last

    @property
    def _snapshot(self) -> Path:
        return self._folder / "snapshot"

    def append(self, change: Change, before: State) -> None:
        self.log.append(records.change_frame(change, before))

    @contextmanager
    def replay(self) -> Iterator[tuple[Snapshot, Iterator[Change]]]:
        """Stream all that is stored: the snapshot, then each later change. Writes and snapshots may go on meanwhile."""
        with self.log.untrimmed(), ExitStack() as stack:
            with blaming(self._snapshot):
                snapshot = snapshots.decode(stack.enter_context(self._disk.read(self._snapshot)))
                self.snapshot_bytes = self._snapshot.stat().st_size
            yield snapshot._replace(chunks=self._blamed(snapshot.chunks)), self._changes(snapshot.state)

    def structures(self, sequence: int) -> SavedStructures:
        """Those saved with the snapshot of that number, or none if they cannot be trusted."""
        path = self._structures_path(sequence)
        try:
            with self._disk.read(path) as file:
                stream = frames.decode(b"srch", file)
                if next(stream).fields == _structures_stamp(sequence):
                    return [dict(frame.arrays) for frame in stream]
        except FileNotFoundError:
            pass
        except (FormatError, OSError) as error:
            logger.warning("%s is ignored, and search structures are built again: %s", path, error)
        return []

    def save(self, view: View, points_are_saved: bool) -> None:
        """Make `view` the snapshot, then drop what it makes unnecessary."""
        structures = self._structures_path(view.state.sequence)
        with explained_failures():
            self._write_structures(structures, view)  # First, so that no crash leaves a snapshot without them.
            if not points_are_saved:
                try:
                    self._write_snapshot(view)
                except BaseException:
                    discard(self._disk, structures)
                    raise
            self.tidy(view.state.sequence)

    def tidy(self, sequence: int) -> None:
        """Remove what the snapshot, which has that number, has superseded, and what a crash left unfinished."""
        self._disk.sync(self._folder)  # A killed process may have left the snapshot's rename unsynced.
        for path in self._disk.list(self._folder):
            if path.name.startswith(("structures-", "snapshot.")) and path != self._structures_path(sequence):
                discard(self._disk, path)
        self.log.trim(sequence)

    def _write_snapshot(self, view: View) -> None:
        write_durably(self._disk, self._snapshot, snapshots.encode(view))
        self.snapshot_bytes = self._snapshot.stat().st_size

    def _write_structures(self, path: Path, view: View) -> None:
        if not (saved := view.saved_structures()):
            return
        content = [Frame(_structures_stamp(view.state.sequence), {}), *(Frame({}, arrays) for arrays in saved)]
        try:
            write_durably(self._disk, path, frames.encode(b"srch", content))
        except OSError as error:
            logger.warning("search structures were not saved, so the next start builds them again: %s", error)

    def _structures_path(self, sequence: int) -> Path:
        return self._folder / f"structures-{sequence}"

    def _blamed(self, chunks: Iterator[Points]) -> Iterator[Points]:
        with blaming(self._snapshot):
            yield from chunks

    def _changes(self, state: State) -> Iterator[Change]:
        for frame in self.log.read(state.sequence):
            change = records.change_of(frame, state)
            state = change.state
            yield change


def _layout_hash() -> str:
    """Kernels have no bounds checks, so they only get structures that the same code laid out for the same processor."""
    package = Path(knnd.__file__).parent
    sources = sorted(file for layer in ("kernels", "algorithms", "index") for file in (package / layer).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in sources) + platform.machine().encode()).hexdigest()


_LAYOUT = _layout_hash()  # Now, since an upgrade may replace the files under a running server.


def _structures_stamp(sequence: int) -> dict[str, object]:
    return {"sequence": sequence, "layout": _LAYOUT}
