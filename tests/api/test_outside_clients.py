"""Other people's HTTP clients, and nginx, at their defaults. Those that the machine lacks are skipped."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.ports import accepts, free_port

PROGRAMS = Path(__file__).parent / "clients"
POINTS = 20_000
# Only `proxy_pass` affects requests. The rest keeps nginx in the test's folder and process.
NGINX = """
daemon off; master_process off; pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server { listen 127.0.0.1:%d; location / { proxy_pass %s; } }
}
"""


def installed(program):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return shutil.which(program, path=path) or pytest.skip(f"{program} is not installed")


def run(*command):
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return subprocess.run(command, env=direct, check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout


def java(calls):
    installed("javac")  # Running a source file takes a whole JDK.
    return run(installed("java"), PROGRAMS / "Calls.java", *sum(calls, ()))


def node(calls):
    if run(installed("node"), "-p", "typeof fetch").strip() != "function":
        pytest.skip("this Node has no fetch")
    return run(installed("node"), PROGRAMS / "calls.mjs", *sum(calls, ()))


def curl(calls, version="--http2"):
    if version == "--http2" and "HTTP2" not in run(installed("curl"), "--version"):
        pytest.skip("this curl has no HTTP/2")
    start = installed("curl"), "-sS", version, "-w", "\t%{http_code}\n"
    return "".join(run(*start, "-X", method, url, "--data-binary", f"@{file}") for method, url, file in calls)


def check_every_kind_of_call(client, url, name, folder):
    index = f"/indexes/{name}"
    labels = ["red", "blue"] * (POINTS // 2)
    steps = [
        ("POST", "/indexes", {"name": name, "dimension": 1}),
        ("POST", f"{index}/vectors", {"vectors": [[i] for i in range(POINTS)], "labels": labels}),
        ("POST", f"{index}/query", {"vector": [3.25], "k": 2}),
        ("POST", f"{index}/vectors/list", {"filter": {"label": "blue"}, "limit": 2}),
        ("PATCH", index, {"k": 7}),
        ("PATCH", f"{index}/vectors/3", {"metadata": {"seen": True}}),
        ("POST", f"{index}/query/batch", {"vectors": [[0]] * 20, "k": 10_000}),
        ("POST", f"{index}/import?mode=append&label=label", "x,label\n-1.5,green\n-2.5,green\n"),
        ("POST", f"{index}/classify", {"vector": [-2], "k": 2}),
    ]
    calls = []
    for number, (method, path, body) in enumerate(steps):
        (file := folder / f"body-{number}").write_text(body if isinstance(body, str) else json.dumps(body))
        calls.append((method, url + path, file))
    texts, statuses = zip(*(line.rsplit("\t", 1) for line in client(calls).splitlines()), strict=True)
    assert statuses == ("201", *["200"] * 8), [text[:200] for text in texts]
    created, written, found, page, changed, point, batch, _, classified = map(json.loads, texts)
    assert (created["name"], written["count"], changed["k"]) == (name, POINTS, 7)
    assert [(each["id"], each["distance"]) for each in found["neighbors"]] == [(3, 0.25), (4, 0.75)]
    assert (page["ids"], page["total"]) == ([1, 3], POINTS // 2)
    assert point["metadata"] == {"label": "blue", "seen": True}
    assert batch["ids"] == [list(range(10_000))] * 20
    assert classified["label"] == "green"


@pytest.mark.parametrize("client", [java, node, curl])
def test_a_client_at_its_defaults(server, new_name, tmp_path, client):
    check_every_kind_of_call(client, server.url, new_name(), tmp_path)


def test_through_a_default_nginx(server, new_name, tmp_path):
    port = free_port()
    (tmp_path / "nginx.conf").write_text(NGINX % (port, server.url))

    def is_listening():
        assert nginx.poll() is None
        return accepts(port)

    with subprocess.Popen([installed("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            server.wait_until(is_listening)
            url = f"http://127.0.0.1:{port}"
            check_every_kind_of_call(lambda calls: curl(calls, "--http1.1"), url, new_name(), tmp_path)
        finally:
            nginx.kill()
