import gc
import stat
import threading
import weakref
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest

from knnd.engine.database import Database
from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.errors import ConflictError, InvalidInputError, NotFoundError, OutOfSpaceError, UnavailableError
from knnd.storage.directory.disk import Disk
from knnd.store.memory.store import MemoryStore
from tests.index.catalogs import everything_after_a_kill, exported, new, opened, points_in, some_ids, writing


def disk_bytes(path):
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def test_a_second_catalog_on_the_same_directory_is_refused_and_disturbs_nothing(catalog, data_path):
    with catalog.scratch_file() as upload:
        with pytest.raises(ConflictError, match="in use by another knnd server"):
            Database(data_path)
        assert upload.exists()
    assert not upload.exists()


def test_a_directory_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UnavailableError, match="as the data directory"):
        Database(tmp_path / "file" / "data")


def test_files_are_private_and_not_named_after_indexes(data_path):
    with opened(data_path, disk=Disk()) as catalog, catalog.scratch_file():
        for name in ("secret", "Secret", "secret..", "s" * 64):
            catalog.create(new(name)).write(writing(np.zeros((70_000 if name == "secret" else 1, 2))))
        for path in (data_path, *data_path.rglob("*")):
            assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path
            assert "secret" not in path.name.lower()
    with opened(data_path) as catalog:
        assert [(each["name"], each["count"]) for each in catalog.descriptions()][:2] == [
            ("Secret", 1),
            ("secret", 70_000),
        ]


def test_other_files_in_the_directory_are_left_alone(data_path):
    files = [data_path / "scratch" / "notes", data_path / "indexes" / "notes.1"]
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
    with opened(data_path) as catalog:
        assert catalog.descriptions() == []
    assert all(file.exists() for file in files)


def test_a_failed_create_leaves_the_name_free(catalog, data_path):
    with pytest.raises(InvalidInputError):
        catalog.create(new(), writing([[1, 2, 3]]))
    assert everything_after_a_kill(catalog, data_path) == {}
    catalog.create(new())
    with pytest.raises(ConflictError):
        catalog.create(new())


def test_an_index_is_unavailable_until_it_is_loaded(data_path):
    with opened(data_path) as catalog:
        catalog.create(new())
    with closing(Database(data_path)) as catalog:
        assert not catalog.ready
        with pytest.raises(UnavailableError, match="still loading"):
            catalog.get("points")
        with pytest.raises(NotFoundError):
            catalog.get("other")
        catalog.load()
        assert catalog.ready
        assert catalog.get("points").describe()["count"] == 0


def test_nothing_is_acknowledged_after_a_drop_or_a_stop(data_path):
    with opened(data_path) as catalog:
        dropped, stopped = catalog.create(new("dropped")), catalog.create(new("stopped"))
        catalog.drop("dropped")
        for call in (lambda: dropped.write(writing([[0, 0]])), dropped.snapshot, lambda: catalog.drop("dropped")):
            with pytest.raises(NotFoundError):
                call()
    for call in (lambda: stopped.write(writing([[0, 0]])), lambda: catalog.create(new())):
        with pytest.raises(UnavailableError, match="stopping"):
            call()


def test_shards_need_a_cluster(data_path, tmp_path):
    with opened(data_path, has_cluster=True) as with_cluster:
        backup = exported(with_cluster.create(new("wide", shards=3)), tmp_path / "backup")
        assert with_cluster.restore("same", backup, False).describe()["shards"] == 3
    with opened(data_path, new_store=lambda state: MemoryStore(state)) as catalog:
        for call in (lambda: catalog.create(new(shards=2)), lambda: catalog.restore("points", backup, False, 2)):
            with pytest.raises(InvalidInputError, match="2 shards need a cluster"):
                call()
        with pytest.raises(UnavailableError, match="3 shards need a cluster"):
            catalog.get("wide")
        assert catalog.restore("points", backup, False).describe()["shards"] == 1


def test_the_memory_limit_covers_all_indexes_and_frees_up_again(data_path, tmp_path):
    many = writing(np.random.default_rng(0).random((10_000, 2)))
    with opened(data_path, memory_limit=1_400_000) as catalog:
        full, other = catalog.create(new("full"), many), catalog.create(new("other"))
        backup = exported(full, tmp_path / "backup")
        for call in (
            other.write,
            lambda write: catalog.create(new(), write),
            lambda _: catalog.restore("x", backup, False),
        ):
            with pytest.raises(OutOfSpaceError, match="nothing was stored"):
                call(many)
        assert other.write(writing([[0, 0]])).count == 1
        assert full.delete(some_ids(0), None) == 1
        catalog.drop("full")
        assert other.write(many).count == 10_001


def test_a_write_that_cannot_be_applied_stops_later_ones_and_is_there_after_a_restart(data_path):
    class FailingStore(MemoryStore):
        def apply(self, change):
            raise MemoryError

    with opened(data_path, new_store=FailingStore) as catalog:
        index = catalog.create(new())
        for value in (1, 2):
            with pytest.raises(UnavailableError, match="restart"):
                index.write(writing([[value, 0]]))
    with opened(data_path) as catalog:
        assert points_in(catalog.get("points").view) == [(0, [1, 0], {})]


@pytest.fixture
def no_collections():
    """A server collects garbage rarely, and never what it loaded at the start."""
    gc.disable()
    yield
    gc.enable()


def test_create_fill_and_drop_leave_nothing_behind(data_path, no_collections):
    points, process = writing(np.random.default_rng(0).random((2_000, 2))), psutil.Process()
    with opened(data_path, policy=SnapshotPolicy(poll_seconds=0.001)) as catalog:
        tables, handles, threads = [], process.num_fds(), threading.active_count()
        for _ in range(50):
            catalog.create(new()).write(points)
            with suppress(InvalidInputError):
                catalog.get("points").write(writing([[1, 2, 3]]))
            tables.append(weakref.ref(catalog.get("points").view.table))
            catalog.drop("points")
        assert process.num_fds() <= handles
        assert threading.active_count() <= threads + psutil.cpu_count()
        assert disk_bytes(data_path) == 0
    assert not any(table() for table in tables)


def test_replacing_every_point_again_and_again_levels_off(catalog, data_path):
    rng, policy = np.random.default_rng(0), SnapshotPolicy(least_log_bytes=0)
    index, memory, disk = catalog.create(new()), [], []
    for round_number in range(50):
        index.write(writing(rng.random((2_000, 2)), range(2_000), labels=[f"round {round_number:02}"] * 2_000))
        index.snapshot_if_due(policy)
        if round_number % 10 == 9:
            index.wait_until_built()
            memory.append(index.describe()["memory_bytes"])
            disk.append(disk_bytes(data_path / "indexes"))
    assert max(memory) < 1.5 * memory[0]
    assert max(disk) < 4 * index.journal.size.snapshot_bytes
