"""The data directory: its lock, its scratch space, and a folder for each index.

An index's folder is `indexes/<its name in hex>.<generation>`. It is filled in the scratch space and
then renamed into place, so it appears whole or not at all. The highest generation is the index,
which makes that same rename an atomic replacement.
"""

import fcntl
import os
import re
import uuid
from bisect import insort
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from knnd.errors import ConflictError, UnavailableError
from knnd.storage.directory import entries
from knnd.storage.directory.disk import Disk, discard
from knnd.storage.directory.index_files import IndexFiles
from knnd.storage.directory.reserve import DiskReserve
from knnd.storage.failures import explained_failures, is_full, reason
from knnd.storage.journal import EntryKind, Staged, UncertainOutcomeError

_FOLDER_NAME = re.compile(r"((?:[2-7][0-9a-f])+)\.([1-9]\d*)")


class DataDirectory:
    """The `Catalog` of a folder on disk, which one process at a time may use."""

    is_durable = True

    def __init__(self, path: Path, disk: Disk) -> None:
        path = path.absolute()
        self._disk = disk
        self._trash: dict[str, Path] = {}  # Where withdrawn indexes wait for `clean_up`.
        self._indexes = path / "indexes"
        self._scratch = path / "knnd-scratch"  # Emptied at each start, hence a name that is surely ours.
        try:
            self._make_folders(self._indexes)
            self._make_folders(self._scratch)
            self._lock = _locked(path)
            self._reserve = DiskReserve(disk, path / "knnd.reserve")
            self._numbers = self._listed_generations()  # By name, ascending. Some may have gone since.
        except OSError as error:
            raise UnavailableError(f"cannot use {path} as the data directory: {reason(error)}", "disk_error") from error
        self._sweep()

    def names(self) -> list[str]:
        return sorted(self._numbers)

    def journal(self, name: str) -> IndexFiles:
        return IndexFiles(self._disk, self._generations(name)[-1], self._reserve)

    def finish_loading(self) -> None:
        self._reserve.fit()

    @contextmanager
    def staging(self, name: str) -> Iterator[Staged]:
        with self._scratch_path() as folder:
            files = IndexFiles(self._disk, folder, self._reserve)
            yield Staged(files, lambda copied=None: files.move(self._publish(name, folder)))

    def withdraw(self, name: str) -> None:
        trash = self._trash.setdefault(name, self._scratch / uuid.uuid4().hex)
        for folder in self._generations(name):  # Oldest first, or a crash would bring a replaced index back.
            discard(self._disk, trash)
            try:
                self._move(folder, trash)
            except OSError as error:
                if not is_full(error):
                    raise
                with self._reserve.released():  # On some file systems even a rename takes space.
                    self._move(folder, trash)
        self._numbers.pop(name, None)

    def clean_up(self, name: str) -> None:
        if trash := self._trash.pop(name, None):
            discard(self._disk, trash)
            self._reserve.fit()
        with suppress(OSError):
            if superseded := self._generations(name)[:-1]:
                self._disk.sync(self._indexes)
                for folder in superseded:
                    discard(self._disk, folder)

    def entries(self, kind: EntryKind) -> dict[str, dict[str, Any]]:
        return entries.read(self._disk, self._indexes.parent / kind)

    def put_entry(self, kind: EntryKind, name: str, fields: Mapping[str, Any]) -> None:
        entries.write(self._disk, self._indexes.parent / kind, name, fields)

    def remove_entry(self, kind: EntryKind, name: str) -> None:
        entries.remove(self._disk, self._indexes.parent / kind, name)

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        with self._scratch_path() as path:
            with explained_failures():
                self._disk.write(path, ())
            yield path

    def close(self) -> None:
        self._lock.close()

    def _sweep(self) -> None:
        """Remove what an earlier process left unfinished."""
        with suppress(OSError):
            self._disk.sync(self._indexes)  # A killed process may have left its last rename unsynced.
        with suppress(OSError):
            for leftover in self._disk.list(self._scratch):
                discard(self._disk, leftover)

    @contextmanager
    def _scratch_path(self) -> Iterator[Path]:
        """An unused path. Whatever it names at the end is removed."""
        path = self._scratch / uuid.uuid4().hex
        try:
            yield path
        finally:
            discard(self._disk, path)

    def _publish(self, name: str, staged: Path) -> Path:
        """Make the filled folder `staged` the index of that name."""
        numbers = [number for number in self._numbers.get(name, ()) if self._folder(name, number).exists()]
        generation = max(numbers, default=0) + 1
        self._numbers[name] = [*numbers, generation]
        folder = self._folder(name, generation)
        self._disk.sync(staged)
        self._move(staged, folder)
        return folder

    def _move(self, source: Path, target: Path) -> None:
        self._disk.rename(source, target)
        try:
            self._disk.sync(self._indexes)
        except OSError:
            try:
                self._disk.rename(target, source)
                self._disk.sync(self._indexes)
            except OSError as error:
                problem = f"the disk failed ({reason(error)}) while its folder was moved; restart the server"
                raise UncertainOutcomeError(problem) from error
            raise

    def _generations(self, name: str) -> list[Path]:
        folders = [self._folder(name, number) for number in self._numbers.get(name, ())]
        return [folder for folder in folders if folder.exists()]

    def _folder(self, name: str, generation: int) -> Path:
        return self._indexes / f"{name.encode().hex()}.{generation}"

    def _listed_generations(self) -> dict[str, list[int]]:
        numbers: dict[str, list[int]] = {}
        for path in self._disk.list(self._indexes):
            if match := _FOLDER_NAME.fullmatch(path.name):
                insort(numbers.setdefault(bytes.fromhex(match[1]).decode(), []), int(match[2]))
        return numbers

    def _make_folders(self, path: Path) -> None:
        if not path.is_dir():
            self._make_folders(path.parent)
            self._disk.make_folder(path)
            self._disk.sync(path.parent)


def _locked(directory: Path) -> BinaryIO:
    """Take the directory's lock. The system releases it when the process ends, however it ends."""
    file = os.fdopen(os.open(directory / "knnd.lock", os.O_RDWR | os.O_CREAT, 0o600), "rb")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise ConflictError(
            f"{directory} is in use by another knnd server, command or knnd.open", "data_dir_locked"
        ) from None
    return file
