import errno
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.errors import ConflictError, InvalidInputError, UnavailableError
from knnd.model.settings import Changes
from knnd.search.protocol import SearchParams
from knnd.store.filters.parser import parse_filter
from knnd.store.memory.schedule import Schedule
from knnd.store.memory.store import MemoryStore
from knnd.store.points import STORED
from tests.index.catalogs import everything_after_a_kill, everything_in, new, opened, points_in, some_ids, writing
from tests.storage.disks import FailingDisk, WatchedDisk


class CountingDisk(WatchedDisk):
    commits = 0

    def step(self, name, action):
        self.commits += name == "sqlite COMMIT"
        return action()


def queued(index, calls):
    """Start the calls in this order, and let them run only once all are waiting."""
    with ThreadPoolExecutor(len(calls)) as pool, index.paused():
        futures = []
        for call in calls:
            futures.append(pool.submit(call))
            while len(index._commits._waiting) < len(futures):
                time.sleep(0.001)
    return futures


def test_waiting_writes_share_a_commit_and_fail_alone(data_path):
    with opened(data_path, disk=(disk := CountingDisk())) as catalog:
        index = catalog.create(new())
        writes = [writing([[n, np.nan if n == 2 else 0]]) for n in range(6)]
        disk.commits = 0
        futures = queued(index, [partial(index.write, write) for write in writes])
        assert isinstance(futures.pop(2).exception(), InvalidInputError)
        assert [future.result().ids.tolist() for future in futures] == [[0], [1], [2], [3], [4]]
        assert disk.commits == 1
        assert everything_after_a_kill(catalog, data_path) == everything_in(catalog)


def test_waiting_requests_see_those_ahead_of_them(empty_index):
    index = empty_index
    futures = queued(
        index,
        [
            partial(index.write, writing([[0, 0], [1, 1]], labels=["red", "blue"])),
            partial(index.write, writing([[5, 5]], [9])),
            partial(index.write, writing([[2, 2]], [0])),
            partial(index.patch_metadata, some_ids(0), {"year": 1}),
            partial(index.write, writing(ids=[9], labels=["blue"])),
            partial(index.delete, None, parse_filter({"label": "blue"})),
            partial(index.delete, some_ids(1), None),
            partial(index.write, writing([[4, 6]])),
            partial(index.configure, Changes(scale="minmax")),
            partial(index.configure, Changes(scale=[0.01, 1.0])),
            partial(index.write, writing([[1e99, 0]])),
        ],
    )
    assert isinstance(futures.pop().exception(), InvalidInputError)
    assert [future.result() for future in futures][5:7] == [2, 0]
    assert points_in(index.view) == [(0, [2, 2], {"label": "red", "year": 1}), (10, [4, 6], {})]


def test_a_failed_commit_fails_all_who_share_it(data_path):
    with opened(data_path, disk=(disk := FailingDisk())) as catalog:
        index = catalog.create(new(), writing([[0, 0]]))
        disk.fail(1, errno.EIO, lasting=False)
        futures = queued(index, [partial(index.write, writing([[1, 1]])), partial(index.delete, some_ids(0), None)])
        assert all(isinstance(future.exception(), UnavailableError) for future in futures)
        index.write(writing([[2, 2]]))
        assert everything_after_a_kill(catalog, data_path)["points"][2] == [(0, [0, 0], {}), (1, [2, 2], {})]


def test_one_of_many_creates_wins(catalog):
    with ThreadPoolExecutor(8) as pool:
        errors = [future.exception() for future in [pool.submit(catalog.create, new()) for _ in range(8)]]
    assert sorted(isinstance(error, ConflictError) for error in errors) == [False] + [True] * 7


@pytest.fixture
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def test_readers_see_each_write_whole_and_each_point_once(data_path, frequent_switches):
    teams, size, rounds = 3, 20, 150
    new_store = partial(MemoryStore, schedule=Schedule(pause_seconds=0.001, tail_rows=8, cheap_rows=8))
    writers_done = threading.Event()

    def rewrite(team, version):
        ids = [f"{team}-{member}" for member in range(size)]
        index.write(writing([[version, member] for member in range(size)], ids, labels=[version] * size))

    def keep_writing(team):
        for version in range(1, rounds):
            rewrite(team, version)

    def keep_reading():
        newest, reads = dict.fromkeys(range(teams), 0), 0
        while not writers_done.is_set():
            view = index.view
            found = view.search(np.zeros((1, 2)), SearchParams(k=2 * teams * size), None, STORED).points
            searched = list(zip(found.ids.tolist(), found.vectors.tolist(), found.metadata.parsed(), strict=True))
            assert sorted(searched) == sorted(points_in(view))
            assert len({point[0] for point in searched}) == len(searched) == view.count() == teams * size
            for team in range(teams):
                own = [point for point in searched if point[0].startswith(str(team))]
                [version] = {value for _, vector, metadata in own for value in (vector[0], metadata["label"])}
                assert version >= newest[team]
                newest[team] = version
            reads += 1
        return reads

    policy = SnapshotPolicy(poll_seconds=0.005, least_log_bytes=0)
    with opened(data_path, new_store=new_store, policy=policy) as catalog, ThreadPoolExecutor(teams + 2) as pool:
        index = catalog.create(new())
        for team in range(teams):
            rewrite(team, 0)
        readers = [pool.submit(keep_reading) for _ in range(2)]
        try:
            list(pool.map(keep_writing, range(teams)))
        finally:
            writers_done.set()
        assert all(reader.result() for reader in readers)
        assert everything_after_a_kill(catalog, data_path) == everything_in(catalog)


def test_a_precondition_sees_the_writes_ahead_of_it_and_refuses_alone(empty_index):
    def is_empty(view):
        if view.count():
            raise ConflictError("not empty")

    calls = [partial(empty_index.write, writing([[n, 0]]), check) for n, check in enumerate([is_empty, is_empty, None])]
    errors = [future.exception() for future in queued(empty_index, calls)]
    assert [type(error) for error in errors] == [type(None), ConflictError, type(None)]
    assert points_in(empty_index.view) == [(0, [0, 0], {}), (1, [2, 0], {})]
