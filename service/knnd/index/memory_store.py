"""An index in this process's memory."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache

import numpy as np

from knnd.algorithms import build
from knnd.algorithms.protocol import Tuning
from knnd.algorithms.space import Space
from knnd.index import metadata
from knnd.index.conditions import Compared
from knnd.index.keys import earlier_twins
from knnd.index.memory_view import Contents, MemoryView
from knnd.index.points import Points
from knnd.index.schedule import Schedule
from knnd.index.segments import Segment
from knnd.index.store import Change, History, SavedStructures, State, Status
from knnd.index.table import Table
from knnd.index.texts import Texts
from knnd.index.upkeep import Current, Upkeep
from knnd.settings import Settings


class MemoryStore:
    def __init__(self, state: State, schedule: Schedule | None = None, keeps_ages: bool = False) -> None:
        space = Space.of(state.settings)
        contents = Contents.of(Table(space, keeps_ages))
        self._current = Current(MemoryView(state, space, Tuning.of(state.settings), contents))
        self._schedule = schedule or Schedule()
        self._upkeep: Upkeep | None = None

    @property
    def view(self) -> MemoryView:
        return self._current.view

    def load(self, chunks: Iterator[Points], count: int, structures: SavedStructures) -> None:
        """A shard calls this once for each chunk that reaches it."""
        view = self.view
        for points in chunks:
            view.table.append(points, expected=count)
        view = replace(view, rows=len(view.table))
        self._current.view = replace(view, segments=_restored(view, structures))

    def recover_from(self, history: History) -> None:
        """These points cannot be lost without the process."""

    def admitting(self, count: int, text_bytes: int) -> AbstractContextManager[None]:
        """The catalog's budget covers this process."""
        return nullcontext()

    def apply(self, change: Change) -> None:
        with self._current.changing:
            if self._upkeep and change.written:
                self._upkeep.wait_for_room()
            view = self._reconfigured(_written(self.view, change))
            self._current.view = view
        if self._upkeep:
            self._upkeep.note_write()

    def start(self) -> None:
        _load_column_kernels()
        build.warm(self.view.space, self.view.tuning)
        self._upkeep = Upkeep(self._current, self._schedule)
        self._upkeep.poke()

    def status(self) -> Status:
        building = self._upkeep is not None and self._upkeep.busy
        view = self.view
        return Status(view.table.nbytes + sum(part.structure.nbytes for part in view.segments), building, view.plan)

    def close(self) -> None:
        if self._upkeep:
            self._upkeep.close()

    def _reconfigured(self, view: MemoryView) -> MemoryView:
        """Bring the space and the tuning in line with the view's settings."""
        if view.state.settings is self.view.state.settings:
            return view
        space, tuning = Space.of(view.state.settings), Tuning.of(view.state.settings)
        if self._upkeep and (space, tuning) != (view.space, view.tuning):
            build.warm(space, tuning)
        view = replace(view, tuning=tuning)
        if space == view.space:
            return view
        view = replace(view, space=space, segments=())
        # The old structures answer queries meanwhile, so they are never left to scan the whole table.
        return (
            replace(view, segments=(view.sealed_tail(),)) if self._upkeep and self.view.segments and view.rows else view
        )


def _written(view: MemoryView, change: Change) -> MemoryView:
    """Change the table in ways that `view` cannot see, and return a view that does see them."""
    if change.clear:
        view = replace(
            view, contents=Contents.of(Table(view.space, view.table.keeps_ages)), rows=0, dead=0, segments=()
        )
    table, sequence = view.table, change.state.sequence
    deleted = replaced = 0
    if change.deleted is not None:
        rows = table.find(change.deleted, view.rows)
        deleted = table.kill(rows[(rows >= 0) & (earlier_twins(rows) < 0)], sequence)
    if change.written and len(earlier := table.append(change.written)):
        replaced = table.kill(earlier, sequence)
    edits = view.edits + deleted + len(table) - view.rows
    return replace(view, state=change.state, rows=len(table), dead=view.dead + deleted + replaced, edits=edits)


def _restored(view: MemoryView, structures: SavedStructures) -> tuple[Segment, ...]:
    if len(structures) != 1 or "segment" not in structures[0]:
        return ()
    arrays = dict(structures[0])
    stop, edits_since = arrays.pop("segment").tolist()
    structure = build.restore(view.space, view.tuning, arrays) if 0 < stop <= view.rows else None
    return () if structure is None else (Segment(structure, 0, stop, view.tuning, True, -edits_since),)


@cache
def _load_column_kernels() -> None:
    """Use each once, so that no request on the event loop has to compile one."""
    for ids in (np.arange(1), Texts.of([b"a"])):
        store = MemoryStore(State(Settings(name="warm-up", dimension=1)))
        store.apply(Change(store.view.state, written=Points(ids, np.zeros((1, 1)), metadata.encode([{"a": "b"}]))))
        store.view.get(ids, where=Compared("a", "$gt", ""))[1].ids.tolist()
