"""One named index: its points in memory, kept durable by its journal."""

import copy
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

from knnd.engine import writes
from knnd.engine.commit_queue import CommitQueue, Resolver
from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.engine.snapshots.saver import Saver
from knnd.engine.snapshots.scheduler import SnapshotScheduler
from knnd.engine.writes import Write, Written
from knnd.errors import KnndError, OutOfSpaceError, UnavailableError
from knnd.model.settings import Changes, Settings
from knnd.resources import cancellation
from knnd.storage.failures import explained_failures, is_full
from knnd.storage.format import snapshots
from knnd.storage.journal import Journal
from knnd.store.filters.conditions import Filter
from knnd.store.points import Ids, Points, concatenate_ids
from knnd.store.protocol import Change, State, Status, Store, View

_NO_IDS = concatenate_ids([])
_SMALL_BYTES = 256 << 10


class Index:
    """A store and its journal, kept in step. Read through `view`, and change it through the methods.

    Every method blocks and is thread-safe. A change is durable when its call returns.
    """

    def __init__(self, store: Store, journal: Journal, scheduler: SnapshotScheduler) -> None:
        self.journal = journal
        self.is_retired = False  # It was dropped, replaced or closed, so long work on it should stop.
        self._store = store
        self._scheduler = scheduler
        self._commits = CommitQueue(store, journal)
        self._saving = threading.Lock()
        self._saver = Saver(store, journal, self._commits, store.view.count())

    @classmethod
    def load(
        cls, journal: Journal, new_store: Callable[[State], Store], scheduler: SnapshotScheduler, is_one_of_many: bool
    ) -> "Index":
        """Bring a stored index back into memory.

        Among many, a small index builds nothing until it is written to: a scan is quick, and so is the start.
        """
        with ExitStack() as undo:
            undo.callback(journal.close)
            with journal.recover() as (snapshot, structures, changes):
                store = undo.enter_context(closing(new_store(snapshot.state)))
                store.load(snapshot.chunks, snapshot.size, structures)
                snapshot.finish()
                index = cls(store, journal, scheduler)
                if structures:
                    index._saver.note_structures_are_saved()
                index._commits.replay(changes)
            store.start(at_rest=is_one_of_many and _is_quick_to_scan(store.view.state.settings, journal.size.nbytes))
            undo.pop_all()
        return index

    @property
    def view(self) -> View:
        return self._store.view

    @property
    def log_bytes(self) -> int:
        return self.journal.size.log_bytes

    def status(self) -> Status:
        return self._store.status()

    def describe(self) -> dict[str, Any]:
        view, (memory_bytes, building, plan) = self.view, self.status()
        settings = view.state.settings.model_dump(exclude={"recall_given"})
        now = {"count": view.count(), "memory_bytes": memory_bytes, "building": building, "plan": asdict(plan)}
        return settings | now | {"sequence": view.state.sequence}

    def wait_until_built(self) -> None:
        while self.status().building and not self._commits.refusal:
            time.sleep(0.005)

    def write(self, write: Write, precondition: Callable[[View], None] | None = None) -> Written:
        """Store points. `precondition` sees the index under the commit lock, and raises to refuse the write."""

        def admit(more: int) -> None:
            held.enter_context(self._store.admitting(more, 0))

        def resolve(view: View, state: State) -> Change | None:
            if precondition:
                precondition(view)
            return writes.resolve_write(write, view, state, admit)

        reads_all = precondition or write.changes or write.replace_all
        reads = None if reads_all else _NO_IDS if write.ids is None else write.ids
        count, text_bytes = write.size
        with self._store.admitting(count, text_bytes), ExitStack() as held:
            change, view = self._commit(resolve, reads, count)
        return Written(change.written.ids if change and change.written else _NO_IDS, _count_after_write(view))

    def configure(self, changes: Changes) -> None:
        self.write(Write(changes=changes))

    def patch_metadata(self, id: Ids, patch: dict[str, Any]) -> tuple[Points, Settings]:
        """The point afterwards, and the settings that it is stored under."""
        with self._store.admitting(1, len(str(patch))):
            change, _ = self._commit(partial(writes.resolve_patch, id, patch), id, 1)
        assert change and change.written
        return change.written, change.state.settings

    def delete(self, ids: Ids | None, where: Filter | None) -> int:
        size = self.view.count() if ids is None else len(ids)
        resolve = partial(writes.resolve_delete, ids, where)
        with self._store.admitting(0, 0):
            change, _ = self._commit(resolve, ids, size, only_deletes=True)
        return 0 if change is None or change.deleted is None else len(change.deleted)

    def export(self) -> Iterator[bytes]:
        """A self-contained snapshot of the index as it is at this call."""
        return snapshots.in_blocks(snapshots.encode(self.view))

    def snapshot(self) -> None:
        """Take a snapshot now, so that a restart has no log to replay. Writers go on meanwhile."""
        with self._saving:
            self.check_in_service()
            self._saver.save(rewrite=True)

    def snapshot_if_due(self, policy: SnapshotPolicy) -> bool:
        """Take a snapshot if the policy wants one and none is under way. Returns whether to ask again later."""
        with _if_free(self._saving) as is_free:
            return not self._commits.refusal and (not is_free or self._saver.save_if_due(policy))

    def drop_dead_points(self) -> bool:
        """Take a snapshot if the journal holds deleted or replaced points. Returns whether it took one."""
        if not self.journal.size.log_changes:
            return False
        with self._saving:
            return not self._commits.refusal and self._saver.drop_dead_points()

    def check_in_service(self) -> None:
        """Raise the error that a write would get from an index that takes no more."""
        if refusal := self._commits.refusal:
            raise copy.copy(refusal)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Hold off commits and snapshots for the length of the block."""
        with self._saving, self._commits.paused():
            yield

    def retire(self, refusal: KnndError) -> None:
        """End the index, and answer later writes with `refusal`. Call while paused. Readers can finish."""
        self._commits.refusal, self.is_retired = refusal, True
        self._store.close()  # First, since it may be reading the log.
        self.journal.close()

    def switch_to(self, store: Store, journal: Journal) -> None:
        """Carry on with a started store that holds the same points, and its journal. Call while paused."""
        old_store, old_journal = self._store, self.journal
        self._commits.switch_to(store, journal)
        self._store, self.journal = store, journal
        self._saver = Saver(store, journal, self._commits, store.view.count())
        old_store.close()
        old_journal.close()

    def close(self, with_snapshot: bool) -> None:
        """End the index at a stop. With a snapshot, the next start has nothing to replay."""
        with self.paused():
            if with_snapshot and not self._commits.refusal:
                self._saver.save_if_changed()
            self.retire(UnavailableError("the server is stopping", "stopping"))

    def _commit(
        self, resolve: Resolver, reads: Ids | None, size: int, only_deletes: bool = False
    ) -> tuple[Change | None, View]:
        """Submit a change. On a full disk it is tried again: a delete on the reserve, others after a clean-up."""
        try:
            outcome = self._commits.submit(resolve, reads, size)
        except OutOfSpaceError as error:
            if not is_full(error) or not (only_deletes or self._scheduler.free_disk()):
                raise
            outcome = self._delete_on_reserve(resolve) if only_deletes else self._commits.submit(resolve, reads, size)
        self._scheduler.note_change(outcome[1].state.settings.name)
        return outcome

    def _delete_on_reserve(self, resolve: Resolver) -> tuple[Change | None, View]:
        with self._saving, explained_failures(), self.journal.reserve_released():
            outcome = self._commits.submit(resolve, None, 0)
            with cancellation.scope(None):
                self._saver.drop_dead_points(on_reserve=True)
            return outcome


def _is_quick_to_scan(settings: Settings, stored_bytes: int) -> bool:
    return settings.algorithm == "auto" and stored_bytes <= _SMALL_BYTES


@contextmanager
def _if_free(lock: "threading.Lock") -> Iterator[bool]:
    is_free = lock.acquire(blocking=False)
    try:
        yield is_free
    finally:
        if is_free:
            lock.release()


def _count_after_write(view: View) -> int:
    try:
        return view.count()
    except UnavailableError as error:  # A shard was lost between the log and memory.
        raise UnavailableError(f"the write is stored, but {error.detail}", "stored_but_unavailable") from None
