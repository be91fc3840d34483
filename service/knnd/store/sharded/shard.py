"""One shard: an ordinary in-memory index that also keeps the past views which readers still hold.

A shard checks every call against the sequence numbers that it has. So a call that is repeated changes
nothing, and a shard that has missed something says so instead of answering.
"""

import logging
import pickle
import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from knnd.errors import UnavailableError
from knnd.store.memory.store import MemoryStore
from knnd.store.memory.view import MemoryView
from knnd.store.points import Points
from knnd.store.protocol import Change, State
from knnd.store.sharded.messages import PointsPiece, Read, ShardChange, ShardLostError, ViewId

logger = logging.getLogger(__name__)


class Applied(NamedTuple):
    """The last change that a shard has, and how many points it then held."""

    sequence: int
    points: int


_INCOMPLETE = Applied(-1, 0)


class _Past(NamedTuple):
    view: MemoryView
    until: int  # The change that ended it.


class Shard:
    """A `MemoryStore` that holds one share of an index, and answers reads at a given sequence number.

    `load`, `finish_loading`, `apply` and `start` are called by one thread at a time.
    """

    def __init__(self, number: int, state: State) -> None:
        self.store = MemoryStore(state, keeps_ages=True)
        self.applied = _INCOMPLETE
        self._number = number
        self._newest_loaded = -1
        self._pieces: dict[tuple[int, int], Points] = {}
        self._is_started = False
        self._lock = threading.Lock()
        self._past: list[_Past] = []
        self._derived: dict[ViewId, MemoryView] = {}
        self._filter_of = lru_cache(16)(pickle.loads)

    def load(self, points: Points, expected: int) -> None:
        if points.ages[0] > self._newest_loaded:
            self.store.load(iter([points]), expected, [])
            self._newest_loaded = points.ages[-1]

    def finish_loading(self) -> None:
        self._note_applied()

    def apply(self, parts: Sequence[PointsPiece | ShardChange], held: Collection[ViewId]) -> None:
        for part in parts:
            if part.sequence <= self.applied.sequence:
                continue
            if isinstance(part, PointsPiece):
                self._pieces[part.sequence, part.number] = part.points
            else:
                self._take(part)
                self.keep_only(held)

    def start(self) -> None:
        self._require(0)
        if not self._is_started:
            self.store.start()
            self._is_started = True

    def keep_only(self, held: Collection[ViewId]) -> None:
        """Drop the past views that nobody holds. Newer ones stay, since the coordinator may have made them since."""
        sequences = {view_id.sequence for view_id in held}
        newest = max(sequences, default=0)
        with self._lock:
            self._past = [
                _Past(view, until)
                for view, until in self._past
                if until > newest or any(view.state.sequence <= sequence < until for sequence in sequences)
            ]
            self._derived = {view_id: view for view_id, view in self._derived.items() if view_id in held}

    def read(self, read: Read) -> Any:
        self._require(read.changed_at[self._number])
        return read.work(self._view_at(read.view_id), self._filter_of(read.where), *read.arguments)

    def _note_applied(self) -> None:
        view = self.store.view
        self.applied = Applied(view.state.sequence, view.count())

    def _require(self, sequence: int) -> None:
        if self.applied.sequence < sequence:
            raise ShardLostError(f"it lacks change {sequence}")

    def _take(self, change: ShardChange) -> None:
        self._require(change.previous)
        pieces, self._pieces = self._pieces, {}
        keys = [(change.sequence, number) for number in range(change.pieces)]
        if not all(key in pieces for key in keys):
            raise ShardLostError(f"it lacks a part of change {change.sequence}")
        view = self.store.view
        with self._lock:
            self._past = [*self._past, _Past(view, change.sequence)]
        state = replace(view.state, sequence=change.sequence, settings=change.settings or view.state.settings)
        try:
            written = Points.concatenate([pieces.pop(key) for key in keys]) if keys else None
            if written:
                self.store.wait_for_backlog()
            self.store.apply(Change(state, change.clear, change.deleted, written))
        except Exception as error:
            self.applied = _INCOMPLETE
            logger.exception("change %d could not be applied", change.sequence)
            raise ShardLostError(f"it could not apply change {change.sequence}: {error!r}") from None
        self._note_applied()

    def _view_at(self, view_id: ViewId) -> MemoryView:
        if view_id.divisors is None and view_id.expired_by is None:
            return self._stored_view_at(view_id.sequence)
        if (view := self._derived.get(view_id)) is None:
            view = self._stored_view_at(view_id.sequence)
            if view_id.expired_by is not None:
                view = view.without_expired(view_id.expired_by)
            if view_id.divisors is not None:
                view = view.rescaled(list(view_id.divisors) or None)
            with self._lock:
                self._derived[view_id] = view
        return view

    def _stored_view_at(self, sequence: int) -> MemoryView:
        if (view := self.store.view).state.sequence <= sequence:
            return view
        for view, until in self._past:
            if view.state.sequence <= sequence < until:
                return view
        problem = f"shard {self._number} was reloaded, and no longer has the points as this request first saw them"
        raise UnavailableError(f"{problem}; try again", "shard_unavailable")
