"""Taking an index's snapshots, and deciding when one is due."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from knnd.engine.commit_queue import CommitQueue
from knnd.engine.snapshots.policy import SnapshotPolicy
from knnd.errors import KnndError
from knnd.search.protocol import Tuning
from knnd.storage.journal import Journal
from knnd.storage.shared import EndedError
from knnd.store.protocol import Store

logger = logging.getLogger(__name__)


class _Build(NamedTuple):
    """What a search structure was built for. While this holds, a restart can use the saved one."""

    algorithm: str
    tuning: Tuning
    divisors: list[float] | None


class Saver:
    """Takes one index's snapshots, and tracks what has changed since the last. For one thread at a time."""

    def __init__(self, store: Store, journal: Journal, commits: CommitQueue, count: int) -> None:
        """`count` is the number of points that the journal holds now, all of them alive."""
        self._store, self._journal, self._commits = store, journal, commits
        self._saved_build: _Build | None = None
        self._saved_changes = commits.changed_points
        self._saved_count = count
        self._checked_sequence = -1
        self._retry_at = self._saved_at = self._save_took = 0.0

    def note_structures_are_saved(self) -> None:
        self._saved_build = self._finished_build()

    def save(self, rewrite: bool, on_reserve: bool = False) -> None:
        # Read before the view, so that a race can only cause one snapshot too many.
        build, changed_points = self._finished_build(), self._commits.changed_points
        view, began = self._store.view, time.monotonic()
        if on_reserve:
            self._journal.snapshot_points(view)
        else:
            self._journal.snapshot(view, structures_only=not rewrite and not self._journal.size.log_changes)
        self._saved_build, self._saved_changes, self._saved_count = build, changed_points, view.count()
        self._saved_at = time.monotonic()
        self._save_took = self._saved_at - began

    def save_if_due(self, policy: SnapshotPolicy) -> bool:
        """Take a snapshot if the policy wants one. Returns whether one may fall due without a further change."""
        if time.monotonic() < self._retry_at:
            return True
        was_building = self._store.status().building
        if self._try_saving(lambda: self._is_due(policy) and self._claim()):
            return was_building or self._checked_sequence != self._store.view.state.sequence
        self._retry_at, self._checked_sequence = time.monotonic() + policy.retry_seconds, -1
        return True

    def drop_dead_points(self, on_reserve: bool = False) -> bool:
        """Take a snapshot if the journal holds deleted or replaced points. Returns whether it took one."""
        before = self._saved_changes, self._saved_count
        self._try_saving(lambda: self._dead_points() > 0, on_reserve)
        return (self._saved_changes, self._saved_count) != before

    def save_if_changed(self) -> None:
        self._try_saving(lambda: self._journal.size.log_changes > 0 or self._finished_build() != self._saved_build)

    def _try_saving(self, is_wanted: Callable[[], bool], on_reserve: bool = False) -> bool:
        try:
            if is_wanted():
                self.save(False, on_reserve)
        except EndedError:  # It needs no snapshot any more.
            return False
        except Exception as error:
            problem = f"index {self._store.view.state.settings.name} took no snapshot, but its log has every write"
            logger.error("%s: %s", problem, error, exc_info=not isinstance(error, KnndError))
            return False
        return True

    def _is_due(self, policy: SnapshotPolicy) -> bool:
        view = self._store.view
        if policy.log_is_long(*self._journal.size) or self._is_short_of_disk():
            return True
        if time.monotonic() < self._saved_at + policy.rest_factor * self._save_took:
            return False
        if view.state.sequence == self._checked_sequence or not (build := self._finished_build()):
            return False
        self._checked_sequence = view.state.sequence
        changed_points = self._commits.changed_points - self._saved_changes
        return policy.is_worth_keeping(view.count(), changed_points, build != self._saved_build)

    def _claim(self) -> bool:
        if not (is_claimed := self._journal.claim_snapshot()):
            self._checked_sequence = -1  # So that it is looked at again.
        return is_claimed

    def _dead_points(self) -> int:
        """Roughly how many points in the journal have been deleted or replaced. 0 only if none has."""
        return self._commits.changed_points - self._saved_changes - (self._store.view.count() - self._saved_count)

    def _is_short_of_disk(self) -> bool:
        """Whether a snapshot would give back more space than the disk has left."""
        if (dead := self._dead_points()) <= 0:
            return False
        return self._journal.size.nbytes * dead / (dead + self._store.view.count()) > self._journal.free_bytes

    def _finished_build(self) -> _Build | None:
        settings, status = self._store.view.state.settings, self._store.status()
        return None if status.building else _Build(status.plan.algorithm, Tuning.of(settings), settings.divisors)
