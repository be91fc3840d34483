"""Holding each request until this server has every write that was acknowledged before it arrived.

One survey of the database serves all requests that are waiting. Most then find that nothing has changed, and go on.
The rest wait in the lane of their index, where a worker applies what is missing. The follower's own thread also asks
a few times a second, so that no index falls far behind, and it alone declares an outage.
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
from knnd.errors import KnndError, UnavailableError, stopping
from knnd.storage.shared import SharedCatalog, SharedJournal, Survey

logger = logging.getLogger(__name__)

Done = Callable[[KnndError | None], object]  # Called on any thread, and must not block.

_POLL_SECONDS = 0.2
_WORKERS = 16
_CATALOG = ""  # The lane of the catalog itself.


class Waiter(NamedTuple):
    """A request, with the index or alias that it needs up to date besides the catalog: "" for none, None for all."""

    name: str | None
    done: Done


class Inquiry(NamedTuple):
    """A survey that is about to be made, for waiters that have all arrived."""

    waiters: list[Waiter]
    names: dict[str | None, list[str]]  # The indexes behind each waiter's name.
    journals: list[SharedJournal]
    version: int
    began: float


class _InLane(NamedTuple):
    done: Done
    head: float = math.inf


class Follower:
    """Tells each request when it may go on."""

    def __init__(self, catalog: SharedCatalog, registry: Registry, mirror: Mirror) -> None:
        self._catalog, self._entries, self._mirror = catalog, registry.entries, mirror
        self._arrived: SimpleQueue[Waiter] = SimpleQueue()
        self._lanes: dict[str, list[_InLane]] = {}
        self._lock = threading.Lock()
        self._workers = ThreadPoolExecutor(_WORKERS, "follow")
        self.outage: KnndError | None = None
        self._is_loaded = self._is_closed = False
        self.surveyed_at = time.monotonic()
        self.open_survey_line, self.state_of = catalog.open_survey_line, mirror.state_of
        threading.Thread(target=self._run, name="survey", daemon=True).start()

    def when_current(self, name: str | None, done: Done) -> None:
        """Call `done` once a survey by the follower's thread has shown this server up to date. See `Waiter`."""
        with self._lock:  # So that nobody arrives after the thread has ended.
            if not (refusal := stopping() if self._is_closed else self.outage):
                self._arrived.put(Waiter(name, done))
                return
        done(copy(refusal))

    def wait_until_current(self, name: str) -> None:
        self.when_current(name, (outcome := SimpleQueue[KnndError | None]()).put)
        if error := outcome.get():
            raise error

    def inquiry(self, waiters: list[Waiter]) -> Inquiry:
        """Begin a survey. Neither this nor `conclude` blocks, so an event loop can make the survey itself."""
        mirror, began = self._mirror, time.monotonic()
        version = mirror.version
        names = {asked: self._names(asked) for asked in {waiter.name for waiter in waiters}}
        entries = [mirror.current(name) for group in names.values() for name in group]
        return Inquiry(
            waiters, names, [journal_of(each) for each in entries if isinstance(each, Index)], version, began
        )

    def conclude(self, inquiry: Inquiry, survey: Survey) -> None:
        """Let the waiters go on, each at once or after what it lacks has been applied."""
        self.surveyed_at = inquiry.began
        if survey.version != inquiry.version:
            self._enter(_CATALOG, _InLane(self._load_new_indexes))
            for waiter in inquiry.waiters:
                self._enter(_CATALOG, _InLane(partial(self._after_refresh, waiter)))
        else:
            behind = {asked: self._behind(group, survey.heads) for asked, group in inquiry.names.items()}
            for waiter in inquiry.waiters:
                self._release_after(waiter, behind[waiter.name])

    def load(self) -> None:
        """Load every index, one after the other, and wait out any outage."""
        outcomes: SimpleQueue[KnndError | None] = SimpleQueue()
        for name in list(self._entries):
            while not self._is_closed and self._mirror.current(name) is LOADING:
                self._enter(name, _InLane(outcomes.put))
                if outcomes.get():
                    time.sleep(_POLL_SECONDS)
        self._is_loaded = True

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._workers.shutdown(wait=False)
        self._mirror.close()

    def _run(self) -> None:
        next_poll = 0.0
        while not (self._is_closed and self._arrived.empty()):
            try:
                waiters = [self._arrived.get(timeout=max(0, next_poll - time.monotonic()))]
            except Empty:
                waiters = []
            waiters += [self._arrived.get() for _ in range(self._arrived.qsize())]
            is_poll = time.monotonic() >= next_poll
            try:
                if self._is_closed:
                    raise stopping()
                if self.outage and not is_poll:
                    raise copy(self.outage)
                inquiry = self.inquiry(waiters)
                survey = self._catalog.survey(inquiry.journals)
                if is_poll and self._is_loaded:
                    self._follow_in_background()
                self.outage = None
                self.conclude(inquiry, survey)
            except Exception as error:
                self.outage = _explained(error)
                for waiter in waiters:
                    waiter.done(copy(self.outage))
            if is_poll:
                next_poll = time.monotonic() + _POLL_SECONDS

    def _names(self, asked: str | None) -> list[str]:
        if asked is not None:
            name = self._mirror.aliases.resolved(asked)
            return [name] if name in self._entries else []
        return [name for name, entry in self._entries.copy().items() if self._is_loaded or entry is not LOADING]

    def _behind(self, names: list[str], heads: dict[int, float]) -> dict[str, float]:
        """Those of the indexes that lack something, and the change that each must reach."""
        behind = {}
        for name in names:
            if (entry := self._mirror.current(name)) is LOADING:
                behind[name] = math.inf
            elif isinstance(entry, Index):
                head = heads.get(journal_of(entry).identity, math.inf)
                if entry.sequence < head:
                    behind[name] = head
        return behind

    def _follow_in_background(self) -> None:
        heads, identities = self._catalog.recent_heads(), self._catalog.listing.identities.copy()
        changed = [name for name, identity in identities.items() if identity in heads]
        for name in self._behind(changed, heads).keys() - self._lanes.copy().keys():
            self._enter(name, _InLane(_nobody_waits))

    def _load_new_indexes(self, error: KnndError | None) -> None:
        for name in list(self._entries) if self._is_loaded else ():
            if name not in self._lanes and self._mirror.current(name) is LOADING:
                self._enter(name, _InLane(_nobody_waits))

    def _after_refresh(self, waiter: Waiter, error: KnndError | None) -> None:
        if error:
            waiter.done(error)
        else:
            self._release_after(waiter, dict.fromkeys(self._names(waiter.name), math.inf))

    def _release_after(self, waiter: Waiter, behind: dict[str, float]) -> None:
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
            self._enter(name, _InLane(note, head))

    def _enter(self, lane: str, waiter: _InLane) -> None:
        with self._lock:
            is_idle = lane not in self._lanes
            self._lanes.setdefault(lane, []).append(waiter)
            if is_idle and lane != _CATALOG and not self._is_closed:
                self._workers.submit(self._work, lane)
            elif is_idle:  # The catalog never waits behind long loads.
                threading.Thread(target=self._work, args=[lane], name="follow-catalog", daemon=True).start()

    def _work(self, lane: str) -> None:
        while waiters := self._take(lane):
            failure = None
            try:
                if self._is_closed:
                    raise stopping()
                if lane == _CATALOG:
                    self._mirror.refresh()
                else:
                    self._mirror.bring_up(lane, max(waiter.head for waiter in waiters))
            except Exception as error:
                failure = _explained(error)
            for waiter in waiters:
                waiter.done(copy(failure))

    def _take(self, lane: str) -> list[_InLane]:
        with self._lock:
            if waiters := self._lanes.pop(lane):
                self._lanes[lane] = []
            return waiters


def _nobody_waits(error: KnndError | None) -> None: ...


def _explained(error: Exception) -> KnndError:
    if isinstance(error, KnndError):
        return copy(error)
    logger.error("following the database failed", exc_info=error)
    return UnavailableError("this server could not catch up with the database; see its log")
