"""What is particular to `knnd.open`: its directory is the server's, and HTTP's limits do not hold."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import knnd
from knnd.errors import ConflictError, UnavailableError
from knnd.model import limits
from tests.scenarios.brute_force import LABELS, METADATA, QUERIES, VECTORS
from tests.scenarios.mirror import assert_same
from tests.servers import PATIENCE, SOURCE, Server

# Leaves without `close`, while the index is being built.
WRITER = """
import os, signal, sys, time
import numpy as np
import knnd

path, algorithm, ending = sys.argv[1:]
database = knnd.open(path)
database.create("kept", 16, algorithm=algorithm)
database.write("kept", np.random.default_rng(0).normal(size=(60_000, 16)))
database.delete("kept", [0])
assert database.describe("kept")["building"]
time.sleep(0.3 if algorithm == "hnsw" else 0)
database.patch("kept", 1, {"last": True})
if ending == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
"""


def contents(door):
    return [door.describe("shop"), door.list_points("shop"), door.query_batch("shop", QUERIES)]


def test_a_directory_passes_between_open_and_serve(tmp_path):
    server = Server(tmp_path)
    with knnd.open(server.data_dir) as database:
        database.create("shop", 3, k=3)
        database.write("shop", VECTORS, labels=LABELS, metadata=METADATA)
        written = contents(database)
        assert server.spawn().process.wait(PATIENCE) == 1
        with pytest.raises(ConflictError) as refusal:
            knnd.open(server.data_dir)
        assert refusal.value.detail in server.log
        database.snapshot("shop")  # Those who were refused have disturbed nothing.
    with server, knnd.Client(server.url) as client:
        assert_same(contents(client), written)
        with pytest.raises(ConflictError):
            knnd.open(server.data_dir)
        client.delete("shop", [1, 2])
        client.configure("shop", scale="standard")
        served = contents(client)
    with knnd.open(str(server.data_dir)) as database:
        assert_same(contents(database), served)


@pytest.mark.parametrize(("algorithm", "ending"), [("hnsw", "exits"), ("kd_tree", "exits"), ("hnsw", "killed")])
def test_a_process_that_never_closes_loses_nothing(tmp_path, algorithm, ending):
    command = [sys.executable, "-c", WRITER, tmp_path, algorithm, ending]
    env = os.environ | {"PYTHONPATH": str(SOURCE)}
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert (ended.returncode, ended.stderr) == (-signal.SIGKILL if ending == "killed" else 0, "")
    with knnd.open(tmp_path) as database:
        stored = np.concatenate([page["vectors"] for page in database.pages("kept")])
        assert np.array_equal(stored, np.random.default_rng(0).normal(size=(60_000, 16))[1:])
        assert database.get("kept", 1)["metadata"] == {"last": True}


def test_a_relative_directory_stays_where_it_was_opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with knnd.open("data") as database:
        database.create("before", 1)
        monkeypatch.chdir(tmp_path / "data")
        database.create("after", 1)
        database.write("before", [[1]])
        database.snapshot("before")
    with knnd.open(tmp_path / "data") as database:
        assert {index["name"]: index["count"] for index in database.indexes()} == {"after": 0, "before": 1}


def test_a_closed_database_says_so():
    with knnd.open() as database:
        database.create("t", 1)
    database.close()
    assert database.ready() is False
    with pytest.raises(UnavailableError, match="closed"):
        database.describe("t")


def test_the_limits_of_http_do_not_apply():
    rows = limits.NEIGHBORS_PER_RESPONSE // 20 + 1
    with knnd.open() as database:
        database.create("line", 1)
        database.write("line", np.arange(20.0)[:, None])
        found = database.query_batch("line", np.zeros((rows, 1)), k=20)["ids"]
        assert found.shape == (rows, 20) and (found == np.arange(20)).all()
        database.create("wide", 1_024)
        wide = np.ones((limits.JSON_BODY_BYTES // 8_192 + 1, 1_024))
        assert database.write("wide", wide)["count"] == len(wide)


@pytest.mark.parametrize("ids", [None, [7, 3, 2**62], ["a", "é", "7"]])
@pytest.mark.parametrize("stored", [0, 3])
@pytest.mark.parametrize("queries", [0, 1, 4])
@pytest.mark.parametrize("options", [{}, {"k": 2}])
def test_a_batch_without_options_is_like_a_planned_one(ids, stored, queries, options):
    vectors = np.asfortranarray(np.random.default_rng(0).random((4, 2), np.float32))
    with knnd.open() as db:
        db.create("a", 2)
        written = db.write("a", vectors[:3], ids=ids)["ids"]
        if not stored:
            db.delete("a", ids=written)
        plain, planned = (db.query_batch("a", vectors[:queries], **options, **more) for more in ({}, {"exact": True}))
    assert list(plain) == list(planned)
    for name, column in plain.items():
        np.testing.assert_array_equal(column, planned[name], strict=True)
