"""A database with no data directory."""

import tempfile
import threading

import pytest

from knnd.engine.database import Database
from knnd.errors import InvalidInputError, NotFoundError, UnavailableError
from knnd.model.settings import IndexChanges
from tests.index.catalogs import everything_in, exported, new, opened, points_in, some_ids, writing


def test_it_answers_as_a_data_directory_does(tmp_path):
    def exercised(database):
        index = database.create(new(), writing([[0, 0], [1, 1]], labels=["a", "b"]))
        index.write(writing([[2, 2]]))
        index.delete(some_ids(0), None)
        index.snapshot()
        database.configure("points", IndexChanges(k=2))
        backup = exported(index, tmp_path / "backup")
        for name in ("copy", "dropped", "points"):
            database.restore(name, backup, replace=True)
        database.drop("dropped")
        with pytest.raises(NotFoundError):
            database.get("dropped")
        return everything_in(database)

    with Database(None) as in_memory, opened(tmp_path / "data") as on_disk:
        assert exercised(in_memory) == exercised(on_disk)
        assert [id for id, *_ in points_in(in_memory.get("copy").view)] == [1, 2]


def test_it_leaves_no_file_and_starts_no_thread_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    threads = set(threading.enumerate())
    with Database(None) as database:
        assert database.ready
        assert set(threading.enumerate()) <= threads
        index = database.create(new(), writing([[0, 0]]))
        index.snapshot()
        assert not list(tmp_path.iterdir())
        with database.scratch_file() as file:
            assert (file.parent, file.read_bytes()) == (tmp_path, b"")
    assert not list(tmp_path.iterdir())
    with pytest.raises(UnavailableError):
        index.write(writing([[1, 1]]))


def test_a_cluster_needs_a_data_directory():
    with pytest.raises(InvalidInputError, match="needs a data directory"):
        Database(None, has_cluster=True)


def test_more_shards_are_refused_in_words():
    with Database(None) as database:
        database.create(new())
        with pytest.raises(InvalidInputError, match="need a cluster"):
            database.configure("points", IndexChanges(shards=2))
