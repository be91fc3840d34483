"""A server with an empty cache has the commonest kernels compiled before anyone asks."""

import os
import re
import subprocess
import sys

import psutil
import pytest

from knnd.server import compile_ahead, process_memory
from tests.servers import PATIENCE, SOURCE, Server

HELPER = r"compiling the commonest kernels in process (\d+)"
PROGRAM = """
import logging
from knnd.server.compile_ahead import compile_ahead
logging.basicConfig(level="INFO")
compile_ahead()
"""
# Or the other tests would starve the helper.
EAGER = "from knnd.server import compile_ahead as c; c._LOWEST_PRIORITY = 0; from knnd.cli import main; main()"


def test_first_calls_compile_nothing_and_the_next_start_needs_no_helper(tmp_path):
    cache = tmp_path / "cache"
    with Server(tmp_path, env={"KNND_CACHE_DIR": str(cache)}, launcher=(sys.executable, "-c", EAGER)) as server:
        server.wait_until(lambda: list(cache.glob("*/compiled-ahead")) and list(cache.glob("*/average-*[!k]")))
        assert not psutil.Process(server.process.pid).children()
        compiled = set(cache.glob("*/*-*"))
        server.http.post("/indexes", json={"name": "demo", "dimension": 2}).raise_for_status()
        server.http.post("/indexes/demo/vectors", json={"vectors": [[2, 3]], "labels": ["red"]}).raise_for_status()
        assert server.http.post("/indexes/demo/classify", json={"vector": [3, 4.5]}).json()["label"] == "red"
        assert set(cache.glob("*/*-*")) == compiled
        server.restart().stop()
        assert not re.search(HELPER, server.log)


def test_servers_share_one_helper_which_yields_to_them_and_ends_with_a_killed_one(tmp_path, monkeypatch):
    monkeypatch.setenv("KNND_CACHE_DIR", str(tmp_path))
    environment = os.environ | {"PYTHONPATH": str(SOURCE)}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], env=environment, stderr=subprocess.PIPE, text=True) as first:
        try:
            helper = psutil.Process(int(re.search(HELPER, first.stderr.readline())[1]))
            assert helper.nice() == 19
            monkeypatch.setattr(compile_ahead, "_run_helper", lambda: pytest.fail("a second helper"))
            compile_ahead.compile_ahead()
        finally:
            first.kill()
        assert first.communicate(timeout=PATIENCE)[1] == ""  # The helper holds this pipe open until it ends.
    assert not list(tmp_path.glob("*/rerank-*"))


@pytest.mark.parametrize("lack", ["a cache", "memory"])
def test_no_helper_starts_without(lack, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KNND_CACHE_DIR", str(tmp_path / "file" / "cache" if lack == "a cache" else tmp_path))
    if lack == "memory":
        monkeypatch.setattr(process_memory, "default_limit", lambda: 56 << 20)
    started = []
    monkeypatch.setattr(compile_ahead, "_run_helper", lambda: started.append(True))
    compile_ahead.compile_ahead()
    assert not started
