"""Starts the workers, replaces those that die, and adds up their metrics. It loads no engine and sees no request."""

import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from types import FrameType

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from knnd.errors import UnavailableError
from knnd.resources import threads
from knnd.server import listening, process_memory
from knnd.server.config import ServerConfig
from knnd.server.observability import logs, totals
from knnd.server.workers.messages import News, Order

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_RESTART_SECONDS = 1  # The least time between two starts in one place.
_REPORT_SECONDS = 2  # A worker that takes longer is counted by its previous report.
_GRACE_SECONDS = 1  # Workers keep to the shutdown timeout by themselves, unless they hang.


def supervise(config: ServerConfig) -> None:
    """Run `config.workers` servers until SIGTERM or SIGINT."""
    logs.configure(config)
    with listening.bind(config.host, config.port) as reserved:
        config = config.model_copy(update={"port": reserved.getsockname()[1]})
        _Supervisor(config, listening.url(reserved)).run()
    log.info("stopped")


def shares(config: ServerConfig) -> list[ServerConfig]:
    """Each worker's options, with its part of the memory and of the threads."""
    count = config.workers
    memory = (config.memory_limit or process_memory.default_limit(processes=count)) // count
    thread_counts = [
        stop - start for start, stop in threads.spans(max(config.threads or threads.thread_count(), count), count)
    ]
    return [config.model_copy(update={"memory_limit": max(memory, 1), "threads": each}) for each in thread_counts]


class _Child:
    """A worker's process. It has a process group of its own, so that Ctrl-C reaches it only through the supervisor."""

    def __init__(self, config: ServerConfig) -> None:
        self.config, self.began = config, time.monotonic()
        self.stage: News | None = None
        self.report: list[Metric] = []
        self.owes_report = self.has_given_up = False
        (self.orders, its_orders), (self.news, its_news) = Pipe(), Pipe()
        with its_orders, its_news:
            descriptors = its_orders.fileno(), its_news.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "knnd.server.workers.worker", *map(str, descriptors)],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                process_group=0,
            )
        _send(self.orders, config)

    def take_report(self, seconds: float) -> None:
        with suppress(EOFError, OSError):
            if self.owes_report and self.orders.poll(seconds):
                self.report, self.owes_report = self.orders.recv() or self.report, False

    def end(self) -> int:
        self.process.kill()
        self.orders.close()
        self.news.close()
        return self.process.wait()


class _Supervisor:
    def __init__(self, config: ServerConfig, url: str) -> None:
        self._config, self._url = config, url
        self._children: list[_Child] = []
        self._vacancies = [(0.0, share) for share in shares(config)]  # Each with the time when it may be filled.
        self._counted_by_the_dead: list[Metric] = []
        self._deaths = 0
        self._has_port = self._has_announced = False
        self._deadline: float | None = None

    def run(self) -> None:
        for each in (signal.SIGTERM, signal.SIGINT):
            signal.signal(each, self._stop)
        try:
            while self._deadline is None:
                self._fill_vacancies()
                self._hear()
            for child in self._children:
                child.process.terminate()
            while self._children and time.monotonic() < self._deadline:
                self._hear()
        finally:
            for child in self._children:
                child.end()

    def _stop(self, number: int, frame: FrameType | None) -> None:
        if self._deadline is None:
            self._deadline = time.monotonic() + self._config.shutdown_timeout + _GRACE_SECONDS
        elif number == signal.SIGINT:
            self._deadline = 0

    def _fill_vacancies(self) -> None:
        now = time.monotonic()
        self._children.extend(_Child(share) for due, share in self._vacancies if due <= now)
        self._vacancies = [(due, share) for due, share in self._vacancies if due > now]

    def _hear(self) -> None:
        speaking = wait([child.news for child in self._children], _TICK_SECONDS)
        for child in [child for child in self._children if child.news in speaking]:
            try:
                news = child.news.recv()
            except (EOFError, OSError):
                self._bury(child)
                continue
            if news is News.SCRAPED:
                _send(child.news, self._metrics())
            elif isinstance(news, News):
                child.stage = news
                self._open_port()
            elif self._has_announced:
                log.error("a worker could not start: %s", news)
                child.has_given_up = True
            else:
                raise UnavailableError(news)

    def _open_port(self) -> None:
        """The first workers begin together, or the quickest would get all the connections that are kept alive."""
        stages = [child.stage for child in self._children]
        if not self._has_port:
            if self._vacancies or None in stages:
                return
            listening.bind(self._config.host, self._config.port).close()  # Or they might join another server's workers.
            self._has_port = True
        for child in self._children:
            if child.stage is News.LOADED:
                _send(child.orders, Order.LISTEN)
        if not self._has_announced and set(stages) == {News.LISTENING}:
            self._has_announced = True
            log.info("listening on %s with %d workers", self._url, len(stages))

    def _bury(self, child: _Child) -> None:
        with suppress(subprocess.TimeoutExpired):  # It closes its connections a moment before it exits.
            child.process.wait(_GRACE_SECONDS)
        status = child.end()
        self._children.remove(child)
        self._counted_by_the_dead = totals.combined([self._counted_by_the_dead, totals.counters(child.report)])
        if self._deadline is None:
            if not self._has_announced:
                raise UnavailableError(f"a worker ended with status {status} while it was starting")
            if not child.has_given_up:
                log.warning("worker %d ended with status %d; starting another", child.process.pid, status)
                self._deaths += 1
            self._vacancies.append((child.began + _RESTART_SECONDS, child.config))

    def _metrics(self) -> list[Metric]:
        serving = [child for child in self._children if child.stage is News.LISTENING]
        for child in serving:
            child.take_report(0)  # One that came too late for the last scrape.
        asked = [child for child in serving if not child.owes_report]  # One that hangs is waited for only once.
        for child in asked:
            child.owes_report = True
            _send(child.orders, Order.REPORT)
        deadline = time.monotonic() + _REPORT_SECONDS
        for child in asked:
            child.take_report(max(deadline - time.monotonic(), 0))
        own = [
            GaugeMetricFamily("knnd_workers", "Workers that serve.", sum(not each.owes_report for each in serving)),
            CounterMetricFamily("knnd_worker_deaths", "Workers that had to be replaced.", self._deaths),
        ]
        return totals.combined([*(child.report for child in serving), self._counted_by_the_dead, own])


def _send(connection: Connection, message: object) -> None:
    with suppress(OSError):  # The worker has died, which its news will show.
        connection.send(message)
