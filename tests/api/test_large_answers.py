"""Large answers are streamed or refused, so that their readers cannot exhaust memory."""

import json
import socket
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from knnd.model.packed import pack
from tests.api.answers import ids_of, ok, refused
from tests.api.wire import post, response_on, sent
from tests.servers import Server

POINTS, DIMENSION = 4_000, 1_024
EVERYTHING = {"id": 0, "k": 10_000, "include": ["vector", "metadata"]}


@pytest.fixture(scope="module")
def vectors():
    return np.random.default_rng(0).integers(0, 999, (POINTS, DIMENSION)).astype(np.float32)


def metadata_of(point):
    return {"label": point, "text": "x" * (60_000 if 1_000 <= point < 1_300 else 1)}


@pytest.fixture(scope="module")
def small(tmp_path_factory, vectors):
    with Server(tmp_path_factory.mktemp("small"), "--memory-limit", "256MiB") as server:
        settings = {"name": "a", "dimension": DIMENSION, "dtype": "float32", "algorithm": "brute"}
        ok(server.http.post("/indexes", json=settings), 201)
        for some in np.split(np.arange(POINTS), 4):
            points = {"vectors": pack(vectors[some]), "metadata": list(map(metadata_of, some.tolist()))}
            ok(server.http.post("/indexes/a/vectors", json=points))
        server.wait_until_built("a")
        yield server


@pytest.mark.parametrize(
    ("path", "body"), [("query", EVERYTHING), ("classify", EVERYTHING), ("vectors/list", {"limit": 10_000})]
)
def test_slow_readers_hold_little_memory(small, path, body):
    text, process = json.dumps(body).encode(), psutil.Process(small.process.pid)
    ok(small.http.post(f"/indexes/a/{path}", json=body | ({"k": 1} if "k" in body else {"limit": 1})))
    before = process.memory_info().rss
    with ExitStack() as stack:
        request = post(f"/indexes/a/{path}", text)
        starts = [stack.enter_context(sent(small, request)).recv(12) for _ in range(20)]
        grown = process.memory_info().rss - before
    assert set(starts) == {b"HTTP/1.1 200"}
    assert grown < 200 << 20  # Each of the 20 answers is made of 34 MB.


@pytest.mark.parametrize("reach", [{"k": 1_500}, {"radius": 13_000}])
def test_a_streamed_answer_has_each_points_own_columns(small, vectors, reach):
    answer = ok(small.http.post("/indexes/a/query", json={"id": 0, "include": ["vector", "metadata"], **reach}))
    ids = ids_of(answer)
    assert len(ids) > 400
    assert np.array_equal([neighbor["vector"] for neighbor in answer["neighbors"]], vectors[ids])
    assert [neighbor["metadata"] for neighbor in answer["neighbors"]] == list(map(metadata_of, ids))


def test_answers_and_bodies_are_held_against_the_work_space(start_server):
    server = start_server("--memory-limit", "8MiB")
    ok(server.http.post("/indexes", json={"name": "a", "dimension": 1}), 201)
    ok(server.http.post("/indexes/a/vectors", json={"vectors": [[i] for i in range(2_000)]}))
    for reach in ({"k": 2_000}, {"radius": 2_000}):
        response = server.http.post("/indexes/a/query/batch", json={"vectors": [[0]] * 4_000, **reach})
        assert refused(response, 507) == "out_of_memory"
    body = json.dumps({"vectors": [[0]] * 1_000, "k": 2_000, "packed": True}).encode()
    with sent(server, post("/indexes/a/query/batch", body)) as unread:
        assert unread.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        refused(server.http.post("/indexes/a/query/batch", content=body), 503, "memory")
        refused(server.http.post("/indexes/a/vectors/list", content=b"{}" + b" " * (20 << 20)), 503, "memory")
        ok(server.http.post("/indexes/a/query", json={"id": 0}))
        ok(response_on(unread))
    server.wait_until(lambda: server.http.post("/indexes/a/query/batch", content=body).is_success)
