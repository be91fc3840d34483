"""The blocking client's own connections, against a server that answers as proxies may."""

import os
import socket
import threading
from contextlib import contextmanager

import pytest

from knnd import Client
from knnd.client import ConnectionFailedError

BODY = b'{"indexes": []}'
SIZED = b"HTTP/1.1 200 OK\r\ncontent-length: 15\r\n\r\n" + BODY


@contextmanager
def answering(*replies):
    """Each reply goes to one connection, which is then closed."""

    def serve():
        for reply in replies:
            connection, _ = listener.accept()
            with connection:
                connection.recv(65_536)
                connection.sendall(reply)
            closed.release()

    closed = threading.Semaphore(0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        with Client(f"http://127.0.0.1:{listener.getsockname()[1]}", retries=0) as client:
            yield client, closed


@pytest.mark.parametrize(
    "reply",
    [
        SIZED,
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + SIZED,
        b"HTTP/1.0 200 OK\r\n\r\n" + BODY,
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\n"
        + BODY[:2]
        + b"\r\nd\r\n"
        + BODY[2:]
        + b"\r\n0\r\n\r\n",
    ],
)
def test_any_framing_is_read_and_a_closed_connection_is_not_used_again(reply):
    with answering(reply, reply) as (client, closed):
        assert client.indexes() == []
        closed.acquire()
        assert client.indexes() == []


@pytest.mark.parametrize("reply", [b"", SIZED[:-1], b"not HTTP at all"])
def test_a_broken_answer_is_a_lost_connection(reply):
    with answering(reply) as (client, _), pytest.raises(ConnectionFailedError) as caught:
        client.indexes()
    assert caught.value.sent


def test_a_forked_process_opens_a_connection_of_its_own(monkeypatch):
    def serve():
        for reply in (SIZED, SIZED.replace(b"15", b"16").replace(b"[]", b"[1]")):
            connections.append(listener.accept()[0])
            connections[-1].recv(65_536)
            connections[-1].sendall(reply)

    connections = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        with Client(f"http://127.0.0.1:{listener.getsockname()[1]}", retries=0, timeout=2) as client:
            assert client.indexes() == []
            monkeypatch.setattr(os, "getpid", lambda: -1)
            assert client.indexes() == [1]
    for connection in connections:
        connection.close()
