"""Ray, cut off from the outside. Benchmarks use this too.

A Ray node reaches for outside addresses when it starts. So Ray, the service and their clients all run in a
network namespace with nothing but loopback, with each such contact switched off, or they do not run at all.
"""

import fcntl
import os
import secrets
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]

# The namespace of process ids makes sure that nothing outlives the command. Its shell reaps orphans.
_UNSHARE = "unshare --user --map-root-user --net --pid --fork --kill-child --mount-proc".split()  # noqa: SIM905
_SHELL = ("sh", "-c", '"$@"; exit $?', "sh")
_OUTER_NETWORK = "SANDBOX_OUTER_NETWORK"
_NO_CLOUD_PROBE = "ray_bootstrap_config.yaml"  # Without it in HOME, the head asks the clouds' metadata services.
_SWITCHES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # One report is sent even when they are off.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or a node finds its own address through a public DNS server.
    "RAY_AUTH_MODE": "token",
}
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def obstacle():
    """Why there can be no sandbox here, or None."""
    if not shutil.which("unshare"):
        return "Ray only runs in a network namespace, and there is no unshare command to make one"
    probe = "import socket; print(*(name for _, name in socket.if_nameindex()))"
    made = subprocess.run([*_UNSHARE, sys.executable, "-c", probe], capture_output=True, text=True)
    if made.stdout.split() != ["lo"]:
        return f"Ray only runs in a network namespace with loopback alone, and got: {made.stderr or made.stdout}"
    return None


def run(*arguments, **options):
    """Run Python with these arguments in a sandbox. Takes the options of `subprocess.run`."""
    with tempfile.TemporaryDirectory(prefix="ray-") as home:  # Short, since it will hold Unix sockets.
        Path(home, _NO_CLOUD_PROBE).write_text("{}")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("RAY_", "PYTEST_")) and not name.lower().endswith("_proxy")
        }
        own = {
            _OUTER_NETWORK: _network(),
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path("~/.cache").expanduser()),
            "PYTHONPATH": os.pathsep.join(map(str, (ROOT / "service", ROOT))),
        }
        command = [*_UNSHARE, *_SHELL, sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=inherited | _SWITCHES | own, cwd=ROOT, **options)


def is_inside():
    return (
        _OUTER_NETWORK in os.environ
        and os.environ[_OUTER_NETWORK] != _network()
        and [name for _, name in socket.if_nameindex()] == ["lo"]
        and _SWITCHES.items() <= os.environ.items()
        and Path("~", _NO_CLOUD_PROBE).expanduser().exists()
    )


class Nodes:
    """A head and its workers. Each offers one core, so a shard on it has one thread."""

    def __init__(self, cluster):
        self._cluster = cluster

    @property
    def address(self):
        return self._cluster.address

    @property
    def workers(self):
        return list(self._cluster.worker_nodes)

    def add(self, **options):
        no_tpus = {"TPU": 0}  # A node that finds some asks the cloud's metadata service about them.
        return self._cluster.add_node(num_cpus=1, resources=no_tpus, object_store_memory=200_000_000, **options)

    def kill(self, node):
        """As when the machine fails: its shards die at the same moment."""
        shards = shard_processes(node)
        self._cluster.remove_node(node, allow_graceful=False)
        for process in shards:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def ray_nodes(count):
    if not is_inside():
        raise RuntimeError("refusing to start Ray outside its sandbox; see tests/cluster/sandbox.py")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    nodes = Nodes(cluster)
    try:
        quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
        nodes.add(include_dashboard=False, include_log_monitor=False, no_monitor=True, _system_config=quick_to_notice)
        for _ in range(count - 1):
            nodes.add()
        yield nodes
    finally:
        for node in reversed(cluster.list_all_nodes()):
            cluster.remove_node(node, allow_graceful=False)


def shard_processes(node=None):
    """Those of one node, or of all. Every Ray node is a child of this process."""
    parent = psutil.Process(node.all_processes["raylet"][0].process.pid if node else None)
    found = []
    for process in parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.name().startswith("ray::ShardActor") and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def _network():
    return str(Path("/proc/self/ns/net").readlink())
