"""Expired points are gone from every read, whether or not a sweep has removed them yet."""

import time
import weakref

import numpy as np
import pytest

import knnd
from knnd.engine import expiry
from knnd.errors import InvalidInputError
from knnd.model.settings import IndexChanges
from knnd.storage.format import container
from tests.cluster.hosts import Hosts, sharded
from tests.index.catalogs import expiries_in, exported, new, opened, points_in, some_ids, writing
from tests.waiting import eventually

VECTORS = np.random.default_rng(0).random((300, 2))


@pytest.fixture
def no_sweeper(monkeypatch):
    monkeypatch.setattr(expiry.SWEEPER, "watch", lambda *_: None)


def ids_in(view):
    return [point_id for point_id, *_ in points_in(view)]


def every_read(db):
    probes = VECTORS[:70]
    answers = [
        db.describe("points")["count"],
        db.query("points", probes[0], k=20),
        db.query_batch("points", probes, k=5, filter={"label": 1})["ids"],
        db.classify_batch("points", probes)["labels"],
        db.list_points("points", limit=1_000)["ids"],
        db.list_points("points", ids=[0, 1, 2])["total"],
        db.count("points", probes, radius=0.1),
        len(db.pairs("points", 0.05)["first"]),
        db.outliers("points", k=5)["ids"],
        db.evaluate("points", k=[3])["best"],
    ]
    return repr(answers)


@pytest.mark.parametrize("shards", [1, 3])
def test_reads_are_as_after_a_delete_before_any_sweep(data_path, set_clock, no_sweeper, shards):
    with sharded(data_path, Hosts()) as catalog, knnd.open() as deleted:
        db, ids = knnd.embedded.LocalClient(catalog), np.arange(300)
        for each, options in ((db, {"shards": shards}), (deleted, {})):
            each.create("points", 2, **options)
            each.write("points", VECTORS, labels=ids % 3)
        db.write("points", ids=ids[::2], ttl=10)
        db.wait_until_built("points")
        before = every_read(db)
        deleted.delete("points", ids[::2])
        set_clock.time += 11
        assert every_read(db) == every_read(deleted) != before
        catalog.get("points").expire()
        set_clock.time -= 11
        assert every_read(db) == every_read(deleted)


def test_a_restart_and_a_restore_hide_what_expired_meanwhile(data_path, tmp_path, set_clock, no_sweeper):
    with opened(data_path) as catalog:
        index = catalog.create(new(ttl=10), writing([[1, 1]]))
        index.write(writing([[2, 2]], ttl=100))
        backup = exported(index, tmp_path / "backup")
    set_clock.time += 11
    with opened(data_path) as catalog:
        for index in (catalog.get("points"), catalog.restore("copy", backup, replace=False)):
            assert (ids_in(index.view), index.view.count()) == ([1], 1)
            assert not index.view.get(some_ids(0))[0].any()


def test_a_write_renews_a_point_and_a_patch_does_not(empty_index, set_clock):
    start = set_clock.time
    empty_index.write(writing([[0, 0]] * 4, ttl=10))
    set_clock.time += 5
    empty_index.write(writing([[1, 1]], [0]))
    empty_index.write(writing(ids=[1], ttl=np.inf))
    empty_index.patch_metadata(some_ids(2), {"a": 1})
    empty_index.update(some_ids(3), None, {"a": 1})
    assert expiries_in(empty_index.view) == {0: start + 15, 2: start + 10, 3: start + 10}


def test_a_reader_who_finishes_after_the_sweep_pins_no_old_points(empty_index, set_clock, no_sweeper, monkeypatch):
    def sweep_meanwhile(view, time):
        made_from.append(weakref.ref(view))
        empty_index.expire()
        return without_expired(view, time)

    empty_index.write(writing(VECTORS, ttl=1))
    kind, made_from = type(empty_index.view), []
    without_expired = kind.without_expired
    monkeypatch.setattr(kind, "without_expired", sweep_meanwhile)
    set_clock.time += 5
    assert empty_index.view.count() == 0
    eventually(lambda: made_from[0]() is None)


def test_a_second_sweep_changes_nothing(empty_index, set_clock, no_sweeper):
    empty_index.write(writing([[0, 0]], ttl=1))
    set_clock.time += 2
    for _ in range(2):
        empty_index.expire()
        assert (empty_index.view.state.sequence, empty_index.view.state.next_expiry) == (2, np.inf)


def test_lifetimes_survive_resharding_and_a_lost_shard(data_path, set_clock):
    with sharded(data_path, hosts := Hosts()) as catalog:
        index = catalog.create(new(), writing(VECTORS, ttl=10))
        index.write(writing(VECTORS[:5]))
        catalog.configure("points", IndexChanges(shards=3))
        hosts[-1].replace()
        assert expiries_in(index.view) == dict.fromkeys(range(300), set_clock.time + 10)
        set_clock.time += 11
        eventually(lambda: index.view.state.next_expiry == np.inf)
        assert ids_in(index.view) == list(range(300, 305))


def test_the_sweeper_deletes_by_itself_after_a_restart_and_then_rests(data_path):
    with opened(data_path) as catalog:
        catalog.create(new(), writing([[1, 1]], ttl=0.3))
    with opened(data_path) as catalog:
        index = catalog.get("points")
        eventually(lambda: index.view.state.next_expiry == np.inf)
        assert index.view.count() == 0
        assert index not in expiry.SWEEPER._times


def test_an_index_that_is_held_up_does_not_show_expired_points(empty_index):
    empty_index.write(writing([[1, 1]], ttl=0.05))
    with empty_index.paused():
        time.sleep(1.05)
        assert empty_index.view.count() == 0


@pytest.mark.parametrize("lifetimes", [[[np.nan, 0]], [[1.0, 0]], [[4e9, -1]], [[4e9, 0, 0]], [[4e9, 0]] * 2])
def test_a_snapshot_with_bad_lifetimes_is_refused(catalog, tmp_path, set_clock, lifetimes):
    with exported(catalog.create(new(), writing([[1, 1]], ttl=5)), tmp_path / "backup").open("rb") as file:
        head, chunk = container.decode(b"snap", file)
    chunk.arrays["lifetimes"] = np.array(lifetimes, float)
    (tmp_path / "bad").write_bytes(b"".join(container.encode(b"snap", [head, chunk])))
    with pytest.raises(InvalidInputError, match="times of expiry"):
        catalog.restore("copy", tmp_path / "bad", replace=False)
