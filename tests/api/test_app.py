"""`create_app` as an ordinary FastAPI application: tested, run by uvicorn, mounted, and behind a prefix."""

import re
import sys
from typing import Annotated
from urllib.parse import quote, urljoin

import pytest
from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.routing import APIRoute
from fastapi.testclient import TestClient

import knnd
from knnd.errors import ConflictError, InvalidInputError
from knnd.model import operations
from tests.servers import Server

ORIGIN = "https://app.example.com"
PREFLIGHT = {"access-control-request-method": "PATCH", "access-control-request-headers": "authorization,content-type"}
# Takes the words that `Server` gives to `knnd serve`, and has uvicorn announce itself as that does.
UVICORN = """
import logging, os, sys, uvicorn
os.environ["KNND_DATA_DIR"] = sys.argv[sys.argv.index("--data-dir") + 1]
def reword(record):
    record.msg = record.msg.replace("Uvicorn running", "listening")
    return True
logging.getLogger("uvicorn.error").addFilter(reword)
uvicorn.main(["--factory", "knnd:create_app", "--port", "0"])
"""


@pytest.fixture
def make_app(tmp_path):
    apps = []

    def make(**options):
        apps.append(knnd.create_app(**{"data_dir": tmp_path / "data", "no_auth": True, **options}))
        return apps[-1]

    yield make
    for app in apps:
        with TestClient(app):  # Its lifespan closes what a request has opened.
            pass


@pytest.fixture(params=["mounted", "included"])
def host(request, make_app):
    """Makes another app that has knnd's API under /knn, behind these dependencies."""

    def make(*dependencies):
        parent, dependencies = FastAPI(), [*map(Depends, dependencies)]
        if request.param == "mounted":
            parent.mount("/knn", make_app(dependencies=dependencies))
        else:
            parent.include_router(make_app().router, prefix="/knn", dependencies=dependencies)
        return parent

    return make


def call_every_operation(http, prefix=""):
    """Returns the method and path of each call."""
    calls, answers = [], {}
    rows = range(3_000)  # Enough for a body and an answer that come in pieces.
    bodies = {
        "create_index": {"name": "demo", "dimension": 2},
        "write_vectors": {"vectors": [[row, 1 / 3] for row in rows], "labels": [row % 2 for row in rows]},
        "create_key": {"indexes": ["*"], "access": "read"},
        "restore_key": {"indexes": ["*"], "access": "read", "hash": "0" * 64},
        "update_vectors": {"ids": [1], "metadata": {"seen": True}},
        "count": {"vectors": [[9, 0]], "radius": 1},
        "pairs": {"radius": 1},
        "put_alias": {"index": "demo"},
        "patch_metadata": {"metadata": {"seen": True}},
        "delete_vectors": {"ids": [2_999]},
        "evaluate": {"k": [1], "scale": ["none"], "sample": 10},
        **{name: {"vector": [9, 0], "k": 1} for name in ("query", "classify", "regress")},
        **{f"{name}_batch": {"vectors": [[9, 0]], "k": 1} for name in ("classify", "regress")},
        "query_batch": {"vectors": [[9, 0]] * 40, "k": 2_000},
    }
    queries = {"import_file": {"mode": "append"}, "restore_snapshot": {"replace": True}}
    keyless = {"create_key": 403, "restore_key": 403, "revoke_key": 404}
    for operation in sorted(operations.ALL, key=lambda operation: operation is operations.DROP_INDEX):
        name, path = (
            operation.name,
            prefix + operation.path.format(name="demo", id="0" * 16 if "keys" in operation.path else 0, alias="live"),
        )
        files = {"import_file": b"5,5\n", "restore_snapshot": answers.get("download_snapshot")}
        response = http.request(
            operation.method, path, json=bodies.get(name), content=files.get(name), params=queries.get(name)
        )
        expected = operation.status if "authorization" in http.headers else keyless.get(name, operation.status)
        assert response.status_code == expected, (name, response.text)
        answers[name] = response.content if operation.file or not operation.result else response.json()
        calls.append((operation.method, path))
    assert answers["query"]["neighbors"][0]["id"] == 9
    assert [len(row) for row in answers["query_batch"]["ids"]] == [2_000] * 40
    assert "knnd_" in http.get(f"{prefix}/metrics").text
    return [*calls, ("GET", f"{prefix}/metrics")]


def check_pages(get, prefix):
    """The console and /docs load all that they name from below `prefix`. `get` takes a path as a browser has it."""
    for page in (f"{prefix}/", f"{prefix}/docs"):
        response = get(page)
        assert response.status_code == 200, page
        links = re.findall(r"""(?:href="|src="|url: ['"])([^"'#]+)""", response.text)
        assert len(links) >= 3
        for link in (urljoin(page, link) for link in links):
            assert link.startswith(f"{prefix}/")
            assert get(link).status_code == 200, link
    assert get(f"{prefix}/openapi.json").json().get("servers") == ([{"url": prefix}] if prefix else None)


def test_every_operation_is_a_fastapi_route(make_app):
    routes = {route.name for route in make_app().routes if isinstance(route, APIRoute) and route.include_in_schema}
    assert routes == {operation.name for operation in operations.ALL} | {"read_metrics"}


def test_an_app_needs_a_key_and_known_options(tmp_path):
    with pytest.raises(InvalidInputError, match="no_auth"):
        knnd.create_app(data_dir=tmp_path)
    with pytest.raises(InvalidInputError, match="did you mean api_key"):
        knnd.create_app(data_dir=tmp_path, apikey="secret")


def test_the_lifespan_holds_the_directory_and_can_run_again(make_app, tmp_path):
    app = make_app()
    with TestClient(app) as http:
        with pytest.raises(ConflictError):
            knnd.open(tmp_path / "data")
        call_every_operation(http)
        check_pages(http.get, "")
    with knnd.open(tmp_path / "data") as database:
        database.create("kept", 1)
    with TestClient(app) as http:
        assert http.get("/indexes/kept").status_code == 200


def test_it_works_without_a_lifespan(make_app):
    call_every_operation(TestClient(make_app()))


def test_a_user_adds_a_route(make_app):
    app = make_app()
    app.get("/mine")(lambda: "mine")
    http = TestClient(app)
    assert http.get("/mine").json() == "mine"
    assert "/mine" in http.get("/openapi.json").json()["paths"]


def test_uvicorn_runs_the_factory(tmp_path):
    with Server(tmp_path, env={"KNND_API_KEY": "secret"}, launcher=(sys.executable, "-c", UVICORN)) as server:
        call_every_operation(server.http)
        with server.client() as stranger:
            assert stranger.get("/indexes").status_code == 401
        server.http.post("/indexes", json={"name": "kept", "dimension": 1})
        server.stop()
        assert "Application shutdown complete" in server.log and "Traceback" not in server.log
    with knnd.open(server.data_dir) as database:
        assert [index["name"] for index in database.indexes()] == ["kept"]


def test_the_hosts_middleware_and_dependency_see_every_call(host):
    by_dependency, by_middleware, encodings = [], [], set()

    def note(request: Request):
        by_dependency.append((request.method, request.url.path))

    parent = host(note)
    parent.add_middleware(GZipMiddleware)

    @parent.middleware("http")
    async def watch(request, call_next):
        by_middleware.append((request.method, request.url.path))
        response = await call_next(request)
        encodings.add(response.headers.get("content-encoding"))
        return response

    with TestClient(parent) as http:
        assert call_every_operation(http, "/knn") == by_dependency == by_middleware
    assert "gzip" in encodings


@pytest.mark.parametrize("reader", ["dependency", "middleware"])
def test_the_host_may_read_the_body(host, reader):
    bodies = []

    async def read(request: Request):
        bodies.append(await request.body())

    async def read_first(request, call_next):
        await read(request)
        return await call_next(request)

    parent = host(read) if reader == "dependency" else host()
    if reader == "middleware":
        parent.middleware("http")(read_first)
    with TestClient(parent) as http:
        call_every_operation(http, "/knn")
    assert b"5,5\n" in bodies


def test_a_body_that_the_host_has_used_up_is_not_taken_for_an_empty_one(host):
    async def drain(request: Request):
        async for _ in request.stream():
            pass

    with TestClient(host(drain), raise_server_exceptions=False) as http:
        assert http.post("/knn/indexes", json={"name": "demo", "dimension": 2}).status_code == 500


@pytest.mark.parametrize(("status", "detail"), [(401, "who?"), (404, "no tenant"), (405, "not now"), (499, "gone")])
def test_a_dependency_refuses_a_call(host, status, detail):
    def require_user(user: Annotated[str | None, Header()] = None):
        if user is None:
            raise HTTPException(status, detail, {"X-Reason": "user"})

    with TestClient(host(require_user)) as http:
        refused = http.post("/knn/indexes", json={"name": "demo", "dimension": 2})
        assert (refused.status_code, refused.json()["detail"], refused.headers["x-reason"]) == (status, detail, "user")
        assert http.get("/knn/indexes", headers={"user": "a"}).json() == {"indexes": []}
        assert http.get("/knn/indexes/demo", headers={"user": "a"}).json()["code"] == "index_not_found"


def test_keys_and_origins_are_checked_in_a_host(make_app, tmp_path):
    parent = FastAPI()
    parent.include_router(make_app(api_key="secret").router, prefix="/keyed")
    parent.include_router(make_app(data_dir=tmp_path / "other").router, prefix="/open")
    with TestClient(parent) as http:
        assert http.get("/keyed/indexes").json()["code"] == "missing_key"
        assert http.get("/open/indexes", headers={"origin": ORIGIN}).json()["code"] == "foreign_origin"


def test_the_hosts_schema_is_whole(make_app):
    parent = FastAPI()
    parent.include_router(make_app().router, prefix="/knn")
    with TestClient(parent) as http:
        response = http.get("/openapi.json")
    assert "/knn/indexes/{name}/query" in response.json()["paths"]
    named = set(re.findall(r'"#/components/schemas/([^"]+)"', response.text))
    assert named <= set(response.json()["components"]["schemas"])


def test_the_pages_of_a_mounted_app(make_app):
    parent = FastAPI()
    parent.mount("/tools/knn", make_app())
    http = TestClient(parent)
    check_pages(http.get, "/tools/knn")
    assert http.get("/tools/knn").url.path == "/tools/knn/"
    assert http.put("/tools/knn/indexes").headers["allow"] == "GET, HEAD, POST"
    assert http.head("/tools/knn/indexes").status_code == 200


def test_odd_ids_and_names_in_paths(host):
    with TestClient(host()) as http:
        ids = ["a/b", "/", "%", "indexes/knn"]  # TestClient would decode the id %2F twice.
        for name in ("knn", "indexes"):
            http.post("/knn/indexes", json={"name": name, "dimension": 1})
            http.post(f"/knn/indexes/{name}/vectors", json={"ids": ids, "vectors": [[1]] * len(ids)})
            for odd in (f"{name}/vectors/a/b", f"{name}\n", f"{name}%"):
                assert http.delete(f"/knn/indexes/{quote(odd, safe='')}").status_code == 404
            for text in ids:
                path = f"/knn/indexes/{name}/vectors/{quote(text, safe='')}"
                assert http.get(path).json()["id"] == text
                assert [http.delete(path).status_code for _ in range(2)] == [204, 404]
            assert http.get(f"/knn/indexes/{name}/vectors/%FF").json()["code"] == "invalid_id"


@pytest.mark.parametrize("text", ["a\nb", "a\n"])
def test_an_id_with_a_line_end_never_stands_for_another(make_app, text):
    """Starlette's mounts pass on no path with a line end. Included routes get it."""
    parent, app = FastAPI(), make_app()
    parent.mount("/mounted", app)
    parent.include_router(app.router, prefix="/included")
    with TestClient(parent) as http:
        http.post("/mounted/indexes", json={"name": "t", "dimension": 1})
        http.post("/mounted/indexes/t/vectors", json={"ids": ["a", text], "vectors": [[1], [2]]})
        assert http.delete(f"/mounted/indexes/t/vectors/{quote(text)}").status_code == 404
        assert http.delete(f"/included/indexes/t/vectors/{quote(text)}").status_code == 204
        assert http.post("/mounted/indexes/t/vectors/list").json()["ids"] == ["a"]


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    """`knnd serve` for a proxy's prefix and a foreign page, with no key."""
    with Server(tmp_path_factory.mktemp("proxied"), "--root-path", "/knn/", "--allow-origin", f"{ORIGIN}/") as server:
        server.http.post("/indexes", json={"name": "shown", "dimension": 1}).raise_for_status()
        yield server.http


@pytest.mark.parametrize("forwarded", ["", "/knn"], ids=["stripped", "kept"])
def test_behind_a_proxy(proxied, forwarded):
    call_every_operation(proxied, forwarded)
    check_pages(lambda path: proxied.get(forwarded + path.removeprefix("/knn")), "/knn")


def test_the_bare_prefix_leads_to_the_console(proxied):
    assert proxied.get("/knn").headers["location"] == "/knn/"


def test_an_allowed_origin_may_call_and_read_errors(proxied):
    preflight = proxied.options("/indexes/shown", headers={"origin": ORIGIN, **PREFLIGHT})
    assert (preflight.status_code, preflight.headers["access-control-allow-origin"]) == (200, ORIGIN)
    assert "authorization" in preflight.headers["access-control-allow-headers"]
    calls = [("/indexes/shown/query", [1], 200), ("/indexes/shown/query", [1, 2], 422), ("/nowhere", [1], 404)]
    for path, vector, status in calls:
        response = proxied.post(path, json={"vector": vector}, headers={"origin": ORIGIN})
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (status, ORIGIN)
        assert "retry-after" in response.headers["access-control-expose-headers"]


@pytest.mark.parametrize("origin", ["https://other.example.com", f"{ORIGIN}.example.org", "null"])
def test_other_origins_are_still_refused(proxied, origin):
    preflight = proxied.options("/indexes/shown", headers={"origin": origin, **PREFLIGHT})
    response = proxied.post("/indexes/shown/query", json={"vector": [1]}, headers={"origin": origin})
    assert not preflight.is_success and response.json()["code"] == "foreign_origin"
    assert "access-control-allow-origin" not in {*preflight.headers, *response.headers}


def test_a_preflight_needs_no_key_but_the_call_does(make_app):
    http = TestClient(make_app(api_key="secret", allow_origin=["*"]), headers={"origin": ORIGIN})
    assert http.options("/indexes", headers=PREFLIGHT).status_code == 200
    refused = http.get("/indexes")
    assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (401, "*")
    with pytest.raises(InvalidInputError, match="needs a key"):
        make_app(allow_origin=["*"])
