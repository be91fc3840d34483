"""A database that is away, damaged, of a later release, or wrongly addressed."""

from contextlib import contextmanager

import pytest

from knnd.errors import KnndError
from tests.servers import PATIENCE

QUERY = {"vector": [0]}


@pytest.fixture(scope="module")
def deployment(deploy):
    deployment = deploy()
    deployment.add().start()
    deployment.add("--stale-reads", "600").start()
    http = deployment.servers[0].http
    http.post("/indexes", json={"name": "kept", "dimension": 1}).raise_for_status()
    http.post("/indexes/kept/vectors", json={"vectors": [[3]]}).raise_for_status()
    deployment.servers[1].http.get("/indexes/kept").raise_for_status()
    return deployment


@contextmanager
def away(deployment, how):
    postgres = deployment.postgres
    leave, come_back = (postgres.crash, postgres.start) if how == "crashed" else (postgres.pause, postgres.resume)
    leave()
    try:
        yield
    finally:
        come_back()
        for server in deployment.servers[:2]:
            server.wait_until(lambda server=server: server.answers("/aliases"))


@pytest.mark.parametrize("how", ["crashed", "silent"])
def test_calls_get_a_503_while_the_database_is_away_and_work_again_afterwards(deployment, how):
    strict, lenient = (server.http for server in deployment.servers[:2])
    write = {"ids": [0], "vectors": [[3]]}
    with away(deployment, how):
        refused = [
            strict.post("/indexes/kept/query", json=QUERY),
            strict.get("/indexes"),
            strict.get("/ready"),
            strict.post("/indexes/kept/vectors", json=write),
            lenient.post("/indexes/kept/vectors", json=write),
        ]
        assert {(each.status_code, each.json()["code"]) for each in refused} == {(503, "database_unavailable")}
        assert all(each.is_success for each in (strict.get("/health"), strict.get("/metrics"), lenient.get("/ready")))
        assert lenient.post("/indexes/kept/query", json=QUERY).json()["neighbors"][0]["distance"] == 3
        assert lenient.get("/indexes/kept").json()["count"] == 1
    assert strict.post("/indexes/kept/vectors", json=write).is_success
    assert "the database cannot be reached" in deployment.servers[0].log
    assert "sesame" not in deployment.servers[0].log


def test_a_read_only_database_is_named_as_a_cause(deployment):
    http, postgres, name = deployment.servers[0].http, deployment.postgres, deployment.name
    postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    try:
        postgres.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
        refused = http.post("/indexes/kept/vectors", json={"vectors": [[1]]})
    finally:
        postgres.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    assert (refused.status_code, refused.json()["detail"]) == (503, "the database cannot be reached or is read-only")
    for server in deployment.servers[:2]:
        server.wait_until(lambda server=server: server.answers("/aliases"))
    assert http.get("/indexes/kept").json()["count"] == 1


def test_stale_reads_end_after_their_time(deployment):
    brief = deployment.add("--stale-reads", "0.5").start()
    with away(deployment, "crashed"):
        brief.wait_until(lambda: brief.http.post("/indexes/kept/query", json=QUERY).status_code == 503)
        assert brief.http.get("/ready").status_code == 503
    assert brief.stop() == 0


def test_a_damaged_index_is_out_of_service_and_can_be_dropped(deployment):
    deployment.servers[0].http.post("/indexes", json={"name": "hurt", "dimension": 1}).raise_for_status()
    snapshot = "SELECT snapshot FROM knnd_journals WHERE name = 'hurt'"
    deployment.execute(f"UPDATE knnd_parts SET data = set_byte(data, 20, 0) WHERE file = ({snapshot})")
    http = deployment.add().start().http
    assert http.get("/indexes/hurt").json()["code"] == "damaged"
    assert http.get("/indexes/kept").is_success
    assert http.delete("/indexes/hurt").status_code == 204


def test_an_index_that_seemed_damaged_during_a_restore_of_the_database_comes_back(deployment):
    deployment.servers[0].http.post("/indexes", json={"name": "late", "dimension": 1}).raise_for_status()
    move = "UPDATE knnd_parts SET number = number + {} FROM knnd_journals WHERE file = snapshot AND name = 'late'"
    deployment.execute(move.format(100))
    server = deployment.add().start()
    assert server.http.get("/indexes/late").json()["code"] == "damaged"
    deployment.execute(move.format(-100))
    server.wait_until(lambda: server.answers("/indexes/late"))


def test_searches_go_on_when_their_connection_is_ended(deployment):
    first, second = (server.http for server in deployment.servers[:2])
    for distance in (4, 5, 3):
        first.post("/indexes/kept/vectors", json={"ids": [0], "vectors": [[distance]]}).raise_for_status()
        others = "SELECT pid FROM pg_stat_activity WHERE application_name = 'knnd' AND datname = current_database()"
        deployment.execute(f"SELECT pg_terminate_backend(pid) FROM ({others}) AS others")
        assert second.post("/indexes/kept/query", json=QUERY).json()["neighbors"][0]["distance"] == distance


def test_a_refused_write_leaves_no_doubt_and_is_logged_once(deployment):
    server = deployment.servers[0]
    server.http.post("/indexes/kept/vectors", json={"ids": [0], "vectors": [[3]]}).raise_for_status()
    deployment.execute("ALTER TABLE knnd_log ADD CONSTRAINT no_more CHECK (false) NOT VALID")
    try:
        answers = [server.http.post("/indexes/kept/vectors", json={"vectors": [[1]]}).json() for _ in range(3)]
    finally:
        deployment.execute("ALTER TABLE knnd_log DROP CONSTRAINT no_more")
    assert {answer["detail"] for answer in answers} == {"the database refused a statement; nothing was stored"}
    assert server.log.count("no_more") == 1


def test_tables_of_a_later_release_are_refused(deployment):
    deployment.execute("UPDATE knnd_meta SET version = version + 1")
    try:
        assert deployment.servers[0].http.get("/indexes/kept").json()["code"] == "newer_tables"
        late = deployment.add().spawn()
        assert late.process.wait(PATIENCE) != 0
        assert "tables have version 2" in late.log
    finally:
        deployment.execute("UPDATE knnd_meta SET version = version - 1")


@pytest.mark.parametrize(
    "password", ["wrong-secret", "se@cret", "se/cret", "se cret%", "se%zzcret", "1/?cret", "se@cret?user=a"]
)
def test_no_error_shows_the_password(postgres, password):
    from knnd.storage.postgres.catalog import PostgresCatalog

    with pytest.raises(KnndError, match=r"authentication failed|percent-encoded") as refusal:
        PostgresCatalog(f"postgresql://knnd:{password}@127.0.0.1:{postgres.port}/postgres")
    assert "cret" not in refusal.value.detail
    assert refusal.value.__cause__ is None


def test_an_unknown_option_is_given_as_the_cause(postgres):
    from knnd.storage.postgres.catalog import PostgresCatalog

    with pytest.raises(KnndError, match="an option after its"):
        PostgresCatalog(f"{postgres.url()}?pgbouncer=true")
