"""An index whose points are in shards.

The log is the truth and shards are disposable. So a change that is in the log never fails here: a shard
that misses it is marked as down, answers nothing meanwhile, and gets it from the log when it is reloaded.
"""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from knnd.resources.memory_budget import Account, MemoryBudget
from knnd.search.protocol import Choice
from knnd.search.space import Space
from knnd.store.memo import Memo
from knnd.store.points import Points
from knnd.store.protocol import Change, History, SavedStructures, State, Status
from knnd.store.sharded.budget import ClusterBudget
from knnd.store.sharded.group import ShardGroup
from knnd.store.sharded.link import Link
from knnd.store.sharded.loading import ShardLoader
from knnd.store.sharded.messages import Report, ViewId
from knnd.store.sharded.view import ShardedView
from knnd.store.sharded.watching import Watcher
from knnd.store.sharded.worker import RemoteCall


class ShardedStore:
    """The `Store` of a sharded index. It holds no points: it sends each change to the shards that it touches."""

    def __init__(self, state: State, links: Sequence[Link], budget: ClusterBudget, release: Callable[[], None]) -> None:
        """`release` is called, on any thread, once the store is closed and its last view is gone."""
        self._account = Account()  # For the receipts and the memo. The points count against `budget`.
        self._group, self._budget, self._release = ShardGroup(links, Memo(self._account.cache_grew)), budget, release
        self._loader = ShardLoader(links, state, _deliver, self._group.held)
        self._history: History | None = None
        self._watchers: list[Watcher] = []
        self._space = Space.of(state.settings)
        self.load(iter(()), 0, [])

    @property
    def view(self) -> ShardedView:
        return self._view

    @property
    def cache_bytes(self) -> int:
        return self._group.memo.nbytes

    def drop_caches(self) -> None:
        self._group.memo.drop()

    def free_dead_rows(self) -> None:
        """There are none in this process."""

    def attach(self, budget: MemoryBudget, history: History) -> None:
        self._history = history
        self._account.open(budget, self)

    def load(self, chunks: Iterator[Points], count: int, structures: SavedStructures) -> None:
        self._loader.load(chunks, count)
        self._publish(count)

    def replay(self, changes: Iterator[Change]) -> None:
        """Many changes travel in one call. They are not merged, since a reload must hand out the same ages."""
        for change in changes:
            self._apply(change, flush=False)

    def admitting(self, count: int, text_bytes: int) -> AbstractContextManager[None]:
        for link in self._group.links:
            link.wait_until_up()
        return self._budget.reserved(self._group.links, self._view.state.settings, count, text_bytes)

    def apply(self, change: Change) -> None:
        self._apply(change, flush=True)

    def start(self, at_rest: bool = False) -> None:
        assert self._history
        self._loader.start()
        if self._view.size is None:
            self._publish(self._reported_size())
        self._watchers = [Watcher(link, self._history, self._group.held) for link in self._group.links]

    def status(self) -> Status:
        """The shards' status, as they last reported it, so this never waits."""
        links = self._group.links
        statuses = [link.report.status for link in links if link.report]
        plan = Choice.of_shards([status.plan for status in statuses]) if statuses else Choice("brute", "")
        if down := [str(link.number) for link in links if link.is_down]:
            plan = replace(plan, reason=f"Waiting for these shards to be restarted and reloaded: {', '.join(down)}.")
        else:
            plan = replace(plan, reason=f"In the first of {len(links)} shards: {plan.reason}")
        building = bool(down) or any(status.building for status in statuses)
        return Status(sum(status.memory_bytes for status in statuses), building, plan)

    def close(self) -> None:
        for watcher in self._watchers:
            watcher.stop()
        self._account.close()
        weakref.finalize(self._group, self._release)
        self._release = lambda: None

    def _apply(self, change: Change, flush: bool) -> None:
        before = self._view
        self._loader.add(change)
        for link in self._group.links:
            link.changed_at = self._loader.changed_at[link.number]
        if flush:
            self._loader.flush()
        if change.state.settings is not before.state.settings:
            self._space = Space.of(change.state.settings)
        size = self._reported_size()
        self._publish(_deduced_size(before, change) if size is None else size)

    def _publish(self, size: int | None) -> None:
        state, changed_at = self._loader.state, tuple(self._loader.changed_at.values())
        self._view = ShardedView(self._group, state, self._space, ViewId(state.sequence), changed_at, size)
        self._account.report(state.receipts.nbytes(), 0)

    def _reported_size(self) -> int | None:
        size = 0
        for link in self._group.links:
            if (report := link.report) is None or not link.changed_at <= report.sequence <= self._loader.state.sequence:
                return None
            size += report.points
        return size


def _deduced_size(before: ShardedView, change: Change) -> int | None:
    """The count after a change, if all its ids are new. With it, such a write is acknowledged while a shard is down."""
    if before.size is None or change.clear or change.deleted is not None:
        return None
    if not change.written:
        return before.size
    ids = change.written.ids
    return before.size + len(ids) if isinstance(ids, np.ndarray) and ids.min() >= before.state.next_id else None


def _deliver(calls: Mapping[Link, RemoteCall[Report]]) -> None:
    for link, report in [(link, link.send("write", call)) for link, call in calls.items() if not link.is_down]:
        try:
            link.note(report())
        except Exception as error:
            link.mark_down(error)
