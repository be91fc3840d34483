"""A user can always delete their way out of a full disk."""

import errno
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.storage.directory.reserve import DiskReserve
from tests.index.catalogs import attempt, everything_after_a_kill, new, opened, some_ids, writing
from tests.storage.disks import FailingDisk


def on_a_small_disk(folder, *command):
    """The mount is private to the command, and ends with it."""
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder, *command]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_each_way_of_deleting_frees_a_real_full_disk(tmp_path):
    if not shutil.which("unshare") or on_a_small_disk(tmp_path, "true").returncode:
        pytest.skip("cannot mount a small file system here")
    done = on_a_small_disk(tmp_path, sys.executable, "-m", "tests.index.full_disk", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_delete_that_finds_the_disk_full_is_stored_and_shrinks_the_files(data_path):
    with opened(data_path, disk=(disk := FailingDisk())) as catalog:
        index = catalog.create(new(), writing(np.zeros((50_000, 2))))
        reserved = (data_path / "knnd.reserve").stat().st_size
        assert reserved > index.journal.size.nbytes
        disk.fail(0, errno.ENOSPC, lasting=False)
        assert index.delete(some_ids(*range(1, 50_000)), None) == 49_999
        assert index.journal.size.nbytes < 1_000
        assert 0 < (data_path / "knnd.reserve").stat().st_size < reserved / 2
        assert everything_after_a_kill(catalog, data_path)["points"][2] == [(0, [0, 0], {})]


def test_a_snapshot_falls_due_once_dead_points_take_more_than_the_disk_has_left(catalog, monkeypatch):
    index = catalog.create(new(), writing(np.zeros((500, 2))))
    index.delete(some_ids(*range(400)), None)
    index.snapshot_if_due(SnapshotPolicy())
    assert index.log_bytes > 0
    monkeypatch.setattr(DiskReserve, "free_bytes", 4_096)
    index.snapshot_if_due(SnapshotPolicy())
    assert index.log_bytes == 0


def test_a_sweep_that_finds_nothing_does_not_keep_deletes_from_a_full_disk(data_path, set_clock):
    with opened(data_path, disk=(disk := FailingDisk())) as catalog:
        index = catalog.create(new(), writing(np.zeros((10, 2))))
        index.write(writing(ids=[0], ttl=1_000))
        index.write(writing(ids=[0], ttl=5_000))
        disk.fail(0, errno.ENOSPC, lasting=False)
        set_clock.time += 2_000
        assert index.delete(some_ids(1), None) == 1
        disk.fail(0, errno.ENOSPC, lasting=False)
        assert index.delete(some_ids(1), None, attempt("key")) == 0
