import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from knnd.model.packed import pack
from tests.api.answers import ids_of, nearest, ok, refused
from tests.api.wire import head, response_on, sent
from tests.metrics import scrape
from tests.servers import Server

# Loads the stored indexes only once the file named first exists.
HELD_BACK = """
import pathlib, sys, time
from knnd.cli import main
from knnd.engine.database import Database
go, load = pathlib.Path(sys.argv.pop(1)), Database.load
def held_back(catalog):
    while not go.exists():
        time.sleep(0.01)
    load(catalog)
Database.load = held_back
main()
"""


def failure_of(server):
    assert server.spawn().process.wait(120) != 0
    assert "Traceback" not in server.log
    return server.log


def test_probes_answer_while_a_killed_server_loads_and_then_nothing_is_lost(start_server, tmp_path):
    server = start_server()
    http, query = server.http, {"vector": [0.5, 0.5], "k": 20}
    ok(http.post("/indexes", json={"name": "a", "dimension": 2}), 201)
    ok(http.post("/indexes/a/vectors", json={"vectors": pack(np.random.default_rng(0).random((5_000, 2)).round(1))}))
    before = ok(http.post("/indexes/a/query", json=query))
    server.kill()
    server.launcher = sys.executable, "-c", HELD_BACK, tmp_path / "go"
    server.start(until="/health")
    for response in (http.get("/ready"), http.post("/indexes/a/query", json=query)):
        assert (refused(response, 503), response.headers["retry-after"]) == ("loading", "1")
    (tmp_path / "go").touch()
    server.wait_until(lambda: http.get("/ready").is_success)
    assert ok(http.post("/indexes/a/query", json=query)) == before


def test_ties_keep_their_order_across_restarts(start_server):
    server, algorithms = start_server(), ("brute", "kd_tree", "ball_tree")
    grid = np.array([[x, y] for x in range(16) for y in range(16)], float)
    order = nearest(grid, np.array([[7.5, 7.5]]), 20)[0][0]
    for name in algorithms:
        ok(server.http.post("/indexes", json={"name": name, "dimension": 2, "algorithm": name}), 201)
        ok(server.http.post(f"/indexes/{name}/vectors", json={"vectors": pack(grid), "ids": [*range(0, -256, -1)]}))
    for kill in (True, False):
        server.restart(kill)
        for name in algorithms:
            for k in range(1, 21):
                answer = ok(server.http.post(f"/indexes/{name}/query", json={"vector": [7.5, 7.5], "k": k}))
                assert ids_of(answer) == (-order[:k]).tolist()


def test_eight_clients_and_the_probe_are_answered_while_30_mb_are_written(server, create_index):
    random, index, is_written = np.random.default_rng(0), create_index(8), threading.Event()
    points = random.random((2_000, 8))
    ok(server.http.post(f"{index}/vectors", json={"vectors": pack(points)}))

    def ask(rows):
        with server.client() as http:
            while True:
                ok(http.get("/health"))
                found = ok(http.post(f"{index}/query/batch", json={"vectors": pack(points[rows]), "k": 1}))
                assert found["ids"] == rows[:, None].tolist()
                if is_written.is_set():
                    return

    with ThreadPoolExecutor(8) as threads:
        clients = threads.map(ask, np.split(np.arange(2_000), 8))
        try:
            written = server.http.post(f"{index}/vectors", json={"vectors": pack(random.random((360_000, 8)))})
        finally:
            is_written.set()
        list(clients)
    assert ok(written)["count"] == 362_000


def test_sigterm_finishes_requests_but_does_not_wait_for_ever(start_server):
    server = start_server("--shutdown-timeout", 6, "--stall-timeout", 1_000)
    ok(server.http.post("/indexes", json={"name": "a", "dimension": 1}), 201)
    ok(server.http.post("/indexes/a/vectors", json={"vectors": [[0]]}))
    body = b'{"vectors": [[1]]}'
    start = head("POST", "/indexes/a/vectors", len(body), "expect: 100-continue")
    with sent(server, start) as finishing, sent(server, start) as stuck:
        for connection in (finishing, stuck):
            assert connection.recv(100).startswith(b"HTTP/1.1 100")
        server.process.terminate()
        server.wait_until(lambda: not server.answers("/health"))
        finishing.sendall(body)
        assert ok(response_on(finishing))["count"] == 2
        refused(response_on(stuck), 503)
        assert server.process.wait(60) == 0
    assert "Traceback" not in server.log
    assert ok(server.start().http.get("/indexes/a"))["count"] == 2


def test_a_taken_port_is_a_one_line_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in failure_of(Server(tmp_path, "--port", taken.getsockname()[1]))


def test_unknown_paths_and_methods_are_problems(http, create_index):
    for path in ("/nothing", "/indexes/", "/indexes/a/nothing"):
        assert refused(http.get(path), 404) == "unknown_path"
    response = http.put(create_index())
    refused(response, 405)
    assert response.headers["allow"] == "DELETE, GET, HEAD, PATCH"


def test_docs_load_nothing_from_the_network(http):
    page = http.get("/docs").text
    assert "/openapi.json" in page
    assert "https://" not in page


def test_metrics_count_requests_and_points_under_bounded_labels(http, create_index):
    index, before = create_index(), scrape(http)
    ok(http.post(f"{index}/vectors", json={"vectors": [[0, 0], [1, 1]]}))
    for _ in range(3):
        ok(http.post(f"{index}/query", json={"vector": [0, 0]}))
    for path in ("/stray", "/indexes/stray", f"{index}/vectors/stray"):
        http.get(path)
    after, name = scrape(http), index.removeprefix("/indexes/")
    for key in (("knnd_requests_total", "query", "200"), ("knnd_request_seconds_count", "query")):
        assert after[key] - before.get(key, 0) == 3
    assert after["knnd_index_points", name] == 2
    assert min(after["knnd_index_memory_bytes", name], after["knnd_index_log_bytes", name]) > 0
    assert after["knnd_index_building", name] in (0, 1)
    assert "stray" not in repr(after)
    ok(http.delete(index), 204)
    assert ("knnd_index_points", name) not in scrape(http)
