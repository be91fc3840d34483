"""What one server has acknowledged holds on the other."""

import io
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import knnd

KEY = "the-owners-key"


@pytest.fixture(scope="module")
def deployment(deploy):
    deployment = deploy()
    at_once(*(deployment.add(KNND_API_KEY=KEY).start for _ in range(2)))  # Both find no tables.
    return deployment


@pytest.fixture
def doors(deployment):
    return [server.http for server in deployment.servers]


@pytest.fixture
def name(doors):
    name = uuid.uuid4().hex
    doors[0].post("/indexes", json={"name": name, "dimension": 1}).raise_for_status()
    return name


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return [future.result() for future in [threads.submit(call) for call in calls]]


def write(http, name, *values, headers=None, **fields):
    return http.post(f"/indexes/{name}/vectors", json={"vectors": [[x] for x in values], **fields}, headers=headers)


def values(http, name, **options):
    response = http.post(f"/indexes/{name}/query", json={"vector": [0], "k": 1000}, **options)
    return [each["distance"] for each in response.raise_for_status().json()["neighbors"]]


def test_racing_writers_get_distinct_ids(doors, name):
    def writer(http):
        return lambda: [write(http, name, 1).raise_for_status().json()["ids"][0] for _ in range(25)]

    assert sorted(id for ids in at_once(*map(writer, doors * 2)) for id in ids) == list(range(100))


def test_one_idempotency_key_sent_to_both_writes_once(doors, name):
    for number in range(10):
        key = {"Idempotency-Key": f"key-{number}"}
        first, second = at_once(*(lambda http=http, key=key: write(http, name, 1, headers=key) for http in doors))
        assert first.json() == second.json() == {"ids": [number], "count": number + 1}


@pytest.mark.parametrize("cut", ["before", "after", "late"])
def test_a_commit_whose_connection_is_cut_is_stored_once_and_acknowledged(deployment, doors, name, cut):
    deployment.cutter.cuts.append(cut)
    assert write(doors[0], name, 7).is_success
    deployment.cutter.cuts.append(cut)
    assert doors[0].post("/indexes", json={"name": f"{name}2", "dimension": 1}).status_code == 201
    assert not deployment.cutter.cuts
    assert [values(http, name) + values(http, f"{name}2") for http in doors] == [[7], [7]]


def test_a_large_write_is_not_outrun_by_small_ones_elsewhere(deployment, doors, name):
    def small_writes():
        count = 0
        while not finished.is_set():
            count += write(doors[0], name, 1).raise_for_status().is_success
        return count

    def large_write():
        try:
            with knnd.Client(deployment.servers[1].url, api_key=KEY) as client:
                client.write(name, np.arange(400_000.0)[:, None])
        finally:
            finished.set()

    finished = threading.Event()
    small, _ = at_once(small_writes, large_write)
    assert [http.get(f"/indexes/{name}").json()["count"] for http in doors] == [400_000 + small] * 2


def test_a_server_that_slept_through_a_trim_loads_the_snapshot(deployment, doors, name):
    write(doors[1], name, 1).raise_for_status()
    rows = f"SELECT 1 FROM knnd_log JOIN knnd_journals ON id = journal WHERE name = '{name}'"
    with deployment.servers[1].paused():
        write(doors[0], name, 2).raise_for_status()
        doors[0].post(f"/indexes/{name}/snapshot").raise_for_status()
        deployment.servers[0].wait_until(lambda: not deployment.execute(rows))
        write(doors[0], name, 3).raise_for_status()
    deployment.servers[1].wait_until(lambda: deployment.servers[1].answers("/ready"))
    assert values(doors[1], name) == [1, 2, 3]
    assert f"index {name} cannot follow its log" in deployment.servers[1].log


def test_an_index_made_again_is_not_mistaken_for_its_past(deployment, doors, name):
    write(doors[1], name, 1).raise_for_status()
    with deployment.servers[1].paused():
        doors[0].delete(f"/indexes/{name}").raise_for_status()
        doors[0].post("/indexes", json={"name": name, "dimension": 1}).raise_for_status()
        write(doors[0], name, 2).raise_for_status()
    assert values(doors[1], name) == [2]


def test_servers_follow_a_database_that_has_gone_back_in_time(deployment, doors, name):
    write(doors[0], name, 1).raise_for_status()
    write(doors[0], name, 2).raise_for_status()
    assert values(doors[1], name) == [1, 2]
    deployment.execute(f"""
        WITH lost AS (
            DELETE FROM knnd_log USING knnd_journals WHERE id = journal AND name = '{name}' AND sequence = 2
            RETURNING previous
        ) UPDATE knnd_journals SET head = 1, token = previous FROM lost WHERE name = '{name}'""")
    write(doors[0], name, 3).raise_for_status()
    assert [values(http, name) for http in doors] == [[1, 3], [1, 3]]


def test_a_key_works_and_stops_everywhere_at_once(doors, name):
    for maker, other in (doors, doors[::-1]):
        made = maker.post("/keys", json={"indexes": [name], "access": "write"}).json()
        headers = {"Authorization": f"Bearer {made['key']}"}
        assert values(other, name, headers=headers) == []
        maker.delete(f"/keys/{made['id']}").raise_for_status()
        assert other.post(f"/indexes/{name}/query", json={"vector": [0]}, headers=headers).status_code == 401
        assert write(other, name, 1, headers=headers).status_code == 401


def test_of_a_drop_and_a_new_alias_only_one_succeeds(doors):
    def race(name):
        doors[0].post("/indexes", json={"name": name, "dimension": 1}).raise_for_status()
        doors[1].get(f"/indexes/{name}").raise_for_status()
        return at_once(
            lambda: doors[0].delete(f"/indexes/{name}").status_code,
            lambda: doors[1].put(f"/aliases/to-{name}", json={"index": name}).status_code,
        )

    assert {tuple(race(f"raced{number}")) for number in range(15)} <= {(204, 404), (409, 200)}


def test_a_name_goes_to_one_of_those_who_race_for_it(doors):
    def race(new):
        return at_once(*(lambda http=http: http.post("/indexes", json=new).status_code for http in doors))

    assert all(sorted(race({"name": f"wanted{number}", "dimension": 1})) == [201, 409] for number in range(10))


def test_an_import_that_loses_the_race_to_make_its_index_is_answered_as_on_one_server(doors):
    def race(path):
        return at_once(*(lambda http=http: http.post(path, content=b"x,y\n1,2\n3,4\n").status_code for http in doors))

    for number in range(4):
        assert sorted(race(f"/indexes/imported{number}/import?mode=append")) in ([200, 200], [200, 409])


def test_points_are_swept_without_the_server_that_wrote_them(deployment, doors, name):
    write(doors[0], name, 1, ttl=1).raise_for_status()
    with deployment.servers[0].paused():
        head = f"SELECT head FROM knnd_journals WHERE name = '{name}'"
        deployment.servers[1].wait_until(lambda: deployment.execute(head) == [(2,)])
    assert values(doors[1], name) == []


def test_a_backup_moves_in_and_out(deployment):
    with knnd.open() as local, knnd.Client(deployment.servers[0].url, api_key=KEY) as first:
        local.create("moved", 1)
        local.write("moved", [[4], [5]])
        local.backup("moved", inward := io.BytesIO())
        first.restore("moved", io.BytesIO(inward.getvalue()))
        local.restore("back", io.BytesIO(deployment.servers[1].http.get("/indexes/moved/snapshot").content))
        assert local.list_points("back")["vectors"].ravel().tolist() == [4, 5]


def test_a_dropped_index_leaves_the_tables(deployment, doors, name):
    write(doors[0], name, 1).raise_for_status()
    [(journal,)] = deployment.execute(f"SELECT id FROM knnd_journals WHERE name = '{name}'")
    doors[1].delete(f"/indexes/{name}").raise_for_status()
    rows = " UNION ".join(f"SELECT 1 FROM knnd_{table} WHERE journal = {journal}" for table in ("log", "files"))
    deployment.servers[0].wait_until(lambda: time.sleep(0.2) or not deployment.execute(rows))
