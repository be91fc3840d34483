"""The write path: resolve, log, apply. Requests that arrive together share one commit.

Whichever caller finds the queue idle commits for all who are waiting, as one change. Nothing is applied
before it is in the journal, so a request cannot see those ahead of it in its group: the group ends before any
request that would need to. If another server logs a change first, the group is resolved again on top of that.
"""

import copy
import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from knnd.errors import KnndError, UnavailableError
from knnd.resources import cancellation
from knnd.storage.failures import explained_failures
from knnd.storage.journal import Journal, OutdatedError
from knnd.store import change_batching
from knnd.store.points import Id, Ids
from knnd.store.protocol import Change, State, Store, View

logger = logging.getLogger(__name__)

_LOOK_AGAIN_SECONDS = 0.002

Resolver = Callable[[View, State], Change | None]  # The state may be ahead of the view. None changes nothing.


@dataclass
class _Request:
    resolve: Resolver
    reads: Ids | None
    size: int
    key: bytes | None
    change: Change | None = None
    outcome: View | BaseException | None = None


class CommitQueue:
    """Puts the writes to one index in order, and commits them in groups. It shares no lock with other indexes."""

    def __init__(self, store: Store, journal: Journal) -> None:
        self._store = store
        self._journal = journal
        self._waiting: deque[_Request] = deque()
        self._turn = threading.Condition()
        self._has_leader = False
        self._committing = threading.Lock()
        self.refusal: KnndError | None = None  # Once set, the answer to every request.
        self.changed_points = 0

    def submit(
        self, resolve: Resolver, reads: Ids | None, size: int, key: bytes | None = None
    ) -> tuple[Change | None, View]:
        """Return the request's change, now durable, and the first view that has it.

        It changes at most `size` points, and depends on the receipt of `key` and on the points `reads`. None stands
        for the index as a whole, and gets a commit of its own.
        """
        request = _Request(resolve, reads, size, key)
        self._waiting.append(request)
        while self._become_leader(request):
            try:
                with self._committing, cancellation.scope(None):  # The leader works for others too.
                    if not self._commit_group():
                        self._commit_in_turn()
            finally:
                with self._turn:
                    self._has_leader = False
                    self._turn.notify_all()
        assert request.outcome is not None
        if isinstance(request.outcome, BaseException):
            try:
                with explained_failures():
                    raise request.outcome
            finally:
                request.outcome = None  # Its traceback leads back here, and that cycle would keep the points alive.
        return request.change, request.outcome

    def replay(self, changes: Iterator[Change]) -> None:
        """Apply the changes that the journal held at the start. Call before any `submit`."""

        def counted(change: Change) -> Change:
            self.changed_points += change_batching.size_of(change)
            return change

        self._store.replay(map(counted, changes))

    def catch_up(self, head: float) -> None:
        """Apply what other servers have logged, at least up to the change `head`."""
        while self._store.view.state.sequence < head:
            if self._committing.acquire(timeout=_LOOK_AGAIN_SECONDS):  # A commit under way may get there by itself.
                try:
                    self._follow(head)
                    return
                finally:
                    self._committing.release()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._committing:
            yield

    def switch_to(self, store: Store, journal: Journal) -> None:
        """Send later commits, and those that are waiting, to another store and journal. Call while paused."""
        self._store, self._journal = store, journal

    def _become_leader(self, request: _Request) -> bool:
        """Wait until the request is answered, or nobody else is there to answer it."""
        with self._turn:
            self._turn.wait_for(lambda: request.outcome is not None or not self._has_leader)
            if request.outcome is not None:
                return False
            self._has_leader = True
            return True

    def _follow(self, head: float = math.inf) -> None:
        has_more = True
        while has_more and (state := self._store.view.state).sequence < head:
            if self.refusal:
                raise copy.copy(self.refusal)
            news, has_more = self._journal.news(state)
            # Shards number their points change by change, and must do so alike when they are reloaded.
            for change in news if state.settings.shards > 1 else change_batching.in_runs(iter(news), state):
                self._apply(change)

    def _commit_in_turn(self) -> None:
        """Try again after a lost race, while other servers wait."""
        try:
            with self._journal.turn():
                self._follow()
                self._commit_group()
        except BaseException as error:
            _answer([self._waiting.popleft() for _ in range(len(self._waiting))], error)

    def _commit_group(self) -> bool:
        """Returns False, with the requests waiting again, if another server came first."""
        view = self._store.view
        if not (group := self._resolve_group(view)):
            return True
        try:
            change = change_batching.joined([request.change for request in group if request.change])
            if len(group) > 1:
                change = replace(change, state=replace(change.state, sequence=view.state.sequence + 1))
            change = _with_receipts(change, view)
            self._journal.append(change, view.state)
            self._apply(change)
            _answer(group, self._store.view)
        except OutdatedError:
            self._waiting.extendleft(reversed(group))
            return False
        except BaseException as error:
            _answer(group, error)
        return True

    def _apply(self, change: Change) -> None:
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
        self.changed_points += change_batching.size_of(change)

    def _resolve_group(self, view: View) -> list[_Request]:
        group: list[_Request] = []
        touched: set[Id | bytes] = set()
        state = view.state
        for _ in range(len(self._waiting)):
            if group and not _can_join(self._waiting[0], touched, state):
                break
            request = self._waiting.popleft()
            request.change = self._resolved(request, view, state)
            if request.change and group and change_batching.stands_alone(request.change, state):
                self._waiting.appendleft(request)  # It has turned out to change the settings, so it leads the next.
                break
            if request.change:
                group.append(request)
                if not self._waiting or request.reads is None or change_batching.stands_alone(request.change, state):
                    break
                touched.update(*(ids.tolist() for ids in change_batching.ids_of(request.change)))
                touched.update(receipt.key for receipt in request.change.receipts)
                state = request.change.state
        return group

    def _resolved(self, request: _Request, view: View, state: State) -> Change | None:
        """Answer the request at once unless it changes something."""
        try:
            if self.refusal:
                raise copy.copy(self.refusal)
            if change := request.resolve(view, state):
                return change
            request.outcome = view
        except BaseException as error:
            request.outcome = error
        return None


def _with_receipts(change: Change, view: View) -> Change:
    """Enter the change's receipts in its state, and complete those of the change before, which led to `view`."""
    known = view.state.receipts
    if not (receipts := known.sized(view.count()) + change.receipts if known.unsized else change.receipts):
        return change
    return replace(change, state=replace(change.state, receipts=known.adding(receipts)), receipts=receipts)


def _answer(group: list[_Request], outcome: View | BaseException) -> None:
    for request in group:
        request.outcome = outcome


def _can_join(request: _Request, touched: set[Id | bytes], state: State) -> bool:
    """Whether the request reads none of the points that the group changes, and fits in the group."""
    if request.reads is None or change_batching.is_full(len(touched) + request.size, state):
        return False
    return request.key not in touched and touched.isdisjoint(request.reads.tolist())
