"""No request outlasts its purpose, and none takes what other indexes need."""

import re
import socket
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest

from knnd.model.packed import pack
from tests.api.answers import ok, refused
from tests.api.wire import post, response_on, sent
from tests.servers import Server

POINTS, DIMENSION = 60_000, 24
SOON = 15  # Seconds, with room for a busy machine. Left to run, these requests take far longer.
ENDLESS = {
    "evaluate": ("evaluate", {"k": [10_000]}),
    "batch": ("query/batch", {"ids": list(range(POINTS)) * 3, "k": 1}),
    "radius": ("query/batch", {"ids": list(range(POINTS)) * 3, "radius": 2.5}),
}
# Every commit to an index whose name starts with "busy" waits for as long as the file in $GATE exists.
GATED = """
import os, sys, time
from knnd.cli import main
from knnd.storage.directory.index_files import IndexFiles

append = IndexFiles.append

def gated(self, change, *rest, **named):
    while change.state.settings.name.startswith("busy") and os.path.exists(os.environ["GATE"]):
        time.sleep(0.01)
    return append(self, change, *rest, **named)

IndexFiles.append = gated
sys.exit(main())
"""


def gauge(server, name):
    return float(re.search(rf"^{re.escape(name)} (\S+)$", server.http.get("/metrics").text, re.MULTILINE)[1])


def reaches(server, lane, count):
    deadline = time.monotonic() + SOON
    while gauge(server, f'knnd_requests_under_way{{lane="{lane}"}}') != count:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("slow"), "--threads", 1) as server:
        ok(server.http.post("/indexes", json={"name": "other", "dimension": 1}), 201)
        fill(server, "a")
        yield server


def fill(server, name):
    settings = {"name": name, "dimension": DIMENSION, "algorithm": "kd_tree"}
    ok(server.http.post("/indexes", json=settings), 201)
    vectors = np.random.default_rng(0).normal(size=(POINTS, DIMENSION))
    ok(server.http.post(f"/indexes/{name}/vectors", json={"vectors": pack(vectors), "labels": [0, 1] * (POINTS // 2)}))
    server.wait_until_built(name)


@pytest.mark.parametrize("kind", ENDLESS)
def test_running_and_waiting_work_stops_when_its_clients_leave(slow, kind):
    path, body = ENDLESS[kind]
    with ExitStack() as clients:
        for _ in range(5):  # Three run, and two wait.
            clients.enter_context(sent(slow, post(f"/indexes/a/{path}", body)))
        assert reaches(slow, "long", 5)
        assert slow.http.get("/indexes/other/snapshot", timeout=SOON).status_code == 200
        ok(slow.http.post("/indexes/other/vectors/list", timeout=SOON))
    assert reaches(slow, "long", 0)
    assert gauge(slow, "knnd_work_space_used_bytes") == 0
    assert "ERROR" not in slow.log


def test_work_goes_on_after_a_half_close_until_the_client_leaves(slow):
    with sent(slow, post("/indexes/a/evaluate", {"k": [10_000]})) as connection:
        connection.shutdown(socket.SHUT_WR)
        time.sleep(1.5)
        assert reaches(slow, "long", 1)
    assert reaches(slow, "long", 0)


@pytest.mark.parametrize("kind", ["evaluate", "batch"])
def test_work_stops_when_its_index_is_dropped(slow, kind):
    path, body = ENDLESS[kind]
    fill(slow, kind)
    with sent(slow, post(f"/indexes/{kind}/{path}", body)) as connection:
        assert reaches(slow, "long", 1)
        time.sleep(0.3)
        ok(slow.http.delete(f"/indexes/{kind}"), 204)
        connection.settimeout(SOON)
        assert refused(response_on(connection), 404) == "index_not_found"


def test_writers_that_wait_for_busy_indexes_hold_up_no_other(start_server, tmp_path):
    gate, point = tmp_path / "gate", {"vectors": [[1]]}
    server = start_server("--queue-limit", 8, env={"GATE": str(gate)}, launcher=(sys.executable, "-c", GATED))
    for name in ("busy", "busy-too", "free"):
        ok(server.http.post("/indexes", json={"name": name, "dimension": 1}), 201)
    gate.touch()
    with ExitStack() as stack:
        writers = [stack.enter_context(sent(server, post("/indexes/busy/vectors", point))) for _ in range(39)]
        assert reaches(server, "write", 39)
        with sent(server, post("/indexes/busy/vectors", point)):
            assert reaches(server, "write", 40)
            refused(server.http.post("/indexes/busy/vectors", json=point), 503)
        assert reaches(server, "write", 39)
        writers += [stack.enter_context(sent(server, post("/indexes/busy-too/vectors", point))) for _ in range(15)]
        assert reaches(server, "write", 54)
        assert ok(server.http.post("/indexes/free/vectors", json=point, timeout=SOON))["count"] == 1
        gate.unlink()
        assert [response_on(writer).status_code for writer in writers] == [200] * 54
    assert ok(server.http.get("/indexes/busy"))["count"] == 39  # Without the write whose client left the queue.


def test_a_damaged_index_and_the_memory_limit_have_gauges(start_server):
    server = start_server("--memory-limit", "64MiB")
    for name in ("bad", "good"):
        ok(server.http.post("/indexes", json={"name": name, "dimension": 1}), 201)
        ok(server.http.post(f"/indexes/{name}/vectors", json={"vectors": pack(np.ones((10_000, 1)))}))
    server.stop()
    for file in server.data_dir.rglob("*"):
        if file.is_file() and file.parent.stem == b"bad".hex():
            file.write_bytes(b"damaged")
    server.start()
    assert [gauge(server, f'knnd_index_up{{index="{name}"}}') for name in ("good", "bad")] == [1, 0]
    assert 80_000 < gauge(server, "knnd_memory_used_bytes") < gauge(server, "knnd_memory_limit_bytes") == 64 << 20
