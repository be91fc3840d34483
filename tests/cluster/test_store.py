"""What only a sharded index has: outages, views held for readers, shared calls, and hosts."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from knnd.errors import OutOfSpaceError, UnavailableError
from knnd.resources import cancellation
from knnd.search.protocol import SearchParams
from knnd.store import reads
from knnd.store.filters.parser import parse_filter
from knnd.store.memory.view import MemoryView
from knnd.store.points import Columns
from knnd.store.sharded import cluster, loading, watching
from knnd.store.sharded.placement import positions_by_shard
from tests.cluster.hosts import Hosts, sharded
from tests.index.catalogs import attempt, new, points_in, some_ids, writing
from tests.waiting import eventually

LINE = [[x, 0] for x in range(30)]


@pytest.fixture
def hosts():
    return Hosts()


@pytest.fixture
def catalog(tmp_path, hosts):
    with sharded(tmp_path, hosts, patience=1) as catalog:
        yield catalog


@pytest.fixture
def index(catalog):
    return catalog.create(new(shards=3), writing(LINE, labels=[x % 2 for x in range(30)]))


def nearest(view, x=0, k=3, where=None):
    return view.search(np.array([[x, 0.0]]), SearchParams(k=k), where, Columns(ids=True)).points.ids.tolist()


def revive(host, index):
    host.replace()
    eventually(lambda: not index.status().building)


def shard_of(host):
    return host.worker._shard


def test_an_index_of_one_shard_stays_local(catalog, hosts):
    assert isinstance(catalog.create(new()).view, MemoryView)
    assert not hosts


@pytest.mark.parametrize("ids", [range(9_000), range(0, 9_000 * 1024, 1024), [f"user-{n}" for n in range(9_000)]])
def test_ids_spread_evenly(ids):
    assert [len(share) for share in positions_by_shard(some_ids(*ids), 3).values()] == pytest.approx([3_000] * 3, 0.06)


def test_while_a_shard_is_down_calls_are_refused_and_store_nothing(index, hosts, catalog):
    hosts[1].worker = None
    for call in (
        lambda: nearest(index.view),
        lambda: points_in(index.view),
        lambda: index.write(writing([[0, 0]])),
        lambda: index.delete(some_ids(0), None),
        index.snapshot,
    ):
        with pytest.raises(UnavailableError, match="shard 1 of index points is down"):
            call()
    [description] = catalog.descriptions()
    assert (description["count"], description["building"]) == (30, True)
    assert description["plan"]["reason"].endswith("reloaded: 1.")
    revive(hosts[1], index)
    assert [vector for _, vector, _ in points_in(index.view)] == LINE


def test_a_write_with_generated_ids_is_acknowledged_though_its_shard_dies(index, hosts):
    hosts[0].dies_at = "write"
    assert index.write(writing(LINE)).count == 60
    with pytest.raises(UnavailableError):
        nearest(index.view)
    revive(hosts[0], index)
    assert nearest(index.view, k=60) == [each for x in range(30) for each in (x, x + 30)]


def test_a_logged_write_that_cannot_be_counted_says_that_it_is_stored(index, hosts, catalog):
    hosts[0].dies_at = "write"
    with pytest.raises(UnavailableError, match="the write is stored, but shard 0") as refusal:
        index.write(writing(LINE, range(15, 45)))
    assert refusal.value.code == "stored_but_unavailable"
    assert catalog.descriptions()[0].keys() == {"name", "error"}
    revive(hosts[0], index)
    assert (index.view.count(), nearest(index.view, k=2)) == (45, [0, 15])
    assert index.write(writing([[1, 1]])).count == 46


def test_a_shard_that_cannot_apply_a_change_is_reloaded(index, hosts, monkeypatch):
    monkeypatch.setattr(shard_of(hosts[2]).store, "apply", lambda change: [][0])
    assert index.write(writing(LINE)).count == 60
    eventually(lambda: not index.status().building)
    assert len(points_in(index.view)) == 60


def test_a_silent_shard_gives_a_refusal_and_needs_no_reload_afterwards(index, hosts):
    before = shard_of(hosts[0])
    hosts[0].thawed.clear()
    with pytest.raises(UnavailableError, match="shard 0"):
        nearest(index.view)
    hosts[0].thawed.set()
    eventually(lambda: not index.status().building)
    assert nearest(index.view) == [0, 1, 2]
    assert shard_of(hosts[0]) is before


def test_a_shard_that_stays_dead_gets_a_new_process(index, hosts, monkeypatch):
    monkeypatch.setattr(watching, "_HUNG_SECONDS", 0)
    hosts[0].worker = None
    eventually(lambda: hosts[0].worker and shard_of(hosts[0]) and not index.status().building)
    assert nearest(index.view) == [0, 1, 2]


def test_a_slow_call_may_outlast_the_patience(index, hosts, monkeypatch):
    search = MemoryView.search
    monkeypatch.setattr(MemoryView, "search", lambda *call: threading.Event().wait(1.6) or search(*call))
    assert nearest(index.view) == [0, 1, 2]


def test_a_stored_index_waits_for_hosts_that_start_late(tmp_path, hosts):
    with sharded(tmp_path, hosts) as catalog:
        catalog.create(new(shards=2), writing(LINE))

    class Late(Hosts):
        def new(self, count):
            started = super().new(count)
            started[0].worker = None
            return started

    with sharded(tmp_path, late := Late(), patience=0.3) as catalog:
        with pytest.raises(UnavailableError, match="shard 0"):
            catalog.create(new("other", shards=2))
        assert [description["count"] for description in catalog.descriptions()] == [30]
        revive(late[0], catalog.get("points"))
        assert nearest(catalog.get("points").view) == [0, 1, 2]


def test_a_view_keeps_its_points_until_it_is_let_go(index, hosts):
    view, before = index.view, points_in(index.view)
    scaled = view.rescaled([2.0, 1.0])
    index.delete(some_ids(0, 1), None)
    index.write(writing([[5, 5]] * 9, replace_all=True))
    eventually(lambda: all(len(shard_of(host)._past) == 1 for host in hosts))
    hosts[0].replace()
    eventually(lambda: shard_of(hosts[0]) and not index.status().building)
    assert (points_in(view), nearest(view), nearest(scaled)) == (before, [0, 1, 2], [0, 1, 2])
    del view, scaled
    eventually(lambda: not any(shard_of(host)._past or shard_of(host)._derived for host in hosts))


def test_a_view_that_a_reload_cannot_bring_back_is_refused(index, hosts):
    view = index.view
    index.write(writing(LINE))
    index.snapshot()
    hosts[0].replace()
    eventually(lambda: shard_of(hosts[0]) and not index.status().building)
    with pytest.raises(UnavailableError, match="no longer has the points"):
        nearest(view)


def test_concurrent_small_searches_share_calls(index, hosts):
    filters = [None, parse_filter({"label": 1})]
    jobs = [(x, 1 + x % 3, filters[x % 2]) for x in range(20)]
    expected = [nearest(index.view, *job) for job in jobs]
    hosts[0].sent.clear()
    hosts[0].thawed.clear()
    with ThreadPoolExecutor(len(jobs)) as threads:
        found = threads.map(lambda job: nearest(index.view, *job), jobs)
        eventually(lambda: len(index.view.group._batcher._waiting) == len(jobs) - 2)
        hosts[0].thawed.set()
        assert list(found) == expected
    assert [pool for pool, _ in hosts[0].sent].count("quick") == 3


def test_all_who_share_a_call_get_its_refusal(index, hosts):
    hosts[0].thawed.clear()
    with ThreadPoolExecutor(8) as threads:
        calls = [threads.submit(nearest, index.view) for _ in range(8)]
    assert [type(call.exception()) for call in calls] == [UnavailableError] * 8


def test_a_small_write_goes_to_one_shard_and_a_large_one_in_pieces(index, hosts, monkeypatch):
    def writes():
        return [size for host in hosts for pool, size in host.sent if pool == "write"]

    before = len(writes())
    index.write(writing([[0, 0]]))
    assert len(writes()) == before + 1
    monkeypatch.setattr(loading, "_BATCH_BYTES", 100_000)
    assert index.write(writing(np.zeros((50_000, 2)))).count == 50_031
    assert max(writes()) < 150_000


def test_a_write_that_a_node_could_not_hold_is_refused(tmp_path):
    with sharded(tmp_path, Hosts(memory_limit=1_000_000), memory_limit=1_000) as catalog:
        index = catalog.create(new(shards=2), writing(np.zeros((3_000, 2))))
        with pytest.raises(OutOfSpaceError, match=r"on the node 192\.0\.2\.1, .* nothing was stored"):
            index.write(writing(np.zeros((10_000, 2))))
        with pytest.raises(OutOfSpaceError):
            catalog.create(new("other", shards=2), writing(np.zeros((10_000, 2))))
        assert [description["count"] for description in catalog.descriptions()] == [3_000]


def test_hosts_serve_readers_of_a_dropped_index_then_the_next_index_and_then_stop(catalog, hosts, monkeypatch):
    view = catalog.create(new(shards=2), writing(LINE)).view
    catalog.drop("points")
    assert nearest(view) == [0, 1, 2]
    del view
    eventually(lambda: not any(map(shard_of, hosts)))
    assert points_in(catalog.create(new(shards=2)).view) == []
    assert len(hosts) == 2
    monkeypatch.setattr(cluster, "_SPARE_SECONDS", 0)
    catalog.drop("points")
    eventually(lambda: all(host.is_stopped for host in hosts))


def test_a_cancelled_batch_stops_in_the_shards(index, monkeypatch):
    token, started, stopped = cancellation.Token(), threading.Semaphore(0), threading.Semaphore(0)

    def search(*_):
        started.release()
        try:
            eventually(cancellation.check)
        finally:
            stopped.release()

    def ask():
        with cancellation.scope(token):
            index.view.search(np.zeros((100, 2)), SearchParams(k=3), None, Columns())

    monkeypatch.setattr(MemoryView, "search", search)
    with ThreadPoolExecutor(1) as threads:
        asked = threads.submit(ask)
        assert all(started.acquire(timeout=20) for _ in range(3))
        token.cancel()
        assert all(stopped.acquire(timeout=20) for _ in range(3))
        assert isinstance(asked.exception(), cancellation.CancelledError)
    monkeypatch.undo()
    assert nearest(index.view) == [0, 1, 2]


def test_what_the_coordinator_keeps_counts_against_its_memory(catalog, index):
    before = catalog.budget.used
    index.write(writing([[0, 0]]), attempt=attempt("key"))
    assert catalog.budget.used == before + 72
    roster = reads.roster(index.view, None)
    assert catalog.budget.used == before + 72 + roster.nbytes
    catalog.drop("points")
    assert catalog.budget.used == 0
