"""`knnd serve`: the application in a process of its own, under uvicorn."""

import gc
import logging
import os
import resource
import signal
import socket
import sys
import threading
from contextlib import closing
from types import FrameType

import uvicorn

from knnd.errors import UnavailableError
from knnd.server import process_memory
from knnd.server.app import app_for
from knnd.server.config import ServerConfig
from knnd.server.fast_path.connection import Connection
from knnd.server.observability import logs
from knnd.server.service import Service

log = logging.getLogger(__name__)

# A search gives up the GIL several times, and each time may wait this long for a busy thread to return it.
_SWITCH_SECONDS = 0.0005
_TICKS_PER_CHECK = 5


def serve(config: ServerConfig) -> None:
    """Run until SIGTERM or SIGINT."""
    logs.configure(config)
    _prepare_process()
    service = Service(config)
    with _listen(config) as listener, closing(service):
        service.open(load=False)  # Each index serves as soon as it is loaded.
        process_memory.keep_within_bound(service.database.budget)
        server = _Server(service, config)
        threading.Thread(target=_load, args=[service], name="knnd-load", daemon=True).start()
        host, port = listener.getsockname()[:2]
        log.info("listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        server.run([listener])
    log.info("stopped")


class _Server(uvicorn.Server):
    def __init__(self, service: Service, config: ServerConfig) -> None:
        self._options = config
        super().__init__(
            uvicorn.Config(
                app_for(service),
                http=Connection.serving(service, config.short_cut),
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
    os.umask(0o077)
    process_memory.return_large_blocks()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(50_000)  # More objects than a slice of JSON has, so that parsing does not set off collections.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))


def _listen(config: ServerConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        return socket.create_server((config.host, config.port), family=family, backlog=2_048)
    except OSError as error:
        raise UnavailableError(f"cannot listen on {config.host}:{config.port}: {error.strerror}") from None


def _load(service: Service) -> None:
    service.load()
    gc.freeze()  # Or each full collection would walk the compiler's objects, and stop every query meanwhile.
