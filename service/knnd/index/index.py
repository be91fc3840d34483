"""One named index: its points in memory, kept durable by its files."""

import copy
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from knnd.errors import KnndError, UnavailableError
from knnd.index import merging, snapshots, writes
from knnd.index.commits import CommitQueue
from knnd.index.conditions import Filter
from knnd.index.files import IndexFiles
from knnd.index.memory_budget import MemoryBudget
from knnd.index.points import Ids, Points, concatenate_ids
from knnd.index.saver import Saver
from knnd.index.snapshot_policy import SnapshotPolicy
from knnd.index.store import Change, State, Status, Store, View
from knnd.index.writes import Write, Written
from knnd.settings import Changes
from knnd.storage.disk import DISK_ERRORS

_NO_IDS = concatenate_ids([])


class Index:
    """Every method blocks and is thread-safe. A change has reached the disk when its call returns."""

    def __init__(self, store: Store, files: IndexFiles, budget: MemoryBudget) -> None:
        self.files = files
        self.is_retired = False  # It was dropped, replaced or closed, so long work on it should stop.
        self._store = store
        self._budget = budget
        self._commits = CommitQueue(store, files)
        store.recover_from(files.replay)
        self._saving = threading.Lock()
        self._saver = Saver(store, files, self._commits)

    @classmethod
    def load(cls, files: IndexFiles, new_store: Callable[[State], Store], budget: MemoryBudget) -> "Index":
        with ExitStack() as undo:
            undo.callback(files.log.close)
            files.log.open()
            with files.replay() as (snapshot, changes):
                store = undo.enter_context(closing(new_store(snapshot.state)))
                structures = files.structures(snapshot.state.sequence)
                store.load(snapshot.chunks, snapshot.size, structures)
                snapshot.finish()
                index = cls(store, files, budget)
                if structures:
                    index._saver.note_structures_are_saved()
                # Shards number their points as they come, and a refill must arrive at the same numbers.
                is_sharded = snapshot.state.settings.shards > 1
                for change in changes if is_sharded else merging.in_runs(changes, snapshot.state):
                    index._commits.apply(change)
            with suppress(*DISK_ERRORS):
                files.tidy(snapshot.state.sequence)
            store.start()
            undo.pop_all()
        return index

    @property
    def view(self) -> View:
        return self._store.view

    @property
    def log_bytes(self) -> int:
        return self.files.log.nbytes

    def status(self) -> Status:
        return self._store.status()

    def describe(self) -> dict[str, Any]:
        view, (memory_bytes, building, plan) = self.view, self.status()
        settings = view.state.settings.model_dump(exclude={"recall_given"})
        now = {"count": view.count(), "memory_bytes": memory_bytes, "building": building, "plan": asdict(plan)}
        return settings | now

    def wait_until_built(self) -> None:
        while self.status().building and not self._commits.refusal:
            time.sleep(0.005)

    def write(self, write: Write, precondition: Callable[[View], None] | None = None) -> Written:
        """`precondition` sees the index just as the write finds it, under the commit lock, and raises to refuse."""

        def resolve(view: View, state: State) -> Change | None:
            if precondition:
                precondition(view)
            return writes.resolve_write(write, view, state)

        reads_all = precondition or write.changes or write.replace_all
        reads = None if reads_all else _NO_IDS if write.ids is None else write.ids
        count, text_bytes = write.size
        with (
            self._budget.reserved(self.view.state.settings, count, text_bytes),
            self._store.admitting(count, text_bytes),
        ):
            change, view = self._commits.submit(resolve, reads, count)
        return Written(change.written.ids if change and change.written else _NO_IDS, _count_after_write(view))

    def configure(self, changes: Changes) -> None:
        self.write(Write(changes=changes))

    def patch_metadata(self, id: Ids, patch: dict[str, Any]) -> Points:
        with self._budget.reserved(self.view.state.settings, 1, 0), self._store.admitting(1, 0):
            change, _ = self._commits.submit(partial(writes.resolve_patch, id, patch), id, 1)
        assert change and change.written
        return change.written

    def delete(self, ids: Ids | None, where: Filter | None) -> int:
        size = self.view.count() if ids is None else len(ids)
        with self._store.admitting(0, 0):
            change, _ = self._commits.submit(partial(writes.resolve_delete, ids, where), ids, size)
        return 0 if change is None or change.deleted is None else len(change.deleted)

    def export(self) -> Iterator[bytes]:
        """A self-contained snapshot of the index as it is at this call."""
        return snapshots.in_blocks(snapshots.encode(self.view))

    def snapshot(self) -> None:
        """Writers go on meanwhile."""
        with self._saving:
            if refusal := self._commits.refusal:
                raise copy.copy(refusal)
            self._saver.save(rewrite=True)

    def snapshot_if_due(self, policy: SnapshotPolicy) -> None:
        """To be called at intervals."""
        with self._saving:
            if not self._commits.refusal:
                self._saver.save_if_due(policy)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Nothing touches the index's files meanwhile."""
        with self._saving, self._commits.paused():
            yield

    def retire(self, refusal: KnndError) -> None:
        """Call while paused. Readers that hold a view can finish."""
        self._commits.refusal, self.is_retired = refusal, True
        self._store.close()  # First, since it may be reading the log.
        self.files.log.close()

    def close(self) -> None:
        """Stop cleanly, leaving nothing to replay."""
        with self.paused():
            if not self._commits.refusal:
                self._saver.save_if_changed()
            self.retire(UnavailableError("the server is stopping", "stopping"))


def _count_after_write(view: View) -> int:
    try:
        return view.count()
    except UnavailableError as error:  # A shard was lost between the log and memory.
        raise UnavailableError(f"the write is stored, but {error.detail}", "stored_but_unavailable") from None
