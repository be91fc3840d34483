"""A standby takes the primary's place: a synchronous one, or one that lacks the last commits."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from knnd.errors import KnndError
from tests.index.catalogs import new, points_in, writing
from tests.postgres.in_process import current, databases
from tests.servers import Server


def test_no_acknowledged_write_is_lost_when_a_synchronous_standby_is_promoted(postgres, tmp_path):
    def write(server):
        while not finished.is_set():
            number = next(numbers)
            body = {"ids": [number], "vectors": [[number]]}
            if (response := server.http.post("/indexes/kept/vectors", json=body)).is_success:
                acknowledged.append(number)
            else:
                assert response.json()["code"] == "database_unavailable"
                finished.wait(0.02)

    def wait_for_writes():
        goal = len(acknowledged) + 40
        first.wait_until(lambda: len(acknowledged) >= goal or any(writer.done() for writer in writers))

    finished, numbers, acknowledged = threading.Event(), itertools.count(), []
    with type(postgres)(synchronous_standby_names="*") as primary, primary.standby() as standby:
        env = {"KNND_DATABASE": f"{standby.url().rpartition('/')[0]},127.0.0.1:{primary.port}/postgres"}
        with Server(tmp_path / "a", env=env) as first, Server(tmp_path / "b", env=env) as second:
            first.http.post("/indexes", json={"name": "kept", "dimension": 1}).raise_for_status()
            with ThreadPoolExecutor() as threads:
                writers = [threads.submit(write, server) for server in (first, second) * 2]
                try:
                    wait_for_writes()
                    primary.crash()
                    assert first.http.get("/indexes/kept").json()["code"] == "database_unavailable"
                    standby.execute("SELECT pg_promote()")
                    wait_for_writes()
                finally:
                    finished.set()
            for writer in writers:
                writer.result()
            for server in (first, second):
                server.wait_until(lambda server=server: server.answers("/ready"))
                found = server.http.post("/indexes/kept/query", json={"vector": [0], "k": 1000}).json()["neighbors"]
                assert {each["id"] for each in found} >= set(acknowledged)
                assert "cannot follow its log" not in server.log


def test_points_of_a_history_that_the_database_has_lost_never_become_its_snapshot(postgres):
    name = postgres.new_database()
    with databases(postgres.url(name), 1) as [forgotten]:
        index = forgotten.create(new(), writing([[0, 0]]))
        index.write(writing([[1, 1]]))
        postgres.execute(
            """WITH lost AS (DELETE FROM knnd_log RETURNING previous)
            UPDATE knnd_journals SET head = head - 1, token = previous FROM lost""",
            name,
        )
        with databases(postgres.url(name), 1) as [other]:
            current(other).write(writing([[2, 2]]))
            with pytest.raises(KnndError):
                index.snapshot()
    with databases(postgres.url(name), 1) as [later]:
        assert [vector for _, vector, _ in points_in(current(later).view)] == [[0, 0], [2, 2]]


@pytest.mark.parametrize("lost", [1, 3])
def test_a_snapshot_that_lost_a_part_on_its_way_is_not_used(postgres, monkeypatch, lost):
    def in_blocks(pieces):
        data = b"".join(pieces)
        for number, block in enumerate([data[:50], data[50:100], data[100:150], data[150:]]):
            yield block
            if number == lost:
                undo = f"""WITH f AS (UPDATE knnd_files SET parts = {lost} WHERE kept_until < 'infinity' RETURNING id)
                    DELETE FROM knnd_parts USING f WHERE file = id AND number = {lost}"""
                postgres.execute(undo, name)

    name = postgres.new_database()
    with databases(postgres.url(name), 1) as [database]:
        index = database.create(new())
        index.write(writing(np.ones((20, 2))))
        with monkeypatch.context() as patch, pytest.raises(KnndError):
            patch.setattr("knnd.storage.format.snapshots.in_blocks", in_blocks)
            index.snapshot()
        with databases(postgres.url(name), 1) as [other]:
            assert current(other).view.count() == 20
