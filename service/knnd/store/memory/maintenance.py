"""Background work on an in-memory index: sealing the tail, rebuilding the first segment, dropping dead rows.

There are two threads, so that a long rebuild never holds up sealing. Each task works from one view without a lock,
and then puts its result into whichever view is current, if the result still fits there.
"""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

import numpy as np

from knnd.model.arrays import Ints
from knnd.resources import allocator, cancellation
from knnd.resources.memory_budget import Account
from knnd.search import build
from knnd.search.protocol import BuildCancelledError
from knnd.store.memory.schedule import BackgroundThread, DueTask, Schedule
from knnd.store.memory.table import Table
from knnd.store.memory.view import Contents, MemoryView, Segment, new_row_numbers
from knnd.store.points import STORED

_BYTES_PER_VALUE = 4  # In a tree.
_RENUMBERING_BYTES = 32  # For each row.
_LONGEST_WAIT_SECONDS = 10
_LARGE_BYTES = 256 << 20


class CurrentView:
    """The latest view of an index, which the writer and maintenance both replace, and its memory account.

    Reading `view` needs no lock. Publishing another, or changing its table, needs `changing`.
    """

    __slots__ = ("_structure_bytes", "account", "changing", "compacted_rows", "view")

    def __init__(self, view: MemoryView, account: Account) -> None:
        self.view, self.account = view, account
        self.changing = threading.Condition()
        self.compacted_rows = 0  # Gone from the table, but still in the structures until they are rebuilt.
        self._structure_bytes = 0

    def publish(self, view: MemoryView) -> None:
        before, self.view = self.view, view
        if view.segments is not before.segments or view.contents is not before.contents:
            self._structure_bytes = view.structure_bytes
            self.compacted_rows = self.compacted_rows if view.segments else 0
            self.count_leftovers(before, view)
        self.report()

    def report(self) -> None:
        """Tell the budget what the index takes.

        Structures count as they will be once rebuilt, so that a delete frees memory at once and a write takes it.
        """
        view, table = self.view, self.view.contents.table
        if view.segments:
            structures = self._structure_bytes * view.rows / view.segments[-1].stop
        else:
            structures = _BYTES_PER_VALUE * table.vectors.filled.size
        live_share = (view.rows - view.dead) / (view.rows + self.compacted_rows or 1)
        live_bytes = max(0, table.nbytes - table.dead_bytes) + view.state.receipts.nbytes()
        self.account.report(live_bytes + int(live_share * structures), table.dead_bytes)

    def copying(self, hurried: Callable[[], bool]) -> AbstractContextManager[None]:
        """Hold memory for a rebuild or a compaction. Either takes up to as much as the table again."""
        view = self.view
        size = view.table.nbytes - view.table.dead_bytes + _RENUMBERING_BYTES * view.rows
        return self.account.budget.copying(size, hurried)

    def count_leftovers(self, before: MemoryView, after: MemoryView | None) -> None:
        """Charge the work space for what the index has let go of, for as long as a slow reader still keeps it."""
        work_space = self.account.budget.work_space
        if after is None or after.table is not before.table:
            work_space.hold_until_freed(before.table, before.table.nbytes)
        for segment in before.segments:
            if after is None or segment not in after.segments:
                work_space.hold_until_freed(segment, segment.structure.nbytes)


class Maintenance:
    """Keeps one index quick to search and free of dead rows, as its `Schedule` says."""

    def __init__(self, current: CurrentView, schedule: Schedule) -> None:
        self._current, self._schedule = current, schedule
        name = current.view.state.settings.name
        self._threads: tuple[BackgroundThread, ...] = (
            BackgroundThread(f"sealing {name}", self._next_seal),
            BackgroundThread(f"rebuilding {name}", self._next_rebuild),
        )
        self._written_at = 0.0
        self._rebuilt_at, self._rebuild_took = time.monotonic(), 0.0
        self._claimed_rows = 0  # The rebuild under way will replace the segments up to here.
        self._compacting = threading.Lock()
        self._closed = False

    @property
    def busy(self) -> bool:
        """Whether any task is running or planned.

        Each thread pokes the other before it rests, so the threads are read twice to miss no handover.
        """
        return any(thread.busy for thread in self._threads * 2)

    def wait_for_backlog(self) -> None:
        """Slow a writer that outruns sealing."""
        if not self._schedule.is_backlogged(self._current.view):
            return
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while self._schedule.is_backlogged(self._current.view) and not self._closed and time.monotonic() < deadline:
            cancellation.check()
            with self._current.changing:
                self._current.changing.wait_for(lambda: not self._schedule.is_backlogged(self._current.view), 0.25)

    def note_write(self) -> None:
        self._written_at = time.monotonic()
        self.poke()

    def poke(self) -> None:
        """Start whatever work has become due."""
        for thread in self._threads:
            thread.poke()

    def close(self) -> None:
        self._closed = True
        for thread in self._threads:
            thread.close()
        self._threads = ()  # They refer back to this, which would keep the points until a garbage collection.

    def _until_pause(self) -> float:
        return max(0, self._written_at + self._schedule.pause_seconds - time.monotonic())

    def _next_seal(self) -> DueTask | None:
        delay = self._schedule.seal_delay(self._current.view, self._until_pause())
        return None if delay is None else (delay, self._seal)

    def _next_rebuild(self) -> DueTask | None:
        view, until_pause = self._current.view, self._until_pause()
        schedule, rested = self._schedule, time.monotonic() - self._rebuilt_at
        soonest: DueTask | None = None
        for delay, work in (
            (schedule.compact_delay(view, until_pause), self.compact),
            (schedule.rebuild_delay(view, until_pause, rested, self._rebuild_took), self._rebuild),
            (until_pause if schedule.needs_fields(view) else None, self._prepare_fields),
        ):
            if delay is not None and (soonest is None or delay < soonest[0]):
                soonest = delay, work
        return soonest

    def _seal(self) -> None:
        """Build a quick structure over the tail, and over the small segments just before it."""
        view = self._current.view
        if view.sealed_rows < view.rows:
            start = self._schedule.merge_start(view, self._claimed_rows)
            segment = view.sealed_tail() if start == view.sealed_rows else view.seal(start)
            self._install(view, segment)

    def _rebuild(self) -> None:
        """Replace all segments with one, whose structure the selector chooses."""
        began, view = time.monotonic(), self._current.view
        if view.sealed_rows < view.rows:
            self._install(view, view.sealed_tail())
        with self._current.changing:
            view = self._current.view
            self._claimed_rows = view.sealed_rows
        try:
            with suppress(BuildCancelledError):
                self._rebuild_sealed(view)
        finally:
            self._claimed_rows = 0
            self._rebuilt_at = time.monotonic()
            self._rebuild_took = self._rebuilt_at - began
        is_large = view.table.nbytes >= _LARGE_BYTES
        del view  # It holds the old structures.
        if is_large:
            allocator.return_freed_memory()

    def _rebuild_sealed(self, view: MemoryView) -> None:
        def cancelled() -> bool:
            return self._closed or not self._still_fits(view)

        if not len(rows := view.live_rows(0, view.sealed_rows)):
            return
        base = view.segments[0]
        previous = base.structure if base.chosen and base.tuning == view.tuning else None
        with self._current.copying(cancelled):
            structure = build.best(view.space, view.tuning, view.table.vectors.filled, rows, previous, cancelled)
        edits = view.edits - (view.rows - view.sealed_rows)
        self._install(view, Segment(structure, 0, view.sealed_rows, view.tuning, True, edits))
        self._prepare_fields()

    def _prepare_fields(self) -> None:
        view = self._current.view
        if self._schedule.needs_fields(view):
            view.table.prepare_fields(view.rows, like=view.table)

    def _still_fits(self, source: MemoryView) -> bool:
        view = self._current.view
        return view.contents is source.contents and view.space == source.space and view.tuning == source.tuning

    def _install(self, source: MemoryView, segment: Segment) -> None:
        """Put `segment` in the place of those that it covers, unless it would cut through one or through a claim."""
        with self._current.changing:
            view = self._current.view
            before = tuple(other for other in view.segments if other.stop <= segment.start)
            after = tuple(other for other in view.segments if other.start >= segment.stop)
            joins = (before[-1].stop if before else 0) == segment.start
            reaches = after[0].start == segment.stop if after else view.sealed_rows <= segment.stop
            if self._still_fits(source) and joins and reaches and not segment.start < self._claimed_rows < segment.stop:
                if not before:
                    self._current.compacted_rows = 0
                self._current.publish(replace(view, segments=(*before, segment, *after)))
                self._current.changing.notify_all()
        self.poke()

    def compact(self, hurried: bool = False) -> None:
        """Drop the dead rows. With `hurried`, this does not wait for the memory that other copies hold."""
        with cancellation.scope(None), self._current.copying(lambda: hurried or self._closed), self._compacting:
            self._compact()
        self._current.account.cache_grew(self._current.view.cache_bytes)
        self.poke()

    def _compact(self) -> None:
        """Copy the live rows to a new table. Writers wait only while it catches up with what they did meanwhile."""
        current = self._current
        with current.changing:
            source, dead_bytes = current.view, current.view.table.dead_bytes
        if self._closed or not source.dead:
            return
        kept = source.live_rows(0, source.rows).astype(np.int32)
        table = Table(source.space, source.table.keeps_ages, current.account)
        _copy_rows(source, kept, table)
        table.prepare_fields(len(table), like=source.table)
        with current.changing:
            view = current.view
            if view.contents is source.contents:
                _copy_rows(view, newer := np.arange(source.rows, view.rows, dtype=np.int32), table)
                table.dead_bytes = view.table.dead_bytes - dead_bytes
                kept = np.concatenate([kept, newer])
                moved = _moved(view, kept, table)
                current.compacted_rows += view.sealed_rows - moved.sealed_rows if moved.segments else 0
                current.publish(moved)
                current.changing.notify_all()


def _copy_rows(view: MemoryView, rows: Ints, table: Table) -> None:
    expected = len(table) + len(rows)
    for run in view.table.split(rows):
        table.append(view.table.take(run, STORED, view.rows), expected)


def _moved(view: MemoryView, kept: Ints, table: Table) -> MemoryView:
    """`view` on a table that holds its rows `kept`."""
    view.table.died.filled.take(kept, out=table.died.filled, mode="clip")
    numbers = new_row_numbers(kept, view.rows)
    segments = []
    for segment in view.segments:
        start, stop = kept.searchsorted((segment.start, segment.stop)).tolist()
        if start < stop:
            segments.append(replace(segment, structure=segment.structure.renumbered(numbers), start=start, stop=stop))
    dead = int(np.count_nonzero(table.died.filled))
    return replace(view, contents=Contents.of(table), rows=len(kept), dead=dead, segments=tuple(segments))
