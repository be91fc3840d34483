"""A worker: an ordinary server, whose options come from its supervisor, and which stops if that is gone."""

import logging
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from prometheus_client import Metric

from knnd.errors import KnndError, stopping
from knnd.server import listening, run
from knnd.server.config import ServerConfig
from knnd.server.observability import logs
from knnd.server.service import Service
from knnd.server.workers.messages import News, Order

log = logging.getLogger("knnd.server.workers")


class _Worker:
    def __init__(self, orders: Connection, news: Connection) -> None:
        self._orders, self._news = orders, news
        self._config: ServerConfig = orders.recv()
        self._may_listen = threading.Event()
        self._asking = threading.Lock()

    def serve(self) -> None:
        logs.configure(self._config)
        with run.opened(self._config) as service:
            threading.Thread(target=self._obey, args=[service], name="knnd-orders", daemon=True).start()
            service.collect_metrics = self._metrics_of_all
            run.load(service)
            self._news.send(News.LOADED)
            self._may_listen.wait()
            with self._listener() as listener:
                run.HttpServer(service, self._config).run([listener])

    def _listener(self) -> socket.socket:
        listener = listening.bind(self._config.host, self._config.port, is_shared=True)
        listening.listen(listener)
        self._news.send(News.LISTENING)
        return listener

    def _obey(self, service: Service) -> None:
        with suppress(EOFError, OSError):
            while True:
                if self._orders.recv() is Order.LISTEN:
                    self._may_listen.set()
                else:
                    self._orders.send(_report(service))
        os.kill(os.getpid(), signal.SIGTERM)

    def _metrics_of_all(self) -> list[Metric]:
        try:
            with self._asking:
                self._news.send(News.SCRAPED)
                families: list[Metric] = self._news.recv()
        except (EOFError, OSError):
            raise stopping() from None
        return families


def _report(service: Service) -> list[Metric] | None:
    try:
        return service.own_metrics()
    except Exception:  # This thread must live on, to notice the supervisor's end.
        log.exception("a worker could not collect its metrics")
        return None


def main() -> None:
    descriptors = [int(number) for number in sys.argv[1:]]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    orders: Connection = Connection(descriptors[0])
    news: Connection = Connection(descriptors[1])
    try:
        _Worker(orders, news).serve()
    except KnndError as error:
        news.send(str(error))
        sys.exit(1)


if __name__ == "__main__":
    main()
