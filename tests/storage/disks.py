"""Disks that fail, or lose power, at a chosen step. None of them really syncs, which keeps tests quick."""

import errno
import itertools
import os
import sqlite3

from knnd.storage.directory.disk import Disk
from knnd.storage.directory.log import APPEND


class WatchedDisk(Disk):
    """Every step passes through `step`, SQLite's statements included."""

    def step(self, name, action):
        return action()

    def synced(self, path):
        pass

    def make_folder(self, path):
        self.step("make_folder", lambda: Disk.make_folder(self, path))

    def write(self, path, pieces):
        Disk.write(self, path, pieces)
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2])
        self.step("write", lambda: path.write_bytes(content))

    def allocate(self, path, size):
        self.step("allocate", lambda: Disk.allocate(self, path, size))

    def sync(self, path):
        self.step("sync", lambda: self.synced(path))

    def rename(self, source, target):
        self.step("rename", lambda: Disk.rename(self, source, target))

    def remove(self, path):
        self.step("remove", lambda: Disk.remove(self, path))

    def list(self, folder):
        return self.step("list", lambda: Disk.list(self, folder))

    def read(self, path):
        return self.step("read", lambda: Disk.read(self, path))

    def connect(self, path):
        return _WatchedConnection(self, path, self.step("sqlite open", lambda: Disk.connect(self, path)))


class _WatchedConnection:
    def __init__(self, disk, path, connection):
        self._disk, self._path, self._connection = disk, path, connection
        self.close = connection.close

    def execute(self, statement, values=()):
        verb = "COMMIT" if statement == APPEND else statement.split()[0]
        if verb in ("PRAGMA", "BEGIN"):
            return self._connection.execute(statement.replace("synchronous = FULL", "synchronous = OFF"))
        return self._disk.step(f"sqlite {verb}", lambda: self._run(statement, values))

    def _run(self, statement, values):
        cursor = self._connection.execute(statement, values)
        if statement in ("COMMIT", APPEND):
            self._disk.synced(self._path)
        return cursor


class FailingDisk(WatchedDisk):
    """Works until `fail` is called."""

    def __init__(self):
        self.failed = []
        self.heal()

    def fail(self, after_steps, code, lasting):
        self._plan = itertools.chain([None] * after_steps, itertools.repeat(code) if lasting else [code])

    def heal(self):
        self._plan = iter(())

    def step(self, name, action):
        if (code := next(self._plan, None)) is None:
            return action()
        self.failed.append(name)
        if not name.startswith("sqlite"):
            raise OSError(code, os.strerror(code))
        if name == "sqlite COMMIT" and code == errno.EIO:
            action()  # The worst case: it reached the disk all the same.
        error = sqlite3.OperationalError(os.strerror(code))
        error.sqlite_errorcode = sqlite3.SQLITE_FULL if code == errno.ENOSPC else sqlite3.SQLITE_IOERR
        raise error


class PowerLosingDisk(WatchedDisk):
    """Remembers what was synced. SQLite is trusted to keep what it has committed."""

    def __init__(self, root):
        self._root = root
        self._synced = {}  # By inode: a file's bytes, or a folder's entries.
        self._held = {}  # Open descriptors keep inode numbers from being used again.
        self.before_step = lambda: None
        for path in (root, *root.rglob("*")):
            self.synced(path)

    def step(self, name, action):
        self.before_step()
        return action()

    def synced(self, path):
        self._synced[self._inode(path)] = self._entries(path) if path.is_dir() else path.read_bytes()

    def survivors(self, keeps_unsynced_name):
        """The tree after a power loss. The callback decides for each name that was made or removed since a sync."""
        current = {self._inode(path): path for path in (self._root, *self._root.rglob("*"))}

        def survivor(inode, is_folder):
            if not is_folder:
                return self._synced.get(inode, b"")
            old = self._synced.get(inode, {})
            new = self._entries(current[inode]) if inode in current else old
            entries = {name: (new if keeps_unsynced_name() else old).get(name) for name in sorted({*old, *new})}
            return {name: survivor(*entry) for name, entry in entries.items() if entry}

        return survivor(self._inode(self._root), True)

    def close(self):
        for descriptor in self._held.values():
            os.close(descriptor)

    def _entries(self, folder):
        return {path.name: (self._inode(path), path.is_dir()) for path in folder.iterdir()}

    def _inode(self, path):
        inode = path.stat().st_ino
        if inode not in self._held:
            self._held[inode] = os.open(path, os.O_RDONLY)
        return inode


def write_tree(path, tree):
    if isinstance(tree, bytes):
        path.write_bytes(tree)
        return
    path.mkdir()
    for name, child in tree.items():
        write_tree(path / name, child)


def flip(path, position, bits=0x10):
    content = bytearray(path.read_bytes())
    content[position] ^= bits
    path.write_bytes(content)
