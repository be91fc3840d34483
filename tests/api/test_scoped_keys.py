"""Every route with every kind of key, from the app's own table of routes."""

import pytest
from fastapi.routing import APIRoute

import knnd
from knnd.errors import ForbiddenError, InvalidInputError
from knnd.model import limits
from tests.api.answers import ok, refused
from tests.api.wire import head, response_on, sent
from tests.servers import Server

OWNER, READER = "owner-secret", "reader-secret"
ROUTES = [
    (method, route.path_format, route.name)
    for route in knnd.create_app(no_auth=True).routes
    if isinstance(route, APIRoute) and route.include_in_schema
    for method in route.methods
]
# A route that is named nowhere here must be closed to every key that cannot write.
PUBLIC = {"health", "ready"}
READS = {
    *("list_indexes", "describe_index", "describe_tree", "get_vector", "list_vectors", "download_snapshot"),
    *("query", "query_batch", "classify", "classify_batch", "regress", "regress_batch", "evaluate"),
    *("count", "pairs", "outliers"),
}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    env = {"KNND_API_KEY": OWNER, "KNND_READ_ONLY_KEY": READER}
    with Server(tmp_path_factory.mktemp("locked"), "--access-log", env=env) as server:
        yield server


@pytest.fixture
def owner(locked):
    with knnd.Client(locked.url, api_key=OWNER) as client:
        for name in ("acme-docs", "other-docs"):
            client.create(name, 1)
            client.write(name, [[0], [1]], labels=["x", "y"])
        yield client
        for alias in client.aliases():
            client.remove_alias(alias["alias"])
        for index in client.indexes():
            client.drop(index["name"])


def answers(locked, key, name):
    """The response of each route. The unknown parameter stops it right after the check of its key."""
    with locked.client(key) as client:
        return {
            route: client.request(method, path.format(name=name, id="0", alias="a"), params={"unknown": 1})
            for method, path, route in ROUTES
        }


def admitted(locked, key, name="acme-docs"):
    responses = answers(locked, key, name)
    assert {response.status_code for response in responses.values()} <= {401, 403, 404, 422}
    return {route for route, response in responses.items() if response.status_code == 422}


def test_each_kind_of_key_reaches_only_its_own_routes(locked, owner):
    every = {route for _, _, route in ROUTES}
    on_indexes = {route for _, path, route in ROUTES if path.startswith("/indexes")}
    scoped = {access: owner.create_key(["acme-*"], access)["key"] for access in ("read", "write", "metrics")}
    assert admitted(locked, OWNER) == every
    assert admitted(locked, None) == admitted(locked, "knnd_wrong") == PUBLIC
    assert admitted(locked, READER) == PUBLIC | (READS & every) | {"read_metrics"}
    assert admitted(locked, scoped["read"]) == PUBLIC | (READS & every)
    assert admitted(locked, scoped["write"]) == PUBLIC | on_indexes
    assert admitted(locked, scoped["metrics"]) == PUBLIC | {"read_metrics"}
    assert admitted(locked, scoped["write"], "other-docs") == PUBLIC | {"create_index", "list_indexes"}
    assert not any(key in locked.log for key in scoped.values())


@pytest.mark.parametrize("access", ["read", "write", "metrics"])
def test_a_scoped_key_cannot_tell_which_other_indexes_exist(locked, owner, access):
    key = owner.create_key(["acme-*"], access)["key"]
    owner.set_alias("acme-alias", "other-docs")

    def seen(name):
        return {route: each.text.replace(name, "NAME") for route, each in answers(locked, key, name).items()}

    assert seen("other-docs") == seen("other-none") == seen("acme-alias")


def test_lists_and_metrics_show_only_the_keys_own_indexes(locked, owner):
    with locked.client(owner.create_key(["acme-*"], "read")["key"]) as client:
        assert [index["name"] for index in ok(client.get("/indexes"))["indexes"]] == ["acme-docs"]
    with locked.client(owner.create_key(["acme-*"], "metrics")["key"]) as client:
        text = client.get("/metrics").text
    assert "acme-docs" in text
    assert "other-docs" not in text


def test_a_write_key_creates_only_within_its_patterns(locked, owner):
    with locked.client(owner.create_key(["acme-*", "one"], "write")["key"]) as client:
        ok(client.post("/indexes", json={"name": "one", "dimension": 1}), 201)
        ok(client.post("/indexes/acme-new/import", content="x\n1\n"))
        for name in ("other-docs", "other-none", "one2", "xacme-1"):
            assert refused(client.post("/indexes", json={"name": name, "dimension": 1}), 403) == "out_of_scope"
            refused(client.post(f"/indexes/{name}/import", content="x\n1\n"), 404)
        refused(client.post("/indexes/acme-docs/evaluate?x=1"), 422)
    assert [index["name"] for index in owner.indexes()] == ["acme-docs", "acme-new", "one", "other-docs"]


def test_patterns_apply_to_the_index_that_an_alias_stands_for(locked, owner):
    owner.set_alias("docs", "acme-docs")
    with locked.client(owner.create_key(["acme-*"], "read")["key"]) as client:
        ok(client.post("/indexes/docs/query", json={"vector": [0]}))
        refused(client.post("/indexes/docs/evaluate", json={"apply": True}), 403)
        owner.set_alias("docs", "other-docs")
        refused(client.post("/indexes/docs/query", json={"vector": [0]}), 404, "named docs")


def test_keys_are_stored_hashed_and_a_revoked_one_stops_at_once(locked, owner):
    kept, revoked = (owner.create_key(["*"], "write") for _ in range(2))
    stored = b"".join(path.read_bytes() for path in (locked.data_dir / "keys").iterdir())
    assert stored
    assert kept["key"].encode() not in stored
    with locked.client(revoked["key"]) as client:
        ok(client.post("/indexes/acme-docs/query", json={"vector": [0]}))

        def body():
            yield b'{"vectors": '
            owner.revoke_key(revoked["id"])
            yield b"[[5]]}"

        refused(client.post("/indexes/acme-docs/vectors", content=body()), 401)
        refused(client.post("/indexes/acme-docs/query", json={"vector": [0]}), 401)
    locked.restart(kill=True)
    assert owner.describe("acme-docs")["count"] == 2
    assert "query" in admitted(locked, kept["key"])
    assert admitted(locked, revoked["key"]) == PUBLIC


def test_a_search_is_refused_if_its_key_was_revoked_while_its_body_was_on_the_way(locked, owner):
    key, body = owner.create_key(["*"], "read"), b'{"vector": [0]}'
    lines = f"authorization: Bearer {key['key']}", "expect: 100-continue"
    owner.query("acme-docs", [0])  # So that the next one is cheap enough for the event loop.
    with sent(locked, head("POST", "/indexes/acme-docs/query", len(body), *lines)) as connection:
        assert connection.recv(1024).startswith(b"HTTP/1.1 100 ")
        owner.revoke_key(key["id"])
        connection.sendall(body)
        refused(response_on(connection), 401)


def test_a_server_without_a_key_gives_out_none(server):
    with knnd.Client(server.url) as client, pytest.raises(ForbiddenError, match="KNND_API_KEY"):
        client.create_key(["*"], "read")


def test_keys_and_aliases_have_limits(monkeypatch):
    monkeypatch.setattr(limits, "KEYS", 1)
    monkeypatch.setattr(limits, "ALIASES", 1)
    with knnd.open() as db:
        db.create("a", 1)
        db.create_key(["a"], "read")
        db.set_alias("b", "a")
        db.set_alias("b", "a")
        with pytest.raises(InvalidInputError, match="1 keys, which is the limit"):
            db.create_key(["a"], "read")
        with pytest.raises(InvalidInputError, match="1 aliases, which is the limit"):
            db.set_alias("c", "a")


def test_a_backup_of_everything_brings_back_indexes_aliases_and_keys(locked, owner, start_server, tmp_path):
    key = owner.create_key(["acme-*"], "read")
    owner.set_alias("docs", "acme-docs")
    saved = owner.backup_all(tmp_path / "all.zip")
    other = start_server(env={"KNND_API_KEY": "another"})
    with knnd.Client(other.url, api_key="another") as client:
        assert client.restore_all(tmp_path / "all.zip") == saved
        assert (client.keys(), client.aliases()) == (owner.keys(), owner.aliases())
    with knnd.Client(other.url, api_key=key["key"]) as client:
        assert client.classify("docs", [0.9], k=1)["label"] == "y"
        assert [index["name"] for index in client.indexes()] == ["acme-docs"]
