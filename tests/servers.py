"""A real server in a process of its own, on loopback. Benchmarks and load tests use it too."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

SOURCE = Path(__file__).parents[1] / "service"
PATIENCE = 300  # Seconds; a first start compiles kernels, perhaps on a busy machine.


class Server:
    """Keeps its data and its log in `folder`. After a restart, `url` and `http` still reach it.

    `options` are flags of `knnd serve`; `env` adds variables; `launcher` stands for `python -m knnd`.
    """

    def __init__(self, folder, *options, env=None, launcher=(sys.executable, "-m", "knnd")):
        self.folder = Path(folder)
        self.data_dir = self.folder / "data"
        self.options = options
        self.env = env or {}
        self.launcher = launcher
        self.port = 0
        self.process = None
        self.http = None
        self._log_file = self.folder / "server.log"

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        """Of the latest start."""
        return self._log_file.read_text()

    def spawn(self):
        """Start the process and do not wait for it."""
        inherited = {name: value for name, value in os.environ.items() if not re.match("KNND_(?!CACHE_DIR)", name)}
        path = os.pathsep.join(filter(None, [str(SOURCE), os.environ.get("PYTHONPATH")]))
        command = [*self.launcher, "serve", "--port", self.port, "--data-dir", self.data_dir, *self.options]
        self._log_file.parent.mkdir(parents=True, exist_ok=True)
        with self._log_file.open("w") as log:
            env = inherited | {"PYTHONPATH": path} | self.env
            self.process = subprocess.Popen([*map(str, command)], env=env, stdout=log, stderr=log)
        return self

    def start(self, until="/ready"):
        self.spawn()
        try:
            self.port = int(self.wait_until(lambda: re.search(r"listening on http://\S+:(\d+)", self.log))[1])
            self.http = self.http or self.client(self.env.get("KNND_API_KEY"))
            self.wait_until(lambda: self.answers(until))
        except BaseException:
            self.kill()
            raise
        return self

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False, verify=False)

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self):
        """SIGKILL."""
        if self.process:
            self.process.kill()
            self.process.wait()

    @contextlib.contextmanager
    def paused(self):
        """SIGSTOP, until the block ends."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def restart(self, kill=False):
        self.kill() if kill else self.stop()
        return self.start()

    def wait_until_built(self, name):
        self.wait_until(lambda: not self.http.get(f"/indexes/{name}").raise_for_status().json()["building"])

    def close(self):
        self.kill()
        if self.http:
            self.http.close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.close()

    def answers(self, path):
        with contextlib.suppress(httpx.TransportError):
            return self.http.get(path).is_success

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (outcome := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"gave up on the server (exit code {self.process.poll()}):\n{self.log}")
            time.sleep(0.01)
        return outcome


def peak_rss(process):
    """The most bytes that it has had resident, shared memory included. Linux only."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) << 10


@contextlib.contextmanager
def temporary_server(*options):
    """Running, in a folder that is removed afterwards."""
    with tempfile.TemporaryDirectory() as folder, Server(folder, *options) as server:
        yield server
