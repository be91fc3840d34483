import threading
from dataclasses import replace

import numpy as np
import pytest

from knnd.errors import OutOfSpaceError, UnavailableError
from knnd.model.settings import Settings
from knnd.resources.memory_budget import INDEX_BYTES, MemoryBudget
from knnd.resources.reservation import SMALL_BYTES
from knnd.server.process_memory import default_limit
from knnd.store import metadata
from knnd.store.memory.schedule import Schedule
from knnd.store.memory.store import MemoryStore
from knnd.store.points import Points
from knnd.store.protocol import Change, State

from .test_memory_store import apply, settle

MIB = 1 << 20
NEVER_COMPACTS = Schedule(dead_share=1)


@pytest.fixture
def new_store():
    stores = []

    def make(budget, schedule=None, dimension=2):
        stores.append(store := MemoryStore(State(Settings(name="test", dimension=dimension)), schedule))
        store.attach(budget)
        store.start()
        return store

    yield make
    for store in stores:
        store.close()


def write(store, ids, text=""):
    texts = metadata.encode([{"text": text} if text else {}] * len(ids))
    vectors = np.random.default_rng(0).random((len(ids), store.view.space.dimension))
    with store.admitting(len(ids), len(texts.data)):
        apply(store, written=Points(np.array(ids), vectors, texts))


def fill(store, step, text=""):
    """Write until the limit refuses, and return how many points that was."""
    for first in range(0, 1000 * step, step):
        try:
            write(store, range(first, first + step), text)
        except OutOfSpaceError:
            return first
        settle(store)
    pytest.fail("never refused")


class Cache:
    def __init__(self, budget, size):
        self.cache_bytes = size
        budget.add(self)
        budget.cache_grew(self, size)

    def drop_caches(self):
        self.cache_bytes = 0


def test_work_that_waits_for_others_is_a_503_and_work_that_never_fits_a_507():
    budget = MemoryBudget(64 * MIB)
    everything = budget.work_space.capacity
    with budget.reserve(everything - 1) as first:
        with pytest.raises(UnavailableError) as refusal:
            budget.reserve(MIB)
        assert refusal.value.code == "overloaded"
        with budget.reserve(SMALL_BYTES):
            first.resize(everything - MIB)
        with pytest.raises(OutOfSpaceError, match="raise the limit"):
            first.resize(everything + 1)
        budget.reserve(MIB).release()
    assert budget.work_space.used == 0


def test_large_requests_take_turns_in_a_process_that_is_larger_than_its_claims_say():
    budget = MemoryBudget(64 * MIB)
    budget.work_space.measure_free = lambda: 0
    with budget.reserve(50 * MIB), budget.reserve(SMALL_BYTES), pytest.raises(UnavailableError):
        budget.reserve(MIB)
    with pytest.raises(OutOfSpaceError):
        budget.reserve(budget.work_space.capacity)
    assert budget.reserve(100 * MIB).size == 100 * MIB


def test_a_few_large_dead_rows_are_freed(new_store):
    store = new_store(budget := MemoryBudget(None))
    write(store, range(10_000))
    for _ in range(9):
        write(store, range(20), "x" * 60_000)
    settle(store)
    assert store.status().memory_bytes < 3 * MIB
    assert budget.used == pytest.approx(store.status().memory_bytes, rel=0.05)


def test_dead_rows_give_way_to_a_write_to_any_index(new_store):
    budget = MemoryBudget(8 * MIB)
    store, other = new_store(budget, NEVER_COMPACTS), new_store(budget)
    for _ in range(30):
        write(store, range(20), "x" * 60_000)
        assert store.status().memory_bytes < 8.5 * MIB
    fill(other, 10, "x" * 60_000)
    assert store.status().memory_bytes + other.status().memory_bytes < 8.5 * MIB
    assert other.status().memory_bytes > 3.5 * MIB


@pytest.mark.parametrize(("dimension", "step", "text"), [(2, 5000, ""), (64, 400, ""), (2, 2, "x" * 60_000)])
def test_a_delete_lifts_a_refusal_at_once(new_store, dimension, step, text):
    store = new_store(MemoryBudget(8 * MIB), dimension=dimension)
    count = fill(store, step, text)
    with store.admitting(0, 0):
        apply(store, deleted=np.arange(4 * step))
    write(store, range(count, count + step), text)
    assert store.view.count() == count - 3 * step


def test_the_oldest_caches_give_way_to_other_caches_and_to_writes():
    budget = MemoryBudget(100 * MIB)
    caches = [Cache(budget, 40 * MIB) for _ in range(3)]
    assert [cache.cache_bytes // MIB for cache in caches] == [0, 40, 40]
    assert budget.used == 80 * MIB
    with budget.storing(60 * MIB):
        assert [cache.cache_bytes // MIB for cache in caches] == [0, 0, 40]


def test_empty_indexes_count_until_they_are_closed(new_store):
    budget = MemoryBudget(10 * INDEX_BYTES)
    stores = [new_store(budget) for _ in range(9)]
    with pytest.raises(OutOfSpaceError):
        budget.admit_index()
    stores[0].close()
    budget.admit_index()
    assert budget.used == 8 * INDEX_BYTES


def test_a_write_measures_no_other_index(new_store, monkeypatch):
    budget = MemoryBudget(8 * MIB)
    store, other = new_store(budget), new_store(budget)
    monkeypatch.setattr(other, "_current", None)
    write(store, range(10))
    assert budget.used > 2 * INDEX_BYTES


def test_points_that_only_a_slow_reader_keeps_take_work_space(new_store):
    store = new_store(budget := MemoryBudget(8 * MIB))
    write(store, range(20), "x" * 60_000)
    settle(store)
    reader = store.view
    store.apply(Change(replace(reader.state, sequence=9), clear=True))
    settle(store)
    assert budget.used < MIB < budget.work_space.used
    del reader
    assert budget.work_space.used == 0


def test_maintenance_copies_no_more_indexes_at_once_than_fit():
    budget = MemoryBudget(100 * MIB)
    budget.report(Cache(budget, 0), 80 * MIB, 0)
    copied = threading.Event()

    def copy():
        with budget.copying(50 * MIB, lambda: False):
            copied.set()

    with budget.copying(50 * MIB, lambda: False):
        threading.Thread(target=copy).start()
        assert not copied.wait(0.2)
        assert budget.work_space.used > 10 * MIB
    assert copied.wait(30)


def test_a_handful_of_points_needs_no_thread(new_store, monkeypatch):
    new_store(MemoryBudget(None))
    monkeypatch.setattr(threading, "Thread", None)
    store = new_store(MemoryBudget(None))
    write(store, range(10))
    assert not store.status().building


def test_a_backlog_holds_up_the_next_writer_before_its_commit_and_never_a_delete(new_store, monkeypatch):
    monkeypatch.setattr(Schedule, "is_backlogged", lambda *_: not caught_up.is_set())
    caught_up = threading.Event()
    store = new_store(MemoryBudget(None))
    writer = threading.Thread(target=write, args=[store, range(5)])
    writer.start()
    writer.join(0.2)  # Time enough to write, if nothing held it up.
    with store.admitting(0, 0):
        apply(store, written=Points(np.array([9]), np.zeros((1, 2))))
    assert store.view.count() == 1
    caught_up.set()
    writer.join()
    assert store.view.count() == 6


@pytest.mark.parametrize("group", ["", "pod", "pod/container"])
def test_a_version_1_control_group_is_seen_at_any_depth(tmp_path, group):
    (membership := tmp_path / "cgroup").write_text("5:cpu,cpuacct:/other\n4:hugetlb,memory:/pod/container\n0::/\n")
    (tmp_path / "memory/pod/container").mkdir(parents=True)
    (tmp_path / "memory/pod/container/memory.limit_in_bytes").write_text("9223372036854771712\n")
    (tmp_path / "memory" / group / "memory.limit_in_bytes").write_text(f"{1000 * MIB}\n")
    assert default_limit(tmp_path, membership) == 300 * MIB
