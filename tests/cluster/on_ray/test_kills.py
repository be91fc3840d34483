"""Shards, a node and the HTTP process are killed under load, on a real cluster."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import pytest

from knnd.model import packed
from tests.api.answers import ids_of, nearest, ok, refused
from tests.cluster.sandbox import shard_processes
from tests.index.crash_clients import listed
from tests.servers import Server
from tests.waiting import eventually

FIXED = np.random.default_rng(0).integers(0, 6, (600, 2)).astype(float)  # Many to a place, so ties decide.
BATCH = 12


class Load:
    """Writers replace their own batch, far from the fixed points, with ever newer versions. Readers check both."""

    def __init__(self, server, index):
        self.server, self.index = server, index
        self.acknowledged = [-1, -1]
        self.successes = [0, 0, 0, 0]
        self.stopping = threading.Event()

    def __enter__(self):
        self.threads = ThreadPoolExecutor()
        steps = [self.writes(0), self.writes(1), self.reads(0), self.reads(1)]
        self.clients = [self.threads.submit(self.run, *client) for client in enumerate(steps)]
        return self

    def __exit__(self, *error):
        self.stopping.set()
        for client in self.clients:
            client.result()

    def wait_for_progress(self):
        goal = [count + 15 for count in self.successes]
        eventually(lambda: min(np.subtract(self.successes, goal)) >= 0 or any(each.done() for each in self.clients))

    def run(self, number, steps):
        """Each step is a request and what to do with its answer. The only failure allowed is being unavailable."""
        with self.server.client() as http:
            for path, body, accept in itertools.takewhile(lambda _: not self.stopping.is_set(), steps):
                try:
                    response = http.post(f"{self.index}/{path}", json=body)
                except httpx.TransportError:
                    response = None
                if response is None or response.status_code == 503:
                    self.stopping.wait(0.1)
                else:
                    accept(ok(response))
                    self.successes[number] += 1

    def writes(self, owner):
        ids = [1_000 * (owner + 1) + number for number in range(BATCH)]
        for version in itertools.count():
            body = {"ids": ids, "vectors": [[1_000 * (owner + 1), 0]] * BATCH, "labels": [version] * BATCH}
            yield "vectors", body, lambda _, version=version: self.acknowledged.__setitem__(owner, version)

    def reads(self, owner):
        for query in itertools.cycle(FIXED[:50] + 0.5):
            expected, least = nearest(FIXED, query[None], 40)[0][0].tolist(), self.acknowledged[owner]

            def is_exact(answer, expected=expected):
                assert ids_of(answer) == expected

            def is_whole_and_fresh(answer, least=least):
                versions = [neighbor["label"] for neighbor in answer["neighbors"]]
                assert versions == versions[:1] * BATCH
                assert max(versions, default=-1) >= least
                assert ids_of(answer) == sorted(ids_of(answer))

            yield "query", {"vector": query.tolist(), "k": 40}, is_exact
            yield "query", {"vector": [1_000 * (owner + 1), 0], "radius": 1}, is_whole_and_fresh


def test_no_write_is_lost_and_no_answer_is_wrong(server, http, nodes, create_index):
    index = create_index()
    ok(http.post(f"{index}/vectors", json={"vectors": packed.pack(FIXED), "labels": [0] * len(FIXED)}))
    [worker] = nodes.workers

    def kill_the_server():
        shards = shard_processes()
        server.restart(kill=True)
        assert not psutil.wait_procs(shards, 60)[1], "Ray ends the shards of a dead server"
        assert len(shard_processes()) == 3
        assert len(shard_processes(worker)) in (1, 2), "the shards are spread over both nodes"

    with Load(server, index) as load:
        for kill in (kill_the_server, lambda: shard_processes()[0].kill(), lambda: nodes.kill(worker)):
            load.wait_for_progress()
            ok(http.post(f"{index}/snapshot"))
            load.wait_for_progress()
            kill()
        load.wait_for_progress()
    stored = listed(http, index, None)
    assert len(stored) == len(FIXED) + 2 * BATCH
    for owner, version in enumerate(load.acknowledged):
        assert stored[1_000 * (owner + 1)][1] >= version
    assert server.log.count("is back") >= 2
    assert "Traceback" not in server.log


def test_more_shards_than_the_nodes_could_hold_are_refused(http, new_name):
    if psutil.virtual_memory().total > 30 << 30:
        pytest.skip("this machine has room for any number")
    refused(http.post("/indexes", json={"name": new_name(), "dimension": 1, "shards": 256}), 422, "shards at most")


@pytest.mark.parametrize(("address", "cause"), [("local", "HOST:PORT"), ("no-port", "cannot join")])
def test_a_bad_address_ends_the_server_with_a_message(tmp_path, address, cause):
    server = Server(tmp_path, "--cluster", address).spawn()
    assert server.process.wait(60) != 0
    assert cause in server.log
    assert "Traceback" not in server.log


def test_a_clean_stop_ends_the_shards(server):
    """Last, since it stops the shared server."""
    ok(server.http.post("/indexes", json={"name": "kept", "dimension": 1, "shards": 3}), 201)
    ok(server.http.post("/indexes/kept/vectors", json={"vectors": [[1], [2], [3]]}))
    shards = shard_processes()
    assert server.stop() == 0
    assert "Traceback" not in server.log
    assert not psutil.wait_procs(shards, 60)[1]
