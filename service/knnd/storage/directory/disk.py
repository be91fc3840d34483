"""The one seam through which stored data reaches the disk, so that tests can fail each step."""

import fcntl
import os
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_FLUSH_BYTES = 16 << 20  # A commit has to wait for any flush that is under way, so flushes are kept short.


class Disk:
    """The file operations that storage uses. What they create is private to its owner, and not durable until synced."""

    def make_folder(self, path: Path) -> None:
        path.mkdir(mode=0o700)

    def write(self, path: Path, pieces: Iterable[bytes | memoryview]) -> None:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            unflushed = 0
            for piece in pieces:
                unflushed += file.write(piece)
                if unflushed > _FLUSH_BYTES:
                    os.fsync(file.fileno())
                    unflushed = 0

    def allocate(self, path: Path, size: int) -> None:
        """Make a file take up exactly that much of the disk. If that fails, it keeps its size."""
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=0) as file:
            held = file.seek(0, os.SEEK_END)
            try:
                if size > held and hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), held, size - held)
                else:  # macOS has no such call.
                    while (missing := size - file.tell()) > 0:
                        file.write(bytes(min(missing, _FLUSH_BYTES)))
                held = size
            finally:
                file.truncate(held)

    def sync(self, path: Path) -> None:
        """Flush a file's bytes, or a folder's list of names."""
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
            if flush_drive_cache := getattr(fcntl, "F_FULLFSYNC", None):  # On macOS, fsync alone does not.
                fcntl.fcntl(descriptor, flush_drive_cache)
        finally:
            os.close(descriptor)

    def rename(self, source: Path, target: Path) -> None:
        source.replace(target)

    def remove(self, path: Path) -> None:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def list(self, folder: Path) -> list[Path]:
        return [folder / name for name in sorted(os.listdir(folder))]  # noqa: PTH208 - paths are slow to sort

    def read(self, path: Path) -> BinaryIO:
        return path.open("rb")

    def connect(self, path: Path) -> sqlite3.Connection:
        """Open an SQLite file that exists already."""
        uri = f"{path.absolute().as_uri()}?mode=rw"
        return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


def write_durably(disk: Disk, path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    """Replace a file atomically: whenever the power fails, it holds its old content or the whole of the new."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        disk.write(partial, pieces)
        disk.sync(partial)
        disk.rename(partial, path)
    except BaseException:
        discard(disk, partial)
        raise
    disk.sync(path.parent)


def discard(disk: Disk, path: Path) -> None:
    """Remove what nothing refers to. If that fails, a later sweep tries again."""
    with suppress(OSError):
        disk.remove(path)
