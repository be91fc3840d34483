"""Sharded indexes on a shared database. Each server has shards of its own, here in threads."""

from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from knnd.engine import resharding
from knnd.model.settings import IndexChanges
from tests.cluster.hosts import Hosts, sharded
from tests.index.catalogs import new, points_in, some_ids, writing
from tests.postgres.in_process import current
from tests.waiting import eventually

FIRST = writing(np.arange(200).reshape(100, 2), labels=range(100))


@contextmanager
def two_servers(postgres, hosts):
    from knnd.storage.postgres.catalog import PostgresCatalog

    url = postgres.url(postgres.new_database())
    with ExitStack() as stack:
        yield [stack.enter_context(sharded(None, own, shared=PostgresCatalog(url))) for own in (Hosts(), hosts)]


def test_a_lost_shard_is_reloaded_with_the_writes_of_both_servers(postgres):
    with two_servers(postgres, hosts := Hosts()) as (first, second):
        first.create(new(shards=3), FIRST)
        for number in range(6):
            current((first, second)[number % 2]).write(writing([[number, 0]], [number * 30]))
            if number == 3:
                current(first).snapshot()
        current(first).delete(some_ids(1, 2), None)
        current(second)
        hosts[-1].replace()
        current(first).write(writing([[9, 9]] * 9))
        expected = points_in(current(first).view)
        assert len(expected) == 109
        assert eventually(lambda: points_in(current(second).view) == expected)


@pytest.mark.parametrize(("old", "shards"), [(1, 3), (3, 1)])
def test_resharding_keeps_what_another_server_writes_meanwhile(postgres, monkeypatch, old, shards):
    def catch_up(migration):
        original(migration)
        current(second).write(writing([[7, 7]], [500]))

    original = resharding.Migration.catch_up
    monkeypatch.setattr(resharding.Migration, "catch_up", catch_up)
    with two_servers(postgres, Hosts()) as (first, second):
        first.create(new(shards=old), FIRST)
        first.configure("points", IndexChanges(shards=shards))
        current(second).write(writing([[8, 8]]))
        for database in (first, second):
            view = current(database).view
            assert view.state.settings.shards == shards
            assert [id for id, *_ in points_in(view)] == [*range(100), 500, 501]
