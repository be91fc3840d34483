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
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from knnd.errors import ConflictError, UnavailableError
from knnd.storage.disk import Disk, discard, is_full, reason
from knnd.storage.reserve import DiskReserve

_FOLDER_NAME = re.compile(r"((?:[2-7][0-9a-f])+)\.([1-9]\d*)")


class UncertainMoveError(UnavailableError):
    """A restart may find the index as it was, or as it was meant to become."""

    code = "disk_error"


class DataDirectory:
    """Calls that concern one index name must not overlap."""

    def __init__(self, path: Path, disk: Disk) -> None:
        self.disk = disk
        self._indexes = path / "indexes"
        self._scratch = path / "knnd-scratch"  # Emptied at each start, hence a name that is surely ours.
        try:
            self._make_folders(self._indexes)
            self._make_folders(self._scratch)
            self._lock = _locked(path)
            self.reserve = DiskReserve(disk, path / "knnd.reserve")
            self._numbers = self._listed_generations()  # By name, ascending. Some may have gone since.
        except OSError as error:
            raise UnavailableError(f"cannot use {path} as the data directory: {reason(error)}", "disk_error") from error

    def names(self) -> list[str]:
        return sorted(self._numbers)

    def folder(self, name: str) -> Path:
        return self._generations(name)[-1]

    def sweep(self) -> None:
        """Remove what an earlier process left unfinished."""
        with suppress(OSError):
            self.disk.sync(self._indexes)  # A killed process may have left its last rename unsynced.
        with suppress(OSError):
            for leftover in self.disk.list(self._scratch):
                discard(self.disk, leftover)

    def remove_superseded(self, name: str) -> None:
        with suppress(OSError):
            if superseded := self._generations(name)[:-1]:
                self.disk.sync(self._indexes)
                for folder in superseded:
                    discard(self.disk, folder)

    @contextmanager
    def scratch_path(self) -> Iterator[Path]:
        """An unused path. Whatever it names at the end is removed."""
        path = self._scratch / uuid.uuid4().hex
        try:
            yield path
        finally:
            discard(self.disk, path)

    def publish(self, name: str, staged: Path) -> Path:
        """Make the filled folder `staged` the index of that name."""
        numbers = [number for number in self._numbers.get(name, ()) if self._folder(name, number).exists()]
        generation = max(numbers, default=0) + 1
        self._numbers[name] = [*numbers, generation]
        folder = self._folder(name, generation)
        self.disk.sync(staged)
        self._move(staged, folder)
        return folder

    def withdraw(self, name: str, trash: Path) -> None:
        """Move an index into the new scratch folder `trash`."""
        for folder in self._generations(name):  # Oldest first, or a crash would bring a replaced index back.
            discard(self.disk, trash)
            try:
                self._move(folder, trash)
            except OSError as error:
                if not is_full(error):
                    raise
                with self.reserve.lent():  # On some file systems even a rename takes space.
                    self._move(folder, trash)
        self._numbers.pop(name, None)

    def close(self) -> None:
        self._lock.close()

    def _move(self, source: Path, target: Path) -> None:
        self.disk.rename(source, target)
        try:
            self.disk.sync(self._indexes)
        except OSError:
            try:
                self.disk.rename(target, source)
                self.disk.sync(self._indexes)
            except OSError as error:
                problem = f"the disk failed ({reason(error)}) while its folder was moved; restart the server"
                raise UncertainMoveError(problem) from error
            raise

    def _generations(self, name: str) -> list[Path]:
        folders = [self._folder(name, number) for number in self._numbers.get(name, ())]
        return [folder for folder in folders if folder.exists()]

    def _folder(self, name: str, generation: int) -> Path:
        return self._indexes / f"{name.encode().hex()}.{generation}"

    def _listed_generations(self) -> dict[str, list[int]]:
        numbers: dict[str, list[int]] = {}
        for path in self.disk.list(self._indexes):
            if match := _FOLDER_NAME.fullmatch(path.name):
                insort(numbers.setdefault(bytes.fromhex(match[1]).decode(), []), int(match[2]))
        return numbers

    def _make_folders(self, path: Path) -> None:
        if not path.is_dir():
            self._make_folders(path.parent)
            self.disk.make_folder(path)
            self.disk.sync(path.parent)


def _locked(directory: Path) -> BinaryIO:
    """The system releases the lock when the process ends, however it ends."""
    file = os.fdopen(os.open(directory / "knnd.lock", os.O_RDWR | os.O_CREAT, 0o600), "rb")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise ConflictError(f"{directory} is in use by another knnd server", "data_dir_locked") from None
    return file
