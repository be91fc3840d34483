"""Starting and stopping the service."""

import gc
import logging
import os
import resource
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import FrameType

import uvicorn

from knnd.engine.database import Database
from knnd.errors import UnavailableError
from knnd.learning import voting
from knnd.resources import threads
from knnd.server import process_memory
from knnd.server.access import Guard
from knnd.server.app import create_app
from knnd.server.config import ServerConfig
from knnd.server.fast_path.connection import Connection
from knnd.server.json import json_parse, json_stream
from knnd.server.observability import logs
from knnd.server.service import Service
from knnd.server.worker_pools import open_pools
from knnd.store.memory.store import MemoryStore
from knnd.store.protocol import State, Store

log = logging.getLogger(__name__)

# A search gives up the GIL several times, and each time may wait this long for a busy thread to return it.
_SWITCH_SECONDS = 0.0005
_TICKS_PER_CHECK = 5


def serve(config: ServerConfig) -> None:
    """Run until SIGTERM or SIGINT."""
    logs.configure(config)
    _prepare_process()
    threads.set_threads(config.threads)
    with _listen(config) as listener, _stores(config) as new_store:
        database = Database(
            config.data_dir,
            config.memory_limit or process_memory.default_limit(),
            new_store,
            has_cluster=config.cluster is not None,
        )
        process_memory.keep_within_bound(database.budget)
        try:
            lanes = open_pools(threads.thread_count(), config.queue_limit, has_cluster=config.cluster is not None)
            service = Service(database, lanes, Guard(config))
            server = _Server(service, config)
            threading.Thread(target=_load, args=[service], name="knnd-load", daemon=True).start()
            host, port = listener.getsockname()[:2]
            log.info("listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
            server.run([listener])
        finally:
            database.close()
    log.info("stopped")


class _Server(uvicorn.Server):
    def __init__(self, service: Service, config: ServerConfig) -> None:
        self._options = config
        super().__init__(
            uvicorn.Config(
                create_app(service),
                http=Connection,
                ws="none",
                lifespan="off",
                interface="asgi3",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=int(config.stall_timeout) + 1,
                timeout_graceful_shutdown=int(config.shutdown_timeout / 2) or 1,
            )
        )

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_CHECK == 0:
            for connection in list(self.server_state.connections):
                assert isinstance(connection, Connection)
                connection.close_if_stalled(self._options.stall_timeout)
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, this does not raise the signal again, which would end the process before its snapshots."""
        if not self.should_exit:
            deadline = threading.Timer(self._options.shutdown_timeout, _exit_now)
            deadline.daemon = True
            deadline.start()
        elif sig == signal.SIGINT:
            _exit_now()
        self.should_exit = True


def _exit_now() -> None:
    log.warning("stopping with work under way; every acknowledged write is on disk")
    os._exit(0)


def _prepare_process() -> None:
    os.umask(0o077)
    process_memory.return_large_blocks()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(50_000)  # More objects than a slice of JSON has, so that parsing does not set off collections.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))


@contextmanager
def _stores(config: ServerConfig) -> Iterator[Callable[[State], Store]]:
    if config.cluster is None:
        yield MemoryStore
        return
    if find_spec("ray") is None:
        raise UnavailableError("--cluster needs Ray: install knnd with its cluster extra, knnd[cluster]")
    from knnd.store.sharded.ray_hosts import connected  # Only here, since importing Ray takes time and memory.

    with connected(config.cluster, config.shard_wait) as cluster:
        yield cluster.new_store


def _listen(config: ServerConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        return socket.create_server((config.host, config.port), family=family, backlog=2_048)
    except OSError as error:
        raise UnavailableError(f"cannot listen on {config.host}:{config.port}: {error.strerror}") from None


def _load(service: Service) -> None:
    service.database.load()
    log.info("ready; indexes loaded: %d", len(service.database.indexes()))
    json_stream.warm()
    json_parse.warm()
    voting.warm()
    gc.freeze()  # Or each full collection would walk the compiler's objects, and stop every query meanwhile.
    service.warm = True
