"""A real server is killed at random moments. KILL_ROUNDS and KILL_SEED give a longer or another run."""

import contextlib
import multiprocessing
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pytest

from tests.index.crash_clients import IndexWriter, PointWriter, RetryingWriter, listed
from tests.index.eager_server import serve_eagerly
from tests.servers import Server

ROUNDS, SEED = int(os.environ.get("KILL_ROUNDS", 5)), int(os.environ.get("KILL_SEED", 0))


class ForkedServer(Server):
    """Forked from a process that has the imports behind it, which makes a round several times quicker."""

    def spawn(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["pytest", serve_eagerly.__module__])
        self._log_file.write_text("")
        self.process = context.Process(target=serve_eagerly, args=[self.data_dir, self.port, self._log_file])
        self.process.start()
        self.process.wait, self.process.poll = self.process.join, partial(getattr, self.process, "exitcode")
        return self


def until_killed(server, step):
    with server.client() as http, contextlib.suppress(httpx.TransportError):
        while True:
            step(http)


def take_snapshot(http):
    for name in ("narrow", "wide", "retried"):
        http.post(f"/indexes/{name}/snapshot").raise_for_status()


def query(http):
    answer = http.post("/indexes/narrow/query", json={"vector": [0, 0], "k": 500}).raise_for_status().json()
    assert len({neighbor["id"] for neighbor in answer["neighbors"]}) == len(answer["neighbors"])


def prepared_writers(http):
    for name, dimension in (("narrow", 2), ("wide", 8_192), ("retried", 2)):
        http.post("/indexes", json={"name": name, "dimension": dimension, "algorithm": "kd_tree"}).raise_for_status()
    writers = [PointWriter("narrow", 10 * SEED + number, dimension=2, batch=20) for number in range(3)]
    writers.append(PointWriter("wide", SEED, dimension=8_192, batch=17))  # Too large for a row of the log.
    writers.append(RetryingWriter("retried"))
    for writer in writers * 10:  # Whatever has to be compiled is compiled before the first kill.
        writer.step(http)
    backup = http.get("/indexes/narrow/snapshot").content
    return [*writers, IndexWriter("passing", SEED, backup, listed(http, "/indexes/narrow", None))]


def test_every_acknowledged_write_survives_and_none_is_half_applied(tmp_path):
    rng, unfinished, recoveries = random.Random(SEED), 0, 0
    with ForkedServer(tmp_path) as server, ThreadPoolExecutor(8) as pool:
        writers = prepared_writers(server.http)
        for _ in range(ROUNDS):
            steps = [*(writer.step for writer in writers), query, *[take_snapshot][: rng.randrange(2)]]
            acknowledged = sum(writer.acknowledged for writer in writers)
            clients = [pool.submit(until_killed, server, step) for step in steps]
            while sum(writer.acknowledged for writer in writers) < acknowledged + 5 and not any(
                c.done() for c in clients
            ):
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.3))
            server.kill()
            for client in clients:
                client.result()
            unfinished += any(server.data_dir.rglob("*.partial"))
            if rng.random() < 0.4:
                server.spawn()
                time.sleep(rng.uniform(0, 0.4))
                server.kill()
                recoveries += "ready" not in server.log
            server.start()
            for writer in writers:
                writer.check(server.http)
    acknowledged = sum(writer.acknowledged for writer in writers)
    print(f"{ROUNDS} kills under load ({unfinished} inside a file), {recoveries} in recovery; {acknowledged} writes")


def test_a_second_server_on_the_same_directory_is_refused(server):
    second = Server(server.data_dir.parent / "second")
    second.data_dir = server.data_dir
    with pytest.raises(RuntimeError, match=r"(?s)exit code [1-9].*in use by another knnd server"):
        second.start()
    assert server.http.get("/ready").is_success
