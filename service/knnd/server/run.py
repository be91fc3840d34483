"""`knnd serve`: the application in a process of its own, under uvicorn."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from time import monotonic
from types import FrameType

import uvicorn

from knnd.server import listening, process_memory
from knnd.server.app import app_for
from knnd.server.compile_ahead import compile_ahead
from knnd.server.config import ServerConfig
from knnd.server.fast_path.connection import Connection
from knnd.server.observability import logs
from knnd.server.service import Service

log = logging.getLogger(__name__)

# A search gives up the GIL several times, and each time may wait this long for a busy thread to return it.
_SWITCH_SECONDS = 0.0005
_TICKS_PER_CHECK = 5
_RETIRE_SECONDS = 1.5  # Longer than deploy/nginx.conf keeps an idle connection.


def serve(config: ServerConfig) -> None:
    """Run until SIGTERM or SIGINT."""
    logs.configure(config)
    with listening.bind(config.host, config.port) as listener, opened(config) as service:
        if config.database is None:  # Each index serves as soon as it is loaded.
            threading.Thread(target=load, args=[service], name="knnd-load", daemon=True).start()
        else:  # Other servers can answer meanwhile, and a proxy passes a write on only if its connection is refused.
            load(service)
        server = HttpServer(service, config)
        listening.listen(listener)
        log.info("listening on %s", listening.url(listener))
        server.run([listener])
    log.info("stopped")


@contextmanager
def opened(config: ServerConfig) -> Iterator[Service]:
    """The service, with no index loaded yet, in a process that is set up for it."""
    _prepare_process()
    with closing(Service(config)) as service:
        service.open(load=False)
        process_memory.keep_within_bound(service.database.budget)
        yield service


def load(service: Service) -> None:
    threading.Thread(target=compile_ahead, name="knnd-compile-ahead", daemon=True).start()
    service.load()
    gc.freeze()  # Or each full collection would walk the compiler's objects, and stop every query meanwhile.


class HttpServer(uvicorn.Server):
    """Uvicorn with knnd's connections, and its way of stopping."""

    def __init__(self, service: Service, config: ServerConfig) -> None:
        self._options = config
        self._protocol = Connection.serving(service, config.short_cut)
        super().__init__(
            uvicorn.Config(
                app_for(service),
                http=self._protocol,
                backlog=listening.BACKLOG,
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

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._options.database is not None and sockets:
            await self._retire(sockets[0])
        await super().shutdown(sockets)

    async def _retire(self, listener: socket.socket) -> None:
        """Refuse new connections, and end each open one with its next answer.

        Closing an idle one could cross with a request, and its sender would not know whether that was carried out.
        """
        self.server_state.lame_duck = True
        for connection in list(self.server_state.connections):
            connection.retire(within=_RETIRE_SECONDS)
        deadline = monotonic() + min(_RETIRE_SECONDS, self._options.shutdown_timeout / 4)
        last = listener.dup()
        self.servers[0].close()
        listener.close()
        protocol = partial(self._protocol, self.config, self.server_state, {})
        for waiting in listening.take_last_connections(last):
            await asyncio.get_running_loop().connect_accepted_socket(protocol, waiting)
        while self.server_state.connections and monotonic() < deadline:
            await asyncio.sleep(0.02)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Begin to stop. Uvicorn's own would raise the signal again, and so end the process before its snapshots."""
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
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # Until it serves, there is nothing to finish.
    os.umask(0o077)
    process_memory.return_large_blocks()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(50_000)  # More objects than a slice of JSON has, so that parsing does not set off collections.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))
