"""Callers that race each other, through one server."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from knnd import Client
from knnd.errors import ConflictError, InvalidInputError, TooLargeError
from knnd.model import limits
from tests.api.answers import ok, refused

CALLERS = 6


@pytest.fixture
def client(server):
    with Client(server.url, chunk_bytes=5_000) as client:
        yield client


@pytest.fixture
def name(create_index):
    return create_index().rpartition("/")[2]


def together(work):
    with ThreadPoolExecutor(CALLERS) as threads:
        return list(threads.map(work, range(CALLERS)))


def test_each_driver_is_claimed_once(client, name):
    client.write(name, np.random.default_rng(0).random((100, 2)))

    def dispatch(me):
        claimed = []
        while found := client.query(name, [0, 0], k=1, filter={"rider": None})["neighbors"]:
            driver = found[0]["id"]
            claimed += [driver] * client.update(name, {"rider": me}, ids=[driver], filter={"rider": None})
        return claimed

    claims = sorted((driver, me) for me, claimed in enumerate(together(dispatch)) for driver in claimed)
    assert claims == [(driver, each["rider"]) for driver, each in enumerate(client.list_points(name)["metadata"])]


def test_no_reader_sees_a_mixed_or_missing_document(client, name):
    def replace(version):
        size = 100 + version % 7  # Past `chunk_bytes`.
        ids, metadata = [f"{version % 3}-{part}" for part in range(size)], [{"doc": "a", "v": version}] * size
        client.write(name, np.ones((size, 2)), ids=ids, metadata=metadata, replace={"doc": "a"})

    def write_or_read(me):
        for turn in range(30):
            if me < 2:
                replace(2 * turn + me)
                continue
            found = client.query(name, [0, 0], k=500, include=["metadata"])["neighbors"]
            [version] = {each["metadata"]["v"] for each in found}
            assert len(found) == 100 + version % 7

    replace(0)
    together(write_or_read)


def test_no_late_ping_overwrites_a_newer_one(client, name):
    def ping(me):
        for seen in random.Random(me).sample(range(me, 180, CALLERS), 30):
            client.write(name, [[seen, 0]], ids=[1], metadata=[{"seen": seen}], if_newer="seen", on_conflict="skip")
            assert client.get(name, 1)["vector"][0] >= seen

    together(ping)
    assert client.get(name, 1)["metadata"] == {"seen": 179}


def test_a_large_conditional_write_keeps_its_meaning(client, name, monkeypatch):
    client.write(name, [[0, 0]], ids=[1_999])
    write = {"vectors": np.ones((2_000, 2)), "ids": np.arange(2_000), "only": "new"}
    with pytest.raises(ConflictError, match="1999"):
        client.write(name, **write)
    monkeypatch.setattr(limits, "JSON_BODY_BYTES", 10_000)
    with pytest.raises(TooLargeError, match="is one request"):
        client.write(name, **write)
    assert client.describe(name)["count"] == 1
    for _ in range(2):
        result = client.write(name, **write, on_conflict="skip", idempotency_key="load")
        assert (result["ids"].tolist(), result["skipped"].tolist()) == (list(range(1_999)), [1_999])
    with pytest.raises(InvalidInputError, match="another request"):
        client.write(name, np.zeros((2_000, 2)), idempotency_key="load")


def test_a_repeated_patch_or_delete_of_one_point_changes_nothing(http, create_index):
    path = f"{create_index()}/vectors"
    ok(http.post(path, json={"vectors": [[1, 1]]}))
    for _ in range(2):
        ok(http.patch(f"{path}/0", json={"metadata": {"n": 1}}, headers={"Idempotency-Key": "patch"}))
        assert http.delete(f"{path}/0", headers={"Idempotency-Key": "delete"}).status_code == 204
        ok(http.post(path, json={"vectors": [[2, 2]], "ids": [0]}))
    assert ok(http.get(f"{path}/0"))["metadata"] == {}
    for key in ("delete", "x" * 256, ""):
        refused(http.delete(f"{path}/1", headers={"Idempotency-Key": key}))
