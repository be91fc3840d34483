"""Requests keep their meaning however they are sent, and answers arrive whole."""

import asyncio
import json
import re
import socket
import time

import numpy as np
import pytest

from knnd.engine.database import Database
from knnd.engine.operations.searches import QueryPlan
from knnd.engine.plans import Target
from knnd.model.packed import pack
from knnd.model.searches import Query
from knnd.model.settings import NewIndex
from knnd.server import receiving
from knnd.server.worker_pools import Quota
from tests.api.answers import ok, refused
from tests.api.wire import head, response_on, rest_of, sent

H2C = ("connection: Upgrade, HTTP2-Settings", "upgrade: h2c", "http2-settings: AAMAAABk")
WEBSOCKET = ("connection: upgrade", "upgrade: websocket", "sec-websocket-version: 13")
LARGE = json.dumps({"ids": list(range(500)), "k": 499}).encode()


@pytest.fixture
def index(http, create_index):
    path = create_index(1)
    ok(http.post(f"{path}/vectors", json={"vectors": [[i] for i in range(500)], "labels": list(range(500))}))
    return path


@pytest.mark.parametrize("offer", [H2C, WEBSOCKET])
@pytest.mark.parametrize("pause", [0, 0.05])
def test_an_offer_to_upgrade_is_passed_over(server, index, offer, pause):
    calls = [
        ("PATCH", index, b'{"k": 7}', "k", 7),
        ("POST", f"{index}/vectors/list", b'{"filter": {"label": 3}}' + b" " * 300_000, "ids", [3]),
        ("POST", f"{index}/classify", b'{"vector": [9], "k": 1}', "label", 9),
        ("GET", index, b"", "k", 7),
    ]
    with sent(server) as connection:
        for method, path, body, field, expected in calls:
            connection.sendall(head(method, path, len(body), *offer) + body[:3])
            time.sleep(pause)
            connection.sendall(body[3:])
            assert ok(response_on(connection))[field] == expected


def test_chunked_and_pipelined_requests_may_offer_an_upgrade(server, index):
    start = head("PATCH", index, 0, *H2C).replace(b"content-length: 0", b"transfer-encoding: chunked")
    requests = start + b'8\r\n{"k": 7}\r\n0\r\n\r\n' + head("GET", index, 0, *H2C, "connection: close")
    with sent(server, requests) as connection:
        assert re.findall(rb'"k":(\d+)', rest_of(connection)) == [b"7", b"7"]


def test_http_1_0_gets_a_large_answer_without_chunks(server, index):
    request = head("POST", f"{index}/query/batch", len(LARGE)).replace(b"HTTP/1.1", b"HTTP/1.0") + LARGE
    with sent(server, request) as connection:
        headers, _, body = rest_of(connection).partition(b"\r\n\r\n")
    assert b"chunked" not in headers
    assert json.loads(body) == ok(server.http.post(f"{index}/query/batch", content=LARGE))


@pytest.mark.parametrize("version", [b"HTTP/1.1", b"HTTP/1.0"])
@pytest.mark.parametrize(
    ("path", "body"),
    [("query", b'{"id": 1}'), ("query/batch", LARGE), ("vectors", b'{"ids": [1], "labels": [1]}'), ("evaluate", b"")],
    ids=["query", "batch", "write", "evaluate"],
)
def test_a_client_that_only_stops_sending_is_answered_whole(server, index, version, path, body):
    with sent(server, head("POST", f"{index}/{path}", len(body)).replace(b"HTTP/1.1", version) + body) as connection:
        connection.shutdown(socket.SHUT_WR)
        assert ok(response_on(connection)) == ok(server.http.post(f"{index}/{path}", content=body))
        assert rest_of(connection) == b""


def test_all_pipelined_requests_are_answered_after_a_half_close(server, index):
    with sent(server, (head("POST", f"{index}/vectors/list") + head("GET", "/health")) * 3) as connection:
        connection.shutdown(socket.SHUT_WR)
        answers = rest_of(connection)
    assert answers.startswith(b"HTTP/1.1 200")
    assert answers.count(b"HTTP/1.1 200") == 6


def test_a_slow_but_steady_download_is_not_cut_off(start_server):
    server = start_server("--stall-timeout", 1)
    ok(server.http.post("/indexes", json={"name": "a", "dimension": 1}), 201)
    ok(server.http.post("/indexes/a/vectors", json={"vectors": pack(np.arange(500_000.0)[:, None])}))
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4_096)  # So that it asks for more often.
        connection.connect(("127.0.0.1", server.port))
        connection.sendall(head("GET", "/indexes/a/snapshot", 0, "connection: close"))
        for _ in range(30):
            connection.recv(2_400)
            time.sleep(0.1)
        assert rest_of(connection).endswith(b"\r\n0\r\n\r\n")


@pytest.mark.parametrize("padding", [0, 200_000])
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("vectors/delete", '{"filter": {"label": {"$gte": 499}, "label": {"$ne": 5}} PAD}'),
        ("vectors/delete", '{"filter": {"label": {"$gte": 499, "\\u0024gte": 0}} PAD}'),
        ("vectors/delete", '{"ids": [1], PAD "ids": [2]}'),
        ("vectors/delete", '{"ids": {"dtype": "int64", "shape": [0], PAD "shape": [0], "data": ""}}'),
        ("vectors", '{"vectors": [[1], [2]], "metadata": [{}, PAD {"a": [{"b": 1, "b": 1}]}]}'),
        ("query", '{"vector": [1], "k": 1, "k": 2 PAD}'),
    ],
)
def test_a_repeated_key_is_refused(http, index, path, body, padding):
    response = http.post(f"{index}/{path}", content=body.replace("PAD", " " * padding))
    assert refused(response, mentions="twice") == "repeated_key"
    assert ok(http.get(index))["count"] == 500


@pytest.mark.parametrize(
    "condition",
    [{"If-Match": '"nope"'}, {"If-None-Match": "*"}, {"If-Unmodified-Since": "Sat, 01 Jan 2000 00:00:00 GMT"}],
)
def test_a_condition_that_is_not_met_stops_the_request(http, index, condition):
    refused(http.delete(index, headers=condition), 412)
    refused(http.delete(f"{index}/vectors/1", headers=condition), 412)
    refused(http.patch(index, json={"k": 9}, headers=condition), 412)
    refused(http.post(f"{index}/import?mode=replace", content=b"x\n1\n", headers=condition), 412)
    refused(http.post(f"{index}/query", json={"id": 1}, headers=condition), 412)
    assert ok(http.get(index)).items() >= {"count": 500, "k": 5}.items()


def test_a_condition_that_is_met_lets_the_request_through(http, index):
    ok(http.get(index, headers={"If-None-Match": '"old"', "If-Modified-Since": "Sat, 01 Jan 2000 00:00:00 GMT"}))
    ok(http.delete(f"{index}/vectors/1", headers={"If-Match": "*"}), 204)


def test_a_name_may_be_percent_encoded(server):
    ok(server.http.post("/indexes", json={"name": "v1.2", "dimension": 1}), 201)
    for method, path, status in [("GET", "v1%2E2", 200), ("GET", "v1%252E2", 404), ("DELETE", "%761%2e2", 204)]:
        with sent(server, head(method, f"/indexes/{path}")) as connection:
            assert response_on(connection).status_code == status


def test_an_asgi_message_may_leave_out_its_optional_fields():
    messages = [{"type": "http.request", "body": b"{}", "more_body": True}, {"type": "http.request"}]

    async def receive():
        return messages.pop(0)

    assert asyncio.run(receiving.read_json(receive, 0, Quota("bodies", 1), "a", None)) == b"{}"


def test_queries_with_nested_fields_can_be_gathered():
    class Nested(Query):
        more: dict

    values = [{"a": [[1]]}, {"a": [[1]]}, {"a": [[True]]}, {"b": [[1]]}]
    with Database(None) as database:
        database.create(NewIndex(name="a", dimension=1))
        plans = [QueryPlan(Target(database, "a"), Nested(vector=[0], more=value)) for value in values]
    assert len({plan.batch_key() for plan in plans}) == 3
