"""Retries and errors, against a scripted server on loopback."""

import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from knnd import Client
from knnd.client import ConnectionFailedError
from knnd.errors import InvalidInputError, KnndError, UnavailableError
from tests.servers import SOURCE

HANG_UP = None
WRITTEN = 200, {"ids": [1], "count": 1}


@pytest.fixture
def scripted():
    """Takes the answers to give; returns a client and the list of request bodies so far."""
    answers, seen = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            seen[-1]["key"] = self.headers["idempotency-key"]
            if answer := answers.pop(0):
                self.send_response(answer[0])
                self.end_headers()
                self.wfile.write(json.dumps(answer[1]).encode())

    def start(*script):
        answers.extend(script)
        return client, seen

    with (
        HTTPServer(("127.0.0.1", 0), Handler) as server,
        Client(f"127.0.0.1:{server.server_port}", retries=1) as client,
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield start
        server.shutdown()


def problem(status, code):
    return status, {"code": code, "detail": code}


@pytest.mark.parametrize("failure", [HANG_UP, problem(503, "stopping"), (502, "<html>")])
def test_a_write_is_repeated_under_its_own_key(scripted, failure):
    client, seen = scripted(failure, WRITTEN, failure, failure)
    assert client.write("a", [[1]])["count"] == 1
    with pytest.raises(KnndError):
        client.write("a", [[1]])
    first, again, second, second_again = (body["key"] for body in seen)
    assert first == again != second == second_again


def test_what_the_server_never_began_is_repeated_a_bounded_number_of_times(scripted):
    client, seen = scripted(problem(503, "overloaded"), WRITTEN, *[problem(503, "overloaded")] * 2)
    assert client.write("a", [[1]])["count"] == 1
    with pytest.raises(UnavailableError):
        client.write("a", [[1]])
    assert len(seen) == 4


def test_a_batch_with_too_many_neighbours_is_halved(scripted):
    halves = (200, {"values": [1], "exact": True}), (200, {"values": [2], "exact": False})
    client, seen = scripted(problem(422, "too_many_neighbors"), *halves)
    result = client.regress_batch("a", ids=[7, 8], radius=1)
    assert (result["values"].tolist(), result["exact"]) == ([1, 2], False)
    assert [body["ids"] for body in seen] == [[7, 8], [7], [8]]


def test_no_server_is_an_error_that_keeps_secrets():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        client = Client(f"http://me:secret@127.0.0.1:{unlistening.getsockname()[1]}", retries=0)
        with pytest.raises(ConnectionFailedError, match=r"cannot reach a server at http://127\.0") as caught:
            client.indexes()
        assert not caught.value.sent and not client.ready()
    with pytest.raises(InvalidInputError) as caught:
        Client(api_key="sec\nret")
    assert "sec" not in str(caught.value)


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from knnd import Client, AsyncClient", "numba fastapi numpy pydantic"),
        ("import knnd.cli", "httpx numpy rich pydantic"),
        ("import knnd.server.run", "httpx"),
    ],
)
def test_imports_stay_light(statement, unwanted):
    check = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", check], cwd=SOURCE, capture_output=True, text=True, check=True)
    assert not set(unwanted.split()) & set(loaded.stdout.split())


def test_arrays_and_lists_take_one_request(scripted):
    client, seen = scripted(WRITTEN, WRITTEN)  # The scripted server would refuse a GET.
    client.write("a", [[1.0, 2.0]])
    client.write("a", np.ones((1, 2)))
    assert len(seen) == 2
