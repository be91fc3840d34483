"""Removing points whose time has come. A sweep is an ordinary logged delete, so a replay makes no choice.

The state says when the next one is due. Reads do not depend on it: if a sweep is late, as after a restart or behind a
long write, they get a view without the expired points.
"""

import heapq
import itertools
import logging
import math
import os
import threading
import weakref
from dataclasses import replace
from typing import Protocol

from knnd.errors import KnndError
from knnd.resources import clock
from knnd.store.protocol import Change, State, View

logger = logging.getLogger(__name__)

_GATHER_SECONDS = 0.2  # A sweep waits this long, for points that expire at nearly the same time.
_LATE_SECONDS = 0.6
_STEP_SECONDS = 0.5  # A late index keeps its view for this long.
_RETRY_SECONDS = 5.0
_LONGEST_SLEEP_SECONDS = 1.0  # The wall clock may jump.


def resolve_sweep(view: View, state: State) -> Change | None:
    """Delete what has expired, and note when to look again. A second sweeper finds nothing to do."""
    if state.next_expiry > (now := clock.now()):
        return None
    ids, next_expiry = view.expired(now)
    return Change(replace(state.following(), next_expiry=next_expiry), deleted=ids if len(ids) else None)


def is_late(state: State) -> bool:
    return state.next_expiry < math.inf and state.next_expiry < clock.now() - _LATE_SECONDS


class LateViews:
    """Makes the view that readers get while a sweep is late, and keeps it for a moment.

    It goes with the view that it was made from, or a reader who finishes after the sweep would pin the old points.
    """

    def __init__(self) -> None:
        self._kept: weakref.WeakKeyDictionary[View, tuple[float, View | None]] = weakref.WeakKeyDictionary()

    def of(self, view: View) -> View:
        time, kept = clock.now() // _STEP_SECONDS * _STEP_SECONDS, self._kept.get(view)
        if kept is None or kept[0] != time:
            shown = view.without_expired(time)
            kept = self._kept[view] = time, None if shown is view else shown
        return kept[1] or view

    def forget(self) -> None:
        self._kept.clear()


class Expiring(Protocol):
    """An index, as far as the sweeper is concerned."""

    is_retired: bool

    def expire(self) -> None: ...


class Sweeper:
    """Asks each index for a sweep when one is due. Its one thread runs only while some point has a time to expire."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._times: weakref.WeakKeyDictionary[Expiring, float] = weakref.WeakKeyDictionary()
        self._queue: list[tuple[float, int, weakref.ref[Expiring]]] = []  # A heap, with entries that are out of date.
        self._numbers = itertools.count()
        self._changed = threading.Condition()
        self._is_running = False

    def watch(self, index: Expiring, next_expiry: float) -> None:
        if next_expiry == math.inf:
            return
        with self._changed:
            if next_expiry >= self._times.get(index, math.inf):
                return
            self._times[index] = next_expiry
            if len(self._queue) > 2 * len(self._times):
                self._queue = sorted(entry for entry in self._queue if self._index_of(entry))
            heapq.heappush(self._queue, (next_expiry, next(self._numbers), weakref.ref(index)))
            self._changed.notify()
            if not self._is_running:
                threading.Thread(target=self._run, name="expiry", daemon=True).start()
                self._is_running = True

    def _run(self) -> None:
        while self._sweep(self._next()):
            pass

    def _sweep(self, index: Expiring | None) -> bool:
        if index is None:
            return False
        try:
            index.expire()
        except Exception as error:
            if not index.is_retired:
                logger.error(
                    "expired points stay hidden, but stored: %s", error, exc_info=not isinstance(error, KnndError)
                )
                self.watch(index, clock.now() + _RETRY_SECONDS)
        return True

    def _next(self) -> Expiring | None:
        with self._changed:
            while self._queue:
                is_wanted = self._index_of(self._queue[0]) is not None
                if is_wanted and (wait := self._queue[0][0] + _GATHER_SECONDS - clock.now()) > 0:
                    self._changed.wait(min(wait, _LONGEST_SLEEP_SECONDS))
                elif index := self._index_of(heapq.heappop(self._queue)):
                    del self._times[index]
                    return index
            self._is_running = False
        return None

    def _index_of(self, entry: tuple[float, int, "weakref.ref[Expiring]"]) -> Expiring | None:
        """None if the entry is out of date."""
        index = entry[2]()
        return index if index and not index.is_retired and self._times.get(index) == entry[0] else None


SWEEPER = Sweeper()
