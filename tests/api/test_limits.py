import json
from contextlib import ExitStack

import numpy as np
import pytest

from knnd.errors import UnavailableError
from knnd.model import limits
from knnd.model.packed import pack
from knnd.server.worker_pools import Quota
from tests.api.answers import ok, refused
from tests.api.excess import POINTS, excessive_requests
from tests.api.wire import head, post, response_on, sent


def test_input_past_each_limit_is_refused(http, create_index, subtests):
    index = create_index(1)
    ok(http.post(f"{index}/vectors", json={"vectors": [[i] for i in range(POINTS)]}))
    for name, (path, body, status, cause) in excessive_requests(300_000).items():
        with subtests.test(name):
            refused(http.post(index + path, content=body), status, cause)
    assert ok(http.get(index))["count"] == POINTS


def test_input_at_the_limits_is_taken(http, create_index):
    index, vector = create_index(limits.DIMENSION), [0.123456789] * limits.DIMENSION
    metadata = {"a": [[]] * (limits.METADATA_BYTES // 3 - 3)}
    ok(http.post(f"{index}/vectors", json={"vectors": [vector], "metadata": [metadata]}))
    where = {"a": {"$nin": list(range(limits.FILTER_VALUES))}}
    assert ok(http.post(f"{index}/query", json={"vector": vector, "k": limits.K, "filter": where}))["neighbors"]


@pytest.mark.parametrize(
    ("method", "path", "limit"), [("POST", "vectors", limits.JSON_BODY_BYTES), ("PUT", "snapshot", limits.UPLOAD_BYTES)]
)
def test_a_declared_size_is_refused_before_the_body_is_sent(server, create_index, method, path, limit):
    with sent(server, head(method, f"{create_index()}/{path}", limit + 1, "expect: 100-continue")) as connection:
        refused(response_on(connection), 413)


@pytest.mark.parametrize(
    ("method", "target", "status", "cause"),
    [
        ("POST", "/import", 409, "mode=append"),
        ("POST", "/import?mode=append&metric=dot", 409, "cannot change"),
        ("POST", "/import?mode=append&algorithm=hnsw&recall=1", 422, "recall"),
        ("POST", "/import?mode=append&encoding=hex", 422, "encoding"),
        ("POST", "-new/import?metric=minkowski", 422, "needs p"),
        ("POST", "-new/import?shards=2", 422, "cluster"),
        ("PUT", "/snapshot", 409, "replace"),
        ("PUT", "!/snapshot", 422, "name"),
    ],
)
def test_bad_parameters_are_refused_before_the_file_is_sent(server, create_index, method, target, status, cause):
    index = create_index(1)
    ok(server.http.post(f"{index}/vectors", json={"vectors": [[1]]}))
    with sent(server, head(method, index + target, 1 << 30)) as connection:
        refused(response_on(connection), status, cause)


def test_a_body_of_undeclared_size_is_refused_at_the_limit(http, create_index):
    refused(http.post(f"{create_index()}/vectors", content=(b" " * (1 << 20) for _ in range(33))), 413, "32 MiB")


def test_a_write_past_the_memory_limit_is_refused_and_the_rest_goes_on(start_server):
    http = start_server("--memory-limit", "8MiB").http
    ok(http.post("/indexes", json={"name": "a", "dimension": 10}), 201)
    refused(http.post("/indexes/a/vectors", json={"vectors": pack(np.ones((100_000, 10)))}), 507, "memory")
    assert ok(http.post("/indexes/a/vectors", json={"vectors": pack(np.ones((10, 10)))}))["count"] == 10


def test_a_quota_refuses_what_is_too_much_and_recovers():
    quota = Quota("things", 3)
    with quota.holding(2), pytest.raises(UnavailableError), quota.holding(2):
        pytest.fail("admitted")
    with quota.holding(3):
        assert quota.used == 3


def test_a_full_lane_is_a_503_and_holds_up_no_other(start_server):
    server = start_server("--threads", 1, "--queue-limit", 1)
    http, places = server.http, 4  # Three threads and one waiting.
    ok(http.post("/indexes", json={"name": "a", "dimension": 1}), 201)
    ok(http.post("/indexes/a/vectors", json={"vectors": [[i] for i in range(1_000)]}))
    body = json.dumps({"ids": list(range(1_000)) * 2, "k": 999}).encode()
    request = post("/indexes/a/query/batch", body)
    with ExitStack() as unread:
        for _ in range(places):
            assert unread.enter_context(sent(server, request)).recv(12) == b"HTTP/1.1 200"
        response = http.post("/indexes/a/query/batch", content=body)
        assert (refused(response, 503), response.headers["retry-after"]) == ("overloaded", "1")
        ok(http.post("/indexes/a/query", json={"id": 0, "radius": 900}))
        ok(http.post("/indexes/a/vectors", json={"vectors": [[1]]}))
    server.wait_until(lambda: http.post("/indexes/a/vectors/list").is_success)
