"""Two servers behind nginx, with the configuration that compose.yaml uses, are restarted in turn under Locust."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.ports import accepts, free_port
from tests.servers import PATIENCE, Server

ROOT = Path(__file__).parents[2]
NGINX = shutil.which("nginx", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
ROUNDS = int(os.environ.get("KNND_TEST_ROLLING_ROUNDS", "1"))


@contextmanager
def proxy(folder, first, second):
    """Only the addresses and the folder differ from the container's."""
    port = free_port()
    text = (ROOT / "deploy/nginx.conf").read_text()
    for old, new in {
        "/tmp/": f"{folder}/",
        "listen 8080": f"listen 127.0.0.1:{port}",
        "server-a:8000": f"127.0.0.1:{first.port}",
        "server-b:8000": f"127.0.0.1:{second.port}",
    }.items():
        assert old in text
        text = text.replace(old, new)
    (folder / "nginx.conf").write_text(text)

    def is_listening():
        assert nginx.poll() is None
        return accepts(port)

    command = [NGINX, "-c", folder / "nginx.conf", "-e", "stderr", "-g", "daemon off; master_process off;"]
    with subprocess.Popen(command) as nginx:
        try:
            first.wait_until(is_listening)
            yield f"http://127.0.0.1:{port}"
        finally:
            nginx.kill()


@contextmanager
def locust(url, log_file):
    """Reads and writes whose answers are checked, until the block ends. Any failure fails it."""
    options = ["--headless", "--only-summary", "--users=8", "--spawn-rate=8", "--run-time=600", "--stop-timeout=30"]
    command = [sys.executable, "-m", "locust", "-f", "load_tests/locustfile.py", f"--host={url}", *options]
    with (
        log_file.open("w") as log,
        subprocess.Popen([*command, "Mixed", "Geocoding"], cwd=ROOT, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()
    report = log_file.read_text()
    print(report)
    assert process.returncode == 0
    assert re.search(r"Aggregated +\d+ +0\(0\.00%\)", report)


def writes_answered(server):
    counted = re.search(
        r'^knnd_requests_total\{route="write_vectors",status="200"\} (\S+)', server.http.get("/metrics").text, re.M
    )
    return float(counted[1]) if counted else 0


@pytest.mark.skipif(NGINX is None, reason="nginx is not installed")
def test_no_request_fails_while_each_server_is_restarted(postgres, tmp_path):
    url = postgres.url(postgres.new_database())

    def wait_until_busy(server):
        server.wait_until(lambda: writes_answered(server) >= 20 or load.poll() is not None)
        assert load.poll() is None, (tmp_path / "locust.log").read_text()

    with (
        Server(tmp_path / "a", "--database", url) as first,
        Server(tmp_path / "b", "--database", url) as second,
        proxy(tmp_path, first, second) as address,
        locust(address, tmp_path / "locust.log") as load,
    ):
        for _ in range(ROUNDS):
            wait_until_busy(first)
            for server in (first, second):
                assert server.stop() == 0
                server.start()
        wait_until_busy(second)


def test_a_server_that_stops_refuses_new_connections_and_answers_on_an_open_one(postgres, tmp_path):
    with Server(tmp_path, "--database", postgres.url(postgres.new_database())) as server:
        server.process.terminate()
        server.wait_until(lambda: not accepts(server.port))
        answer = server.http.get("/health")
        assert (answer.status_code, answer.headers["connection"]) == (200, "close")
        assert server.process.wait(PATIENCE) == 0
