"""What an index costs does not grow with the number of the others, and none waits for another."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from knnd.engine.index import Index
from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.search.protocol import SearchParams
from knnd.store.points import Columns
from tests.index.catalogs import everything_after_a_kill, everything_in, new, opened, writing
from tests.storage.disks import WatchedDisk
from tests.waiting import eventually


class ListCountingDisk(WatchedDisk):
    listed = 0

    def list(self, folder):
        paths = super().list(folder)
        self.listed += len(paths)
        return paths


def add_tenants(catalog, count):
    for number in range(count):
        catalog.create(new(f"tenant-{number}")).write(writing([[number, 0]]))


def test_open_files_and_listings_do_not_grow_with_indexes_and_each_is_counted(data_path):
    process, disk = psutil.Process(), ListCountingDisk()
    open_files = process.num_fds()
    with opened(data_path, disk=disk, policy=SnapshotPolicy(poll_seconds=3600, stop_seconds=0)) as catalog:
        add_tenants(catalog, 200)
        for index in catalog.indexes():
            assert index.write(writing([[0, 0]])).count == 2
        assert process.num_fds() < open_files + 140
        assert catalog.budget.used > 200 * 10_000
        before = everything_in(catalog)
    with opened(data_path, disk=disk, policy=SnapshotPolicy(poll_seconds=3600, stop_seconds=0)) as catalog:
        assert process.num_fds() < open_files + 10
        assert everything_in(catalog) == before
        assert all(index.log_bytes for index in catalog.indexes())  # The stop had no time for small snapshots.
    assert disk.listed < 200 * 10


def test_among_many_a_small_index_builds_nothing_at_the_start(data_path, monkeypatch):
    monkeypatch.setattr("knnd.engine.database._MANY_INDEXES", 1)
    vectors = np.random.default_rng(0).random((20_000, 2))
    with opened(data_path, policy=SnapshotPolicy(poll_seconds=3600, stop_seconds=0)) as catalog:
        catalog.create(new("small"), writing(vectors[:200]))
        catalog.create(new("large"), writing(vectors))
    with opened(data_path) as catalog:
        small, large = catalog.get("small"), catalog.get("large")
        for index in (small, large):
            index.wait_until_built()
        assert large.view.segments
        assert not small.view.segments
        assert small.view.search(vectors[7:8], SearchParams(k=1), None, Columns(ids=True)).points.ids.tolist() == [7]
        small.write(writing([[0, 0]]))
        small.wait_until_built()
        assert small.view.segments


def test_idle_indexes_are_not_looked_at(data_path, monkeypatch):
    looks, look = [], Index.snapshot_if_due
    monkeypatch.setattr(Index, "snapshot_if_due", lambda *arguments: looks.append(1) or look(*arguments))

    def is_quiet():
        looks.clear()
        time.sleep(0.2)
        return not looks

    with opened(data_path, policy=SnapshotPolicy(poll_seconds=0.001)) as catalog:
        add_tenants(catalog, 3)
        assert any(is_quiet() for _ in range(50))
        catalog.get("tenant-0").write(writing([[1, 1]]))
        eventually(lambda: looks)


def test_many_indexes_share_one_allowance_for_their_logs(data_path):
    with opened(data_path, policy=SnapshotPolicy(poll_seconds=0.001, all_log_bytes=100_000)) as catalog:
        add_tenants(catalog, 10)
        (index := catalog.get("tenant-0")).write(writing([[1, 1]]))
        eventually(lambda: index.log_bytes == 0)


def test_an_index_that_is_stuck_holds_up_no_other(data_path):
    reached, resume = threading.Barrier(3), threading.Event()

    class StuckDisk(WatchedDisk):
        def write(self, path, pieces):
            if path.match(f"indexes/{b'stuck'.hex()}.*/*") and not resume.is_set():
                reached.wait(30)
                assert resume.wait(60)
            super().write(path, pieces)

    policy = SnapshotPolicy(poll_seconds=0.001, least_log_bytes=0)
    with opened(data_path, disk=StuckDisk(), policy=policy) as catalog, ThreadPoolExecutor() as pool:
        try:
            (stuck := catalog.create(new("stuck"))).write(writing([[1, 1]]))  # Its snapshot hangs,
            eventually(lambda: reached.n_waiting)
            pool.submit(stuck.write, writing([[1, 1]] * 70_000))  # then its log,
            reached.wait(30)
            pool.submit(catalog.drop, "stuck")  # then its drop.
            add_tenants(catalog, 70)
            eventually(lambda: catalog.get("tenant-69").log_bytes == 0)
            catalog.drop("tenant-0")
            assert not stuck.is_retired
        finally:
            resume.set()
        eventually(lambda: stuck.is_retired)
        assert everything_after_a_kill(catalog, data_path) == everything_in(catalog)
