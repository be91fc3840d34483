"""Changing `shards` loses nothing, whatever is written meanwhile."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from knnd.engine import resharding
from knnd.errors import InvalidInputError, NotFoundError
from knnd.model.settings import Changes, IndexChanges
from tests.api.answers import ok, refused
from tests.cluster.hosts import Hosts, sharded
from tests.index.catalogs import copy_as_if_killed, everything_in, new, opened, points_in, some_ids, writing
from tests.waiting import eventually

FIRST = writing(np.arange(200).reshape(100, 2), labels=range(100))


def before(monkeypatch, step, action):
    method = getattr(resharding.Migration, step)
    monkeypatch.setattr(resharding.Migration, step, lambda *arguments: (action(), method(*arguments)))


def edit(index):
    index.write(writing([[7, 7], [8, 8]], [3, 500]))
    index.delete(some_ids(4, 500), None)
    index.configure(Changes(scale="minmax"))
    index.snapshot()
    index.write(writing([[9, 9]]))
    index.patch_metadata(some_ids(5), {"year": 1})


@pytest.mark.parametrize(("old", "shards"), [(1, 3), (2, 3), (3, 1)])
def test_changes_during_the_move_survive_a_lost_shard_and_a_kill(tmp_path, monkeypatch, old, shards):
    with sharded(tmp_path / "data", hosts := Hosts()) as catalog, opened(tmp_path / "plain") as plain:
        index, twin = catalog.create(new(shards=old), FIRST), plain.create(new(), FIRST)
        before(monkeypatch, "catch_up", lambda: edit(index))
        assert catalog.configure("points", IndexChanges(shards=shards, k=2)) is index
        edit(twin)
        twin.configure(Changes(k=2))
        for each in (index, twin):
            each.write(writing([[1, 1]]))
        if shards > 1:
            hosts[-1].replace()
        assert index.view.state.settings == twin.view.state.settings.model_copy(update={"shards": shards})
        assert points_in(index.view) == points_in(twin.view)
        assert len(list(tmp_path.glob("data/indexes/*"))) == 1
        with sharded(copy_as_if_killed(catalog, tmp_path / "data", tmp_path / "killed"), Hosts()) as restarted:
            assert everything_in(restarted) == everything_in(catalog)


def test_the_sequence_number_rises_however_many_writes_come_during_the_move(tmp_path, monkeypatch):
    def write_many():
        for _ in range(5):
            index.write(writing([[1, 1]]))
        seen.append(index.describe()["sequence"])

    with sharded(tmp_path, Hosts()) as catalog:
        index, seen = catalog.create(new(), FIRST), []
        before(monkeypatch, "catch_up", write_many)
        assert catalog.configure("points", IndexChanges(shards=2)).describe()["sequence"] > seen[0]


def test_writers_go_on_and_none_is_refused(tmp_path):
    stop, written = threading.Event(), []

    def write(first):
        for id in itertools.takewhile(lambda _: not stop.is_set(), range(first, first + 5_000)):
            index.write(writing([[id, 0]], [id]))
            written.append(id)

    with sharded(tmp_path, Hosts()) as catalog, ThreadPoolExecutor() as pool:
        index = catalog.create(new())
        writers = [pool.submit(write, first) for first in (0, 10_000, 20_000)]
        try:
            for shards in (2, 3, 1, 2):
                goal = len(written) + 10
                eventually(lambda goal=goal: len(written) > goal)
                catalog.configure("points", IndexChanges(shards=shards))
        finally:
            stop.set()
        assert [writer.exception() for writer in writers] == [None] * 3
        assert sorted(id for id, _, _ in points_in(index.view)) == sorted(written)


def test_a_refused_setting_leaves_the_shards_as_they_were(tmp_path):
    with sharded(tmp_path, Hosts()) as catalog:
        index = catalog.create(new(), FIRST)
        with pytest.raises(InvalidInputError):
            catalog.configure("points", IndexChanges(shards=2, scale=[1e-300, 1.0]))
        assert index.describe()["shards"] == 1
        assert index.write(writing([[0, 0]])).count == 101
        assert not list(tmp_path.glob("knnd-scratch/*"))


def test_a_drop_ends_the_move_and_the_next_index_of_that_name_is_untouched(tmp_path, monkeypatch):
    with sharded(tmp_path, Hosts()) as catalog:

        def drop_and_create():
            edit(catalog.get("points"))
            catalog.drop("points")
            catalog.create(new()).write(writing([[1, 2]]))

        catalog.create(new(), FIRST)
        before(monkeypatch, "catch_up", drop_and_create)
        with pytest.raises(NotFoundError):
            catalog.configure("points", IndexChanges(shards=2))
        assert points_in(catalog.get("points").view) == [(0, [1, 2], {})]
        assert catalog.get("points").journal.size.log_changes == 1


def test_patch_takes_shards(start_server):
    http = start_server().http
    ok(http.post("/indexes", json={"name": "a", "dimension": 1}), 201)
    assert ok(http.patch("/indexes/a", json={"shards": 1, "k": 2}))["k"] == 2
    refused(http.patch("/indexes/a", json={"shards": 2}), 422, "--cluster")
