from contextlib import closing

import numpy as np
import pytest

from knnd.errors import OutOfSpaceError, UnavailableError
from knnd.storage.directory.disk import Disk
from knnd.storage.directory.log import WriteLog
from knnd.storage.failures import explained_failures
from knnd.storage.format.container import Section
from tests.storage.disks import WatchedDisk

LARGE = 200_000


def change(value, size=3):
    return Section({}, {"values": np.full(size, value)})


def new_log(folder, disk=None):
    log = WriteLog(disk or WatchedDisk(), folder)
    log.create(0)
    return log


def append(log, changes):
    for each in changes:
        log.append(each)


def stored(folder, after=0):
    with closing(WriteLog(WatchedDisk(), folder)) as log:
        log.open()
        return [int(section.arrays["values"][0]) for section in log.read(after)]


def test_small_and_large_changes_read_back_in_order(tmp_path):
    with closing(new_log(tmp_path)) as log:
        append(log, [change(value, LARGE if value == 70 else 3) for value in range(150)])
    assert stored(tmp_path) == list(range(150))
    assert (tmp_path / "change-71").exists()


def test_trimming_keeps_later_changes_and_frees_the_disk(tmp_path):
    with closing(new_log(tmp_path)) as log:
        append(log, [change(0, LARGE), change(1, 100_000), change(2)])
        log.trim(2)
        assert (log.rows, log.last) == (1, 3)
        assert log.nbytes < 1_000
    assert stored(tmp_path, after=2) == [2]
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 100_000
    with pytest.raises(UnavailableError, match="missing"):
        stored(tmp_path, after=1)


def test_a_reader_holds_off_trimming_and_sees_later_changes(tmp_path):
    with closing(new_log(tmp_path)) as log:
        with log.untrimmed():
            append(log, [change(0), change(1)])
            reading = log.read(0)
            next(reading)
            log.append(change(2))
            log.trim(3)
            assert len(list(reading)) == 2
            assert (log.rows, log.nbytes) == (0, 0)
        with pytest.raises(UnavailableError, match="missing"):
            next(log.read(0))


def test_a_damaged_database_never_gives_other_changes(tmp_path):
    with closing(new_log(tmp_path)) as log:
        append(log, [change(value) for value in range(5)])
    path = tmp_path / "log.sqlite"
    intact = path.read_bytes()
    in_use = [position for position, byte in enumerate(intact) if byte or position % 4096 < 32]
    reported = 0
    for position in in_use:
        damaged = bytearray(intact)
        damaged[position] ^= 1 << position % 3
        path.write_bytes(damaged)
        try:
            assert stored(tmp_path) == list(range(5)), position
        except UnavailableError as error:
            assert "log.sqlite" in error.detail
            reported += 1
    assert reported > len(in_use) / 2


def test_when_sqlite_itself_runs_out_of_space_later_changes_survive(tmp_path):
    class SmallDisk(Disk):
        def connect(self, path):
            connection = super().connect(path)
            connection.execute("PRAGMA max_page_count = 20")
            return connection

    with closing(new_log(tmp_path, SmallDisk())) as log:
        log.append(change(0))
        with pytest.raises(OutOfSpaceError), explained_failures():
            log.append(change(3, 100_000))
        log.append(change(4))
    assert stored(tmp_path) == [0, 4]
