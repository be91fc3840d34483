"""Holding each request until this server has every write that was acknowledged before it arrived.

One thread surveys the database for all requests that are waiting. Most then find that nothing has changed, and go on.
The rest wait in the lane of their index, where a worker applies what is missing. With no requests, the thread surveys
a few times a second, so that no index falls far behind.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

from knnd.engine.following.mirror import Mirror, journal_of
from knnd.engine.index import Index
from knnd.engine.registry import LOADING, Registry
from knnd.errors import KnndError, UnavailableError
from knnd.storage.shared import SharedCatalog, Survey

logger = logging.getLogger(__name__)

Done = Callable[[KnndError | None], object]  # Called on any thread, and must not block.

_POLL_SECONDS = 0.2
_WORKERS = 16
_CATALOG = ""  # The lane of the catalog itself.


class _Waiter(NamedTuple):
    name: str | None
    done: Done
    head: float = math.inf


class Follower:
    """Tells each request when it may go on."""

    def __init__(self, catalog: SharedCatalog, registry: Registry, mirror: Mirror) -> None:
        self._catalog, self._entries, self._mirror = catalog, registry.entries, mirror
        self._arrived: SimpleQueue[_Waiter] = SimpleQueue()
        self._lanes: dict[str, list[_Waiter]] = {}
        self._lock = threading.Lock()
        self._workers = ThreadPoolExecutor(_WORKERS, "follow")
        self._outage: KnndError | None = None
        self._is_loaded = self._is_closed = False
        self.surveyed_at = time.monotonic()
        threading.Thread(target=self._run, name="survey", daemon=True).start()

    def when_current(self, name: str | None, done: Done) -> None:
        """Call `done` once the catalog is up to date, and the index or alias `name`: "" for none, None for all."""
        if outage := self._outage:
            done(copy(outage))
        else:
            self._arrived.put(_Waiter(name, done))

    def load(self) -> None:
        """Load every index, one after the other, and wait out any outage."""
        outcomes: SimpleQueue[KnndError | None] = SimpleQueue()
        for name in list(self._entries):
            while not self._is_closed and self._mirror.current(name) is LOADING:
                self._enter(name, _Waiter(name, outcomes.put))
                if outcomes.get():
                    time.sleep(_POLL_SECONDS)
        self._is_loaded = True

    def close(self) -> None:
        self._is_closed = True
        self._mirror.close()
        self._workers.shutdown(wait=False)

    def _run(self) -> None:
        next_poll = 0.0
        while not self._is_closed:
            try:
                waiters = [self._arrived.get(timeout=max(0, next_poll - time.monotonic()))]
            except Empty:
                waiters = []
            waiters += [self._arrived.get() for _ in range(self._arrived.qsize())]
            is_poll = time.monotonic() >= next_poll
            try:
                if self._outage and not is_poll:
                    raise copy(self._outage)
                self._survey(waiters, is_poll)
            except Exception as error:
                self._outage = _explained(error)
                for waiter in waiters:
                    waiter.done(copy(self._outage))
            if is_poll:
                next_poll = time.monotonic() + _POLL_SECONDS

    def _survey(self, waiters: list[_Waiter], is_poll: bool) -> None:
        mirror, began = self._mirror, time.monotonic()
        version = mirror.version
        names = {asked: self._names(asked) for asked in {waiter.name for waiter in waiters}}
        entries = [mirror.current(name) for group in names.values() for name in group]
        survey = self._catalog.survey([journal_of(entry) for entry in entries if isinstance(entry, Index)], is_poll)
        self._outage, self.surveyed_at = None, began
        if survey.version != version:
            self._enter(_CATALOG, _Waiter("", self._load_new_indexes))
            for waiter in waiters:
                self._enter(_CATALOG, _Waiter("", partial(self._after_refresh, waiter)))
        else:
            behind = {asked: self._behind(group, survey) for asked, group in names.items()}
            for waiter in waiters:
                self._release_after(waiter, behind[waiter.name])
        if is_poll and self._is_loaded:
            self._follow_in_background(survey)

    def _names(self, asked: str | None) -> list[str]:
        if asked is not None:
            name = self._mirror.aliases.resolved(asked)
            return [name] if name in self._entries else []
        return [name for name, entry in self._entries.copy().items() if self._is_loaded or entry is not LOADING]

    def _behind(self, names: list[str], survey: Survey) -> dict[str, float]:
        """Those of the indexes that lack something, and the change that each must reach."""
        behind = {}
        for name in names:
            if (entry := self._mirror.current(name)) is LOADING:
                behind[name] = math.inf
            elif isinstance(entry, Index):
                head = survey.heads.get(journal_of(entry).identity, math.inf)
                if entry.sequence < head:
                    behind[name] = head
        return behind

    def _follow_in_background(self, survey: Survey) -> None:
        identities = self._catalog.listing.identities.copy()
        changed = [name for name, identity in identities.items() if identity in survey.heads]
        for name in self._behind(changed, survey).keys() - self._lanes.copy().keys():
            self._enter(name, _Waiter(name, bool))

    def _load_new_indexes(self, error: KnndError | None) -> None:
        for name in list(self._entries) if self._is_loaded else ():
            if name not in self._lanes and self._mirror.current(name) is LOADING:
                self._enter(name, _Waiter(name, bool))

    def _after_refresh(self, waiter: _Waiter, error: KnndError | None) -> None:
        if error:
            waiter.done(error)
        else:
            self._release_after(waiter, dict.fromkeys(self._names(waiter.name), math.inf))

    def _release_after(self, waiter: _Waiter, behind: dict[str, float]) -> None:
        if not behind:
            waiter.done(None)
            return
        outcomes: list[KnndError | None] = []

        def note(error: KnndError | None) -> None:
            with self._lock:
                outcomes.append(error)
                is_last = len(outcomes) == len(behind)
            if is_last:
                waiter.done(next(filter(None, outcomes), None))

        for name, head in behind.items():
            self._enter(name, _Waiter(name, note, head))

    def _enter(self, lane: str, waiter: _Waiter) -> None:
        with self._lock:
            is_idle = lane not in self._lanes
            self._lanes.setdefault(lane, []).append(waiter)
        if is_idle and (lane == _CATALOG or self._is_closed):  # The catalog never waits behind long loads.
            threading.Thread(target=self._work, args=[lane], name="follow-catalog", daemon=True).start()
        elif is_idle:
            self._workers.submit(self._work, lane)

    def _work(self, lane: str) -> None:
        while waiters := self._take(lane):
            failure = None
            try:
                if self._is_closed:
                    raise UnavailableError("the server is stopping", "stopping")
                if lane == _CATALOG:
                    self._mirror.refresh()
                else:
                    self._mirror.bring_up(lane, max(waiter.head for waiter in waiters))
            except Exception as error:
                failure = _explained(error)
            for waiter in waiters:
                waiter.done(copy(failure))

    def _take(self, lane: str) -> list[_Waiter]:
        with self._lock:
            if waiters := self._lanes.pop(lane):
                self._lanes[lane] = []
            return waiters


def _explained(error: Exception) -> KnndError:
    if isinstance(error, KnndError):
        return copy(error)
    logger.error("following the database failed", exc_info=error)
    return UnavailableError("this server could not catch up with the database; see its log")
