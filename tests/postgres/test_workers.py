"""`--workers`: several servers on one port."""

import os
import signal
import socket
import time
from contextlib import suppress

import httpx
import psutil
import pytest

from knnd.server.config import ServerConfig
from knnd.server.workers.supervisor import shares
from tests.metrics import scrape
from tests.servers import PATIENCE, Server
from tests.waiting import eventually

KEY = "the-key"


def two_workers(postgres, folder, *options):
    url = postgres.url(postgres.new_database())
    return Server(folder, "--database", url, "--workers", 2, *options, env={"KNND_API_KEY": KEY})


@pytest.fixture(scope="module")
def server(postgres, tmp_path_factory):
    with two_workers(postgres, tmp_path_factory.mktemp("workers"), "--memory-limit", "1GiB") as server:
        for name in ("a", "b"):
            server.http.post("/indexes", json={"name": name, "dimension": 2}).raise_for_status()
            server.http.post(f"/indexes/{name}/vectors", json={"vectors": [[0, 0], [1, 1]]}).raise_for_status()
        yield server
        server.stop()


def workers_of(server):
    return psutil.Process(server.process.pid).children()


def client_of(server, worker):
    """A client whose connection has reached that worker."""
    for _ in range(200):
        client = server.client(KEY)
        port = client.get("/health").extensions["network_stream"].get_extra_info("client_addr")[1]
        if any(connection.raddr and connection.raddr.port == port for connection in worker.net_connections()):
            return client
        client.close()
    raise AssertionError("the worker gets no connections")


def query(client):
    return client.post("/indexes/a/query", json={"vector": [0, 0], "k": 1}).raise_for_status().json()


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_write_to_one_worker_is_seen_by_the_other(server):
    first, second = (client_of(server, worker) for worker in workers_of(server))
    for step in range(10):
        first.post("/indexes/b/vectors", json={"ids": [0], "vectors": [[step, 5]]}).raise_for_status()
        assert second.get("/indexes/b/vectors/0").json()["vector"] == [step, 5]
        first, second = second, first


def test_each_worker_gives_the_metrics_of_all(server):
    workers = workers_of(server)
    clients = [client_of(server, worker) for worker in workers]
    before = scrape(server.http).get(("knnd_requests_total", "query", "200"), 0)
    for client, count in zip(clients, (3, 4), strict=True):
        for _ in range(count):
            query(client)
    for client in clients:
        metrics = scrape(client)
        assert metrics["knnd_requests_total", "query", "200"] == before + 7
        assert metrics["knnd_request_seconds_count", "query"] == before + 7
        assert metrics["knnd_index_points", "a"] == 2
        assert metrics["knnd_index_up", "a"] == 1
        assert metrics["knnd_workers",] == 2
        assert metrics["knnd_memory_limit_bytes",] == 1 << 30
        assert metrics["process_resident_memory_bytes",] > 1.5 * min(worker.memory_info().rss for worker in workers)


def test_a_scoped_key_sees_only_its_indexes_in_the_metrics(server):
    made = server.http.post("/keys", json={"indexes": ["a"], "access": "metrics"})
    metrics = scrape(server.client(made.raise_for_status().json()["key"]))
    assert {key[1] for key in metrics if key[0].startswith("knnd_index_")} == {"a"}


def test_a_worker_that_hangs_does_not_stop_the_metrics(server):
    hanging, other = workers_of(server)
    query(client_of(server, hanging))
    client = client_of(server, other)
    before = scrape(client)
    hanging.suspend()
    try:
        during = scrape(client)
    finally:
        hanging.resume()
    assert during["knnd_workers",] == 1
    assert during["knnd_requests_total", "query", "200"] == before["knnd_requests_total", "query", "200"]
    server.wait_until(lambda: scrape(client)["knnd_workers",] == 2)


def test_a_dead_worker_is_replaced_while_the_other_answers_and_no_count_falls(server):
    doomed, other = workers_of(server)
    query(client_of(server, doomed))
    client = client_of(server, other)
    counted = scrape(client)["knnd_requests_total", "query", "200"]
    doomed.kill()
    server.wait_until(lambda: scrape(client)["knnd_worker_deaths_total",] == 1)
    while scrape(client)["knnd_workers",] < 2:
        with server.client(KEY) as newcomer:
            query(newcomer)
        counted += 1
        time.sleep(0.1)
    (replacement,) = set(workers_of(server)) - {other}
    assert query(client_of(server, replacement))["neighbors"][0]["id"] == 0
    assert scrape(client)["knnd_requests_total", "query", "200"] == counted + 1


def test_the_metrics_tell_how_long_the_database_has_been_silent(server, postgres):
    def silence():
        return scrape(server.http)["knnd_database_silence_seconds",]

    postgres.pause()
    try:
        time.sleep(1)
        assert silence() >= 1
    finally:
        postgres.resume()
    server.wait_until(lambda: silence() < 1 and server.answers("/ready"))


def test_a_second_server_cannot_join_the_port(server, postgres, tmp_path):
    second = two_workers(postgres, tmp_path)
    second.port = server.port
    assert second.spawn().process.wait(PATIENCE) == 1
    assert "cannot listen on" in second.log


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_all_after_the_requests_under_way(postgres, tmp_path, number):
    with two_workers(postgres, tmp_path) as server, socket.create_connection(("127.0.0.1", server.port)) as slow:
        workers, body = workers_of(server), b'{"name": "late", "dimension": 2}'
        head = f"POST /indexes HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {KEY}\r\n"
        slow.sendall(f"{head}content-length: {len(body)}\r\n\r\n".encode())
        os.kill(server.process.pid, number)
        server.wait_until(lambda: not server.answers("/health"))
        slow.sendall(body)
        assert slow.recv(4096).startswith(b"HTTP/1.1 201")
        assert server.process.wait(PATIENCE) == 0
        assert all(map(has_ended, workers))
        assert "WARNING" not in server.log
        assert "Traceback" not in server.log


def test_workers_do_not_outlive_their_supervisor(postgres, tmp_path):
    with two_workers(postgres, tmp_path) as server:
        workers = workers_of(server)
        server.kill()
        eventually(lambda: all(map(has_ended, workers)), seconds=60)
        with pytest.raises(httpx.ConnectError):
            server.http.get("/health")


def test_a_database_that_refuses_ends_the_start_with_one_message(postgres, tmp_path):
    server = Server(tmp_path, "--database", postgres.url("missing"), "--workers", 2).spawn()
    assert server.process.wait(PATIENCE) == 1
    assert server.log.count('"missing" does not exist') == 1
    assert "Traceback" not in server.log


def test_a_worker_that_dies_before_any_serves_ends_the_start(postgres, tmp_path):
    server = two_workers(postgres, tmp_path).spawn()
    server.wait_until(lambda: len(workers_of(server)) == 2)
    doomed, other = workers_of(server)
    doomed.kill()
    assert server.process.wait(PATIENCE) == 1
    assert "a worker ended with status -9" in server.log
    assert has_ended(other)


@pytest.mark.parametrize(("threads", "expected"), [(8, [2, 3, 3]), (2, [1, 1, 1])])
def test_memory_and_threads_are_shared_out(threads, expected):
    config = ServerConfig(database="postgresql://localhost/x", workers=3, threads=threads, memory_limit="3GiB")
    assert [(share.memory_limit, share.threads) for share in shares(config)] == [(1 << 30, each) for each in expected]
