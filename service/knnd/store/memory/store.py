"""An index in this process's memory."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache

import numpy as np
from cachetools import LRUCache, cached

from knnd.model.settings import Settings
from knnd.resources.memory_budget import Account, MemoryBudget, bytes_to_write
from knnd.search import build
from knnd.search.protocol import Tuning
from knnd.search.space import Space
from knnd.store import change_batching, metadata
from knnd.store.columns.hash_index import previous_duplicates
from knnd.store.features.encoder import Encoder
from knnd.store.filters.on_values import Compared
from knnd.store.memory.maintenance import CurrentView, Maintenance
from knnd.store.memory.schedule import Schedule
from knnd.store.memory.table import Table
from knnd.store.memory.view import Contents, MemoryView, Segment
from knnd.store.points import Points
from knnd.store.protocol import Change, History, SavedStructures, State, Status
from knnd.store.texts import Texts

_USUAL_SCHEDULE = Schedule()
_loading_columns = threading.Lock()


class MemoryStore:
    """The `Store` of one process: a table, the structures over it, and their maintenance."""

    def __init__(self, state: State, schedule: Schedule | None = None, keeps_ages: bool = False) -> None:
        space, account = Space.of(state.settings), Account()
        contents = Contents.of(Table(space, keeps_ages, account))
        self._current = CurrentView(MemoryView(state, space, Tuning.of(state.settings), contents), account)
        self._schedule = schedule or _USUAL_SCHEDULE
        self._maintenance: Maintenance | None = None
        self._closed = False

    @property
    def view(self) -> MemoryView:
        return self._current.view

    @property
    def cache_bytes(self) -> int:
        return self.view.cache_bytes

    def drop_caches(self) -> None:
        self.view.drop_caches()

    def free_dead_rows(self) -> None:
        """Compact the table now, as the memory budget needs the space."""
        if self._maintenance:
            self._maintenance.compact(hurried=True)

    def attach(self, budget: MemoryBudget, history: History | None = None) -> None:
        self._current.account.open(budget, self)
        self._current.report()

    def replay(self, changes: Iterator[Change]) -> None:
        for change in change_batching.in_runs(changes, self.view.state):
            self.apply(change)

    def load(self, chunks: Iterator[Points], count: int, structures: SavedStructures) -> None:
        """Add stored points before the store is started. A shard calls this once for each chunk that reaches it."""
        view = self.view
        for points in chunks:
            view.table.append(points, expected=count)
        view = replace(view, rows=len(view.table))
        self._current.publish(replace(view, segments=_restored(view, structures)))

    def admitting(self, count: int, text_bytes: int) -> AbstractContextManager[None]:
        if not count:
            return nullcontext()
        self.wait_for_backlog()
        current = self._current
        return current.account.budget.storing(bytes_to_write(current.view.state.settings, count, text_bytes))

    def wait_for_backlog(self) -> None:
        """Slow a writer that outruns maintenance."""
        if self._maintenance:
            self._maintenance.wait_for_backlog()

    def apply(self, change: Change) -> None:
        with self._current.changing:
            view = self._reconfigured(_written(self.view, change))
            self._current.publish(view)
        if self._maintenance:
            self._maintenance.note_write()

    def start(self, at_rest: bool = False) -> None:
        _warm(self.view.space)
        self._maintenance = Maintenance(self._current, self._schedule)
        if not at_rest:
            self._maintenance.poke()

    def status(self) -> Status:
        building = self._maintenance is not None and self._maintenance.busy
        view = self.view
        return Status(view.table.nbytes + view.structure_bytes + view.cache_bytes, building, view.plan)

    def close(self) -> None:
        if self._maintenance:
            self._maintenance.close()
        if not self._closed:
            self._closed = True
            self._current.account.close()
            self._current.count_leftovers(self.view, None)

    def _reconfigured(self, view: MemoryView) -> MemoryView:
        """Bring the space and the tuning in line with the view's settings."""
        if view.state.settings is self.view.state.settings:
            return view
        space, tuning = Space.of(view.state.settings), Tuning.of(view.state.settings)
        if self._maintenance and space != view.space:
            _warm(space)
        view = replace(view, tuning=tuning)
        if space == view.space:
            return view
        view = replace(view, space=space, segments=())
        # The old structures answer queries meanwhile, so they are never left to scan the whole table.
        return view.sealed() if self._maintenance and self.view.segments else view


def _written(view: MemoryView, change: Change) -> MemoryView:
    """Change the table in ways that `view` cannot see, and return a view that does see them."""
    settings = change.state.settings
    if change.clear:
        view = _refilled(view, settings, iter(()), 0)
    elif settings is not view.state.settings:
        new, old = Encoder.of(settings), Encoder.of(view.state.settings)
        if not new.keeps_vectors_of(old):
            view = _refilled(view, settings, (new.recoded(points, old) for points in view.chunks()), view.count())
    table, sequence = view.table, change.state.sequence
    deleted = replaced = 0
    if change.deleted is not None:
        rows = table.find(change.deleted, view.rows)
        deleted = table.kill(rows[(rows >= 0) & (previous_duplicates(rows) < 0)], sequence)
    if change.written and len(earlier := table.append(change.written)):
        replaced = table.kill(earlier, sequence)
    edits = view.edits + deleted + len(table) - view.rows
    dead = view.dead + deleted + replaced
    return MemoryView(change.state, view.space, view.tuning, view.contents, len(table), dead, edits, view.segments)


def _refilled(view: MemoryView, settings: Settings, chunks: Iterator[Points], count: int) -> MemoryView:
    """The view on a new table, which holds these points and is as wide as `settings` say."""
    table = Table(Space.of(settings), view.table.keeps_ages, view.table.account)
    for points in filter(len, chunks):
        table.append(points, expected=count)
    return replace(view, contents=Contents.of(table), rows=len(table), dead=0, segments=())


def _restored(view: MemoryView, structures: SavedStructures) -> tuple[Segment, ...]:
    """The saved segment, or none if it does not fit the view."""
    if len(structures) != 1 or "segment" not in structures[0]:
        return ()
    arrays = dict(structures[0])
    stop, edits_since = arrays.pop("segment").tolist()
    structure = build.restore(view.space, arrays) if 0 < stop <= view.rows else None
    return () if structure is None else (Segment(structure, 0, stop, view.tuning, True, -edits_since),)


@cached(LRUCache(256), lambda space: (replace(space, divisors=None), space.divisors is None), threading.Lock())
def _warm(space: Space) -> None:
    """Compile or load the search kernels: once for each kind of space, however many indexes share it."""
    with _loading_columns:  # Meanwhile a new server's helper compiles these. Racing it would leave a core idle.
        pass
    build.warm(space)


@cache
def load_column_kernels() -> None:
    """Compile or load the kernels of ids and metadata, so that no request on the event loop has to."""
    with _loading_columns:
        metadata.merged(Texts.blank(1), Texts.blank(1))
        for ids in (np.arange(1), Texts.of([b"a"])):
            store = MemoryStore(State(Settings(name="warm-up", dimension=1)))
            store.apply(Change(store.view.state, written=Points(ids, np.zeros((1, 1)), metadata.encode([{"a": "b"}]))))
            store.view.get(ids, where=Compared("a", "$gt", ""))[1].ids.tolist()
