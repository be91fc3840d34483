"""When snapshots happen, and what they spare a restart."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.model.settings import Changes
from knnd.search import build
from knnd.search.protocol import SearchParams
from knnd.storage.structures import STRUCTURES_LAYOUT
from knnd.store.points import Columns
from tests.index.catalogs import (
    copy_as_if_killed,
    everything_after_a_kill,
    everything_in,
    file_of,
    new,
    opened,
    some_ids,
    writing,
)
from tests.storage.disks import FailingDisk, WatchedDisk, flip
from tests.waiting import eventually

VECTORS = np.random.default_rng(0).random((3_000, 2))


def come_to_rest(index):
    index.wait_until_built()
    index.snapshot_if_due(SnapshotPolicy(rest_factor=0))


def nearest(index):
    return index.view.search(VECTORS[:50], SearchParams(k=5), None, Columns(ids=True)).points.ids.tolist()


@pytest.fixture
def builds(monkeypatch):
    calls, best = [], build.best
    monkeypatch.setattr(build, "best", lambda *arguments: calls.append(1) or best(*arguments))
    return calls


def test_a_long_log_is_trimmed_in_the_background(data_path):
    with opened(data_path, policy=SnapshotPolicy(poll_seconds=0.001, least_log_bytes=0)) as catalog:
        index = catalog.create(new())
        index.write(writing([[1, 2]]))
        eventually(lambda: index.log_bytes == 0, seconds=30)
        assert everything_after_a_kill(catalog, data_path) == everything_in(catalog)


def test_a_few_writes_cause_no_snapshot_but_a_clean_stop_does(data_path):
    with opened(data_path) as catalog:
        come_to_rest(index := catalog.create(new(), writing(VECTORS)))
        index.write(writing(VECTORS[:100]))
        come_to_rest(index)
        assert index.log_bytes > 0
    with opened(data_path) as catalog:
        assert (catalog.get("points").log_bytes, catalog.get("points").view.count()) == (0, 3_100)


def test_another_algorithm_is_saved_once_it_is_built(catalog, data_path):
    come_to_rest(index := catalog.create(new(algorithm="kd_tree"), writing(VECTORS)))
    assert file_of(data_path, "points", "structures-*").name == "structures-1"
    index.configure(Changes(algorithm="ball_tree"))
    come_to_rest(index)
    assert file_of(data_path, "points", "structures-*").name == "structures-2"


def test_a_snapshot_that_can_wait_rests_after_the_last(catalog):
    come_to_rest(index := catalog.create(new(), writing(VECTORS)))
    index.write(writing(VECTORS))
    index.wait_until_built()
    assert index.snapshot_if_due(SnapshotPolicy(rest_factor=1e9))
    assert index.log_bytes > 0
    assert not index.snapshot_if_due(SnapshotPolicy(rest_factor=0))
    assert index.log_bytes == 0


def test_deleting_most_points_frees_the_disk(catalog, data_path):
    come_to_rest(index := catalog.create(new(), writing(VECTORS)))
    index.delete(np.arange(len(VECTORS)), None)
    come_to_rest(index)
    assert file_of(data_path, "points", "snapshot").stat().st_size < 1_000
    assert not list(data_path.rglob("structures-*"))


def test_what_a_crash_left_unfinished_is_removed_at_the_next_start(data_path):
    with opened(data_path) as catalog:
        catalog.create(new(), writing([[1, 2]]))
    folder = file_of(data_path, "points", "snapshot").parent
    leftovers = ["snapshot.partial", "structures-9", "structures-9.partial", "change-2", "change-3.partial"]
    for name in leftovers:
        (folder / name).touch()
    with opened(data_path) as catalog:
        assert catalog.get("points").view.count() == 1
        assert not any((folder / name).exists() for name in leftovers)


def test_a_failed_snapshot_is_tried_again_later(data_path):
    disk, eager = FailingDisk(), SnapshotPolicy(least_log_bytes=0, retry_seconds=0)
    with opened(data_path, disk=disk) as catalog:
        (index := catalog.create(new())).write(writing([[1, 2]]))
        disk.fail(0, errno.ENOSPC, lasting=True)
        index.snapshot_if_due(eager)
        assert index.log_bytes > 0
        disk.heal()
        index.snapshot_if_due(eager)
        assert index.log_bytes == 0


def test_writers_go_on_during_a_snapshot_and_their_writes_are_kept(data_path):
    reached, resume = threading.Event(), threading.Event()

    class SlowDisk(WatchedDisk):
        def write(self, path, pieces):
            if path.match("indexes/*/snapshot.partial"):
                reached.set()
                assert resume.wait(30)
            super().write(path, pieces)

    with opened(data_path, disk=SlowDisk()) as catalog, ThreadPoolExecutor() as pool:
        index = catalog.create(new(), writing([[1, 1], [2, 2]]))
        snapshot = pool.submit(index.snapshot)
        assert reached.wait(30)
        index.write(writing([[3, 3]], [0]))
        index.delete(some_ids(1), None)
        resume.set()
        snapshot.result()
        assert everything_after_a_kill(catalog, data_path) == everything_in(catalog)


def test_what_is_stored_can_be_replayed_while_the_index_moves_on(catalog):
    index = catalog.create(new(), writing([[1, 1]]))
    index.write(writing([[2, 2]]))
    with index.journal.replay() as (snapshot, changes):
        index.write(writing([[3, 3]]))
        index.snapshot()
        assert [chunk.ids.tolist() for chunk in snapshot.chunks] == [[0]]
        assert [change.written.ids.tolist() for change in changes] == [[1], [2]]


@pytest.fixture
def rested(catalog, data_path, tmp_path):
    """The files of an index that was built, saved by itself and then written to once more."""
    (index := catalog.create(new(algorithm="kd_tree"))).write(writing(VECTORS))
    index.delete(some_ids(0, 1, 2), None)
    come_to_rest(index)
    index.write(writing(VECTORS[:1]))
    return copy_as_if_killed(catalog, data_path, tmp_path / "rested"), nearest(index)


def builds_after_opening(path, expected, builds):
    with opened(path) as catalog:
        catalog.get("points").wait_until_built()
        assert nearest(catalog.get("points")) == expected
        return len(builds)


def test_a_restart_uses_the_saved_structures(rested, builds):
    assert builds_after_opening(*rested, builds) == 0


def test_damaged_structures_are_built_again(rested, builds):
    flip(file_of(rested[0], "points", "structures-*"), -100)
    assert builds_after_opening(*rested, builds) == 1


def test_structures_of_another_layout_are_built_again(rested, builds, monkeypatch):
    monkeypatch.setattr("knnd.storage.structures.STRUCTURES_LAYOUT", STRUCTURES_LAYOUT + 1)
    assert builds_after_opening(*rested, builds) == 1


def test_a_reader_of_the_log_causes_no_further_snapshots(catalog, data_path):
    index, eager = catalog.create(new()), SnapshotPolicy(least_log_bytes=0)
    index.write(writing([[1, 2]]))
    with index.journal.replay():
        index.snapshot_if_due(eager)
        with file_of(data_path, "points", "snapshot").open("rb") as first:
            index.snapshot_if_due(eager)
            assert os.fstat(first.fileno()).st_nlink == 1
