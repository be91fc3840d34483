"""The write path: resolve, log, apply. Requests that arrive together share one commit.

Whichever caller finds the queue idle commits for all who are waiting. Nothing is applied before it is
on disk, so a request cannot see those ahead of it in its group: the group ends before any request that
would need to.
"""

import copy
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from knnd.errors import KnndError, OutOfSpaceError, UnavailableError
from knnd.index.files import IndexFiles
from knnd.index.points import Id, Ids
from knnd.index.store import Change, State, Store, View

logger = logging.getLogger(__name__)

Resolver = Callable[[View, State], Change | None]  # The state may be ahead of the view. None changes nothing.

_GROUP_IDS = 4_096  # A request that names more gains nothing from company.


@dataclass
class _Request:
    resolve: Resolver
    reads: Ids | None
    change: Change | None = None
    outcome: View | BaseException | None = None


class CommitQueue:
    def __init__(self, store: Store, files: IndexFiles) -> None:
        self._store = store
        self._files = files
        self._waiting: deque[_Request] = deque()
        self._turn = threading.Condition()
        self._has_leader = False
        self._committing = threading.Lock()
        self.refusal: KnndError | None = None  # Once set, the answer to every request.
        self.changed_points = 0

    def submit(self, resolve: Resolver, reads: Ids | None) -> tuple[Change | None, View]:
        """Return the durable change and the view just after it. `reads` is None if any point may matter."""
        request = _Request(resolve, reads)
        self._waiting.append(request)
        while self._become_leader(request):
            try:
                with self._committing:
                    self._commit_group()
            finally:
                with self._turn:
                    self._has_leader = False
                    self._turn.notify_all()
        assert request.outcome is not None
        if isinstance(request.outcome, BaseException):
            raise request.outcome
        return request.change, request.outcome

    def apply(self, change: Change) -> None:
        """Publish a change that is in the log."""
        try:
            self._store.apply(change)
        except BaseException as error:
            # Memory is now behind the log, so no later write could be resolved correctly.
            name = change.state.settings.name
            logger.exception("index %s could not apply a stored change", name)
            problem = f"index {name} stored a write that it could not apply, and takes no more until a restart"
            self.refusal = UnavailableError(problem, "needs_restart")
            raise self.refusal from error
        self.changed_points += sum(map(len, _ids_of(change)))

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._committing:
            yield

    def _become_leader(self, request: _Request) -> bool:
        """Wait until the request is answered, or nobody else is there to answer it."""
        with self._turn:
            self._turn.wait_for(lambda: request.outcome is not None or not self._has_leader)
            if request.outcome is not None:
                return False
            self._has_leader = True
            return True

    def _commit_group(self) -> None:
        view = self._store.view
        group = self._resolve_group(view)
        try:
            if group:
                self._files.append([change for _, change in group], view.state)
            for request, change in group:
                self.apply(change)
                request.change, request.outcome = change, self._store.view
        except BaseException as error:
            for request, _ in group:
                if request.outcome is None:
                    request.outcome = error

    def _resolve_group(self, view: View) -> list[tuple[_Request, Change]]:
        group: list[tuple[_Request, Change]] = []
        touched: set[Id] = set()
        state = view.state
        for _ in range(len(self._waiting)):
            if group and not _is_independent(self._waiting[0], group[-1][1], touched):
                break
            request = self._waiting.popleft()
            if change := self._resolved(request, view, state):
                group.append((request, change))
                state = change.state
                if change.clear or state.settings is not view.state.settings:
                    break
        return group

    def _resolved(self, request: _Request, view: View, state: State) -> Change | None:
        """Answer the request at once unless it changes something."""
        try:
            if self.refusal:
                raise copy.copy(self.refusal)
            if change := request.resolve(view, state):
                return change
            request.outcome = view
        except MemoryError:
            request.outcome = OutOfSpaceError("the server is out of memory; nothing was stored", "out_of_memory")
        except BaseException as error:
            request.outcome = error
        return None


def _is_independent(request: _Request, previous: Change, touched: set[Id]) -> bool:
    """Whether the request reads none of the points that its group changes. Adds `previous` to `touched`."""
    changed = _ids_of(previous)
    if request.reads is None or len(touched) + len(request.reads) + sum(map(len, changed)) > _GROUP_IDS:
        return False
    for ids in changed:
        touched.update(ids.tolist())
    return touched.isdisjoint(request.reads.tolist())


def _ids_of(change: Change) -> list[Ids]:
    return [ids for ids in (change.deleted, change.written.ids if change.written else None) if ids is not None]
