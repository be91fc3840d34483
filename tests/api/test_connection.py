import re
import time
from contextlib import ExitStack

import pytest

from tests.api.answers import ok, refused
from tests.api.wire import head, post, response_on, rest_of, sent
from tests.servers import Server


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("impatient"), "--stall-timeout", 0.5) as server:
        with server.client() as http:
            ok(http.post("/indexes", json={"name": "a", "dimension": 1}), 201)
            ok(http.post("/indexes/a/vectors", json={"vectors": [[i] for i in range(1_000)]}))
        yield server


def test_stalled_requests_time_out_and_leave_nothing(impatient):
    bodies = [("POST", "/indexes/a/query"), ("POST", "/indexes/a/vectors"), ("PUT", "/indexes/b/snapshot")]
    with ExitStack() as stack:
        mid_body = [stack.enter_context(sent(impatient, head(*call, 999) + b"{")) for call in bodies]
        others = [stack.enter_context(sent(impatient, start)) for start in (b"", b"GET /health HT")]
        after_refusal = stack.enter_context(sent(impatient, head("POST", "/indexes/a/vectors", 1 << 30)))
        refused(response_on(after_refusal), 413)
        after_refusal.sendall(b"{")
        for connection in mid_body:
            assert refused(response_on(connection), 408) == "stalled"
        for connection in (*mid_body, *others, after_refusal):
            assert rest_of(connection) == b""
    impatient.wait_until(lambda: not any(impatient.data_dir.glob("knnd-scratch/*")))


def test_a_slow_but_steady_upload_is_not_cut_off(impatient):
    with sent(impatient, head("POST", "/indexes/a/query", 15 * 2_000 + 9)) as connection:
        for _ in range(15):
            connection.sendall(b" " * 2_000)
            time.sleep(0.1)
        connection.sendall(b'{"id": 0}')
        assert len(ok(response_on(connection))["neighbors"]) == 10


def test_a_client_that_stops_reading_is_dropped(impatient):
    body = b'{"k": 1000, "ids": %r}' % (list(range(1_000)) * 3)

    def long_requests():
        with impatient.client() as http:
            return re.search(r'under_way\{lane="long"\} (\d+)', http.get("/metrics").text)[1]

    with sent(impatient, post("/indexes/a/query/batch", body)) as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        impatient.wait_until(lambda: long_requests() == "0")
        assert not rest_of(connection).endswith(b"0\r\n\r\n")
    assert "ERROR" not in impatient.log


def test_pipelined_requests_are_answered_in_order(server, create_index):
    index = create_index(1)
    query, write = b'{"vector": [0]}', b'{"vectors": [[1]]}'
    ask = post(f"{index}/query", query)
    last = head("GET", "/health", 0, "connection: close")
    with sent(server, ask + ask + post(f"{index}/vectors", write) + ask + last) as connection:
        answers = re.findall(rb'\r\n\r\n(\{"\w+":..)', rest_of(connection))
    assert answers == [b'{"neighbors":[]', b'{"neighbors":[]', b'{"ids":[0', b'{"neighbors":[{', b'{"status":"o']


def test_head_has_no_body(server):
    with sent(server, head("HEAD", "/health") + head("GET", "/ready", 0, "connection: close")) as connection:
        assert rest_of(connection).count(b'{"status":"ok"}') == 1


def test_endless_headers_are_refused(server):
    with sent(server, b"GET /health HTTP/1.1\r\nx: " + b"x" * 70_000) as connection:
        refused(response_on(connection), 431)


def test_a_request_that_uvicorn_takes_over_keeps_its_method(server):
    with sent(server, head("GET", "/ready") + head("DELETE", "/ready", 0, "connection: close")) as connection:
        assert re.findall(rb"HTTP/1.1 (\d+)", rest_of(connection)) == [b"200", b"405"]
