"""One named index: its points in memory, kept durable by its journal."""

import copy
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

from knnd.engine import expiry, selected_writes, writes
from knnd.engine.commit_queue import CommitQueue, Resolver
from knnd.engine.idempotency import Attempt, RepeatedError
from knnd.engine.outcomes import Done, Tally
from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.engine.snapshots.saver import Saver
from knnd.engine.snapshots.scheduler import SnapshotScheduler
from knnd.engine.writes import Write, Written
from knnd.errors import ConflictError, KnndError, OutOfSpaceError, UnavailableError, stopping
from knnd.model.names import are_same
from knnd.model.settings import Changes, Settings
from knnd.resources import cancellation
from knnd.storage.failures import explained_failures, is_full
from knnd.storage.format import snapshots
from knnd.storage.journal import Journal
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns, Ids, Points, concatenate_ids
from knnd.store.protocol import Change, State, Status, Store, View
from knnd.store.reads import stored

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
        self._late_views = expiry.LateViews()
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
        index.watch_expiry()
        return index

    @property
    def view(self) -> View:
        view = self._store.view
        return self._late_views.of(view) if expiry.is_late(view.state) else view

    @property
    def log_bytes(self) -> int:
        return self.journal.size.log_bytes

    @property
    def sequence(self) -> int:
        return self._store.view.state.sequence

    def status(self) -> Status:
        return self._store.status()

    def describe(self) -> dict[str, Any]:
        view, (memory_bytes, building, plan) = self.view, self.status()
        settings = view.state.settings.model_dump(exclude={"recall_given"})
        now = {"count": view.count(), "memory_bytes": memory_bytes, "building": building, "plan": plan.described()}
        return settings | now | {"sequence": view.state.sequence}

    def wait_until_built(self) -> None:
        while self.status().building and not self._commits.refusal:
            time.sleep(0.005)

    def write(
        self,
        write: Write,
        precondition: Callable[[View], None] | None = None,
        attempt: Attempt | None = None,
        features: list[str] | None = None,
    ) -> Written:
        """Store points. `precondition` sees the index under the commit lock, and raises to refuse the write.

        `features` names the columns of the write, which is refused if the index has other names by then.
        """

        def admit(more: int) -> None:
            held.enter_context(self._store.admitting(more, 0))

        def resolve(view: View, state: State) -> Change | None:
            if precondition:
                precondition(view)
            if features and not are_same(features, state.settings.features or features):
                raise ConflictError("the index's features have just changed; try again", "categories_changed")
            return writes.resolve_write(write, view, state, admit)

        reads_all = precondition or write.changes or write.replace_all or write.replacing
        reads = None if reads_all else _NO_IDS if write.ids is None else write.ids
        with ExitStack() as held:
            done = self._carry_out(resolve, reads, write.size, attempt, write.ids)
        return done.written(write.ids, write.size[0])

    def configure(self, changes: Changes) -> None:
        self.write(Write(changes=changes))

    def patch_metadata(self, id: Ids, patch: dict[str, Any], attempt: Attempt | None = None) -> tuple[Points, Settings]:
        """The point afterwards, and its settings. A repeat gets it as it is now, since no receipt holds values."""
        resolve = partial(selected_writes.resolve_patch, id, patch)
        change = self._carry_out(resolve, id, (1, len(str(patch))), attempt, id).change
        if change and change.written:
            return change.written, change.state.settings
        view = self.view
        return stored(view, id), view.state.settings

    def update(
        self, ids: Ids | None, where: Filter | None, patch: dict[str, Any], attempt: Attempt | None = None
    ) -> int:
        count, text_bytes = 0 if ids is None else len(ids), 0
        if ids is None and where is not None:
            for chunk in self.view.chunks(Columns(ids=True, metadata=True), where):
                count, text_bytes = count + len(chunk), text_bytes + chunk.nbytes
        resolve = partial(selected_writes.resolve_update, ids, where, patch)
        return self._carry_out(resolve, ids, (count, text_bytes + count * len(str(patch))), attempt).tally.written

    def delete(self, ids: Ids | None, where: Filter | None, attempt: Attempt | None = None) -> int:
        resolve = partial(selected_writes.resolve_delete, ids, where)
        return self._carry_out(resolve, ids, None, attempt).tally.deleted

    def expire(self) -> None:
        """Delete the points whose time has come. The sweeper calls this."""
        with self._store.admitting(0, 0):
            self._commit(expiry.resolve_sweep, None, 0, only_deletes=True)
        self._late_views.forget()

    def catch_up(self, head: float) -> None:
        """Apply what other servers have logged, at least up to the change `head`."""
        with self.journal.untrimmed():
            self._commits.catch_up(head)
        self.watch_expiry()

    def watch_expiry(self) -> None:
        """Have the index swept when its next point expires. Call once it is in service."""
        expiry.SWEEPER.watch(self, self._store.view.state.next_expiry)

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
            self.retire(stopping())

    def _carry_out(
        self,
        resolve: Resolver,
        reads: Ids | None,
        size: tuple[int, int] | None,
        attempt: Attempt | None,
        named: Ids | None = None,
    ) -> Done:
        """Carry a caller's change out, unless `attempt` is a repeat.

        `size` is the points and the text bytes that it adds, or None for a delete. `named` is the ids that it writes.
        """
        try:
            if attempt:
                attempt.check_is_new(self._store.view)  # Before memory is asked for, which a repeat does not need.
                resolve = partial(attempt.resolve_once, resolve, named)
            if expiry.is_late(self._store.view.state):
                self.expire()
            count = size[0] if size else 0 if reads is None else len(reads)
            if size:
                self.journal.wait_for_room(_stored_bytes(self._store.view.state.settings, *size))
            with self._store.admitting(*size or (0, 0)):
                change, view = self._commit(resolve, reads, count, size is None, attempt.key if attempt else None)
        except RepeatedError as repeat:
            return repeat.done
        return Done(Tally.of(change, named), partial(_count_after_write, view), change)

    def _commit(
        self, resolve: Resolver, reads: Ids | None, size: int, only_deletes: bool = False, key: bytes | None = None
    ) -> tuple[Change | None, View]:
        """Submit a change. On a full disk it is tried again: a delete on the reserve, others after a clean-up."""
        try:
            outcome = self._commits.submit(resolve, reads, size, key)
        except OutOfSpaceError as error:
            if not is_full(error) or not (only_deletes or self._scheduler.free_disk()):
                raise
            outcome = self._delete_on_reserve(resolve) if only_deletes else self._commits.submit(resolve, None, size)
        self._scheduler.note_change(outcome[1].state.settings.name)
        self.watch_expiry()
        return outcome

    def _delete_on_reserve(self, resolve: Resolver) -> tuple[Change | None, View]:
        with self._saving, explained_failures(), self.journal.reserve_released():
            outcome = self._commits.submit(resolve, None, 0)
            with cancellation.scope(None):
                self._saver.drop_dead_points(on_reserve=True)
            return outcome


def _stored_bytes(settings: Settings, points: int, text_bytes: int) -> int:
    """Roughly: an id and each coordinate count as 8 bytes."""
    return 8 * points * (settings.dimension + 1) + text_bytes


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
