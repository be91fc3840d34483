import json
import stat

import pytest

from knnd.model import operations
from knnd.server.routes import METRICS
from tests.api.answers import ok, refused
from tests.servers import Server

ROUTES = [*operations.ALL, METRICS]
WRITER, READER = "writer-secret", "reader-secret"
READS = {"query", "query_batch", "list_vectors", "classify", "classify_batch", "regress", "regress_batch", "evaluate"}
READS |= {"count", "pairs", "outliers"}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    env = {"KNND_API_KEY": WRITER, "KNND_READ_ONLY_KEY": READER + "\n"}
    flags = "--access-log", "--log-format", "json", "--log-level", "debug"
    with Server(tmp_path_factory.mktemp("locked"), *flags, env=env) as server:
        ok(server.http.post("/indexes", json={"name": "a", "dimension": 1}), 201)
        ok(server.http.post("/indexes/a/vectors", json={"vectors": [[0], [1], [2]], "labels": ["x", "y", "x"]}))
        yield server


def call(client, route, **details):
    return client.request(route.method, route.path.format(name="a", id="0", alias="b"), **details)


def test_every_route_but_the_probes_needs_the_key(locked):
    with locked.client() as anonymous:
        for route in ROUTES:
            if route.path in ("/health", "/ready"):
                ok(call(anonymous, route))
                continue
            for header in ("", f"Basic {WRITER}", f"Bearer {WRITER}x", f"Bearer {WRITER[:-1]}", "Bearer"):
                response = call(anonymous, route, headers={"authorization": header} if header else {})
                refused(response, 401)
                assert response.headers["www-authenticate"] == "Bearer"
        for page in ("/docs", "/openapi.json"):
            assert anonymous.get(page).status_code == 200


def test_the_read_only_key_changes_nothing(locked):
    with locked.client(READER) as reader:
        for route in ROUTES:
            if route.path.startswith(("/aliases", "/keys")):
                assert refused(call(reader, route), 403) == "not_admin", route.name
            elif route.method == "GET" or route.name in READS:
                assert call(reader, route).status_code in (200, 422), route.name
            else:
                assert refused(call(reader, route), 403) == "read_only", route.name
        assert len(ok(reader.post("/indexes/a/query", json={"vector": [0]}))["neighbors"]) == 3


def test_with_a_key_any_host_and_origin_will_do(locked):
    ok(locked.http.get("/indexes", headers={"host": "knnd.example", "origin": "https://app.example"}))


def test_logs_are_json_and_hold_no_key(locked):
    refused(locked.http.get(f"/indexes?key={WRITER}", headers={"authorization": "Bearer wrong-secret"}), 401)
    ok(locked.http.get("/health"))
    lines = [json.loads(line) for line in locked.log.splitlines()]
    assert any(line.items() >= {"route": "list_indexes", "status": 401}.items() for line in lines)
    assert "secret" not in locked.log


def test_data_files_are_private(locked):
    paths = [locked.data_dir, *locked.data_dir.rglob("*")]
    assert len(paths) > 3
    assert [path for path in paths if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)] == []


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"origin": "https://site.example"}, "foreign_origin"),
        ({"origin": "null"}, "foreign_origin"),
        ({"origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"host": "site.example"}, "foreign_host"),
        ({"host": "127.0.0.1.site.example"}, "foreign_host"),
        ({"host": "site.example:8000", "origin": "http://site.example:8000"}, "foreign_host"),
    ],
)
def test_without_a_key_web_pages_are_refused(http, create_index, headers, code):
    index = create_index()
    assert refused(http.post(f"{index}/query", json={"vector": [0, 0]}, headers=headers), 403) == code
    assert refused(http.delete(index, headers=headers), 403) == code
    assert refused(http.get("/docs", headers=headers), 403) == code
    ok(http.get(index))


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "[::1]:8000", "127.0.0.1:8000"])
def test_without_a_key_the_servers_own_pages_are_admitted(http, host):
    ok(http.get("/indexes", headers={"host": host, "origin": f"http://{host}"}))
