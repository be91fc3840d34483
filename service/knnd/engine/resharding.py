"""Copying an index into a store with another number of shards, while writes go on."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from knnd.engine import writes
from knnd.model.settings import Changes
from knnd.storage.journal import Journal
from knnd.store import change_batching
from knnd.store.points import Columns, Points
from knnd.store.protocol import Change, State, Store, View

_ROUNDS = 8  # Of catching up beside the writers, who may be the faster ones.
_FEW_CHANGES = 16
# The copy logs many changes as one. It starts this far ahead, so that callers never see the sequence number fall.
_SEQUENCE_LEAP = 1_000_000_000


def resharded(state: State, shards: int) -> State:
    """The state of the copy. Its ages start again, since the new store hands out its own."""
    settings = state.settings.model_copy(update={"shards": shards})
    return replace(state, settings=settings, sequence=state.sequence + _SEQUENCE_LEAP, next_age=0)


class Migration:
    """Fills a new store and journal from `view`, then follows the log of `source`, which must stay untrimmed."""

    def __init__(self, source: Journal, view: View, store: Store, journal: Journal, check: Callable[[], None]) -> None:
        """`check` is called between steps, and raises to stop the work."""
        self._source, self._followed = source, view.state
        self._store, self._journal, self._check = store, journal, check
        with store.admitting(view.count(), self._text_bytes(view)):
            store.load(self._without_ages(view), view.count(), [])
        journal.create(store.view)
        store.start()

    @property
    def copied(self) -> int:
        """The last change of the source that the copy has."""
        return self._followed.sequence

    def catch_up(self) -> None:
        """Copy changes while writers go on, until few are left for `finish`."""
        for _ in range(_ROUNDS):
            if self._follow() <= _FEW_CHANGES:
                return

    def finish(self, changes: Changes) -> None:
        """Copy the last changes, then apply `changes` to the other settings. Call while writers wait."""
        self._follow()
        view = self._store.view
        if change := writes.resolve_write(writes.Write(changes=changes), view, view.state):
            self._commit(change)

    def _follow(self) -> int:
        """Copy the changes that are in the log now, and return their number."""
        count, changes = self._source.changes_after(self._followed)
        for change in change_batching.in_runs(changes, self._followed):
            self._check()
            own = self._store.view.state
            state = resharded(change.state, own.settings.shards)
            settings = own.settings if change.state.settings is self._followed.settings else state.settings
            self._commit(replace(change, state=replace(state, settings=settings, sequence=own.sequence + 1)))
            self._followed = change.state
        return count

    def _commit(self, change: Change) -> None:
        self._journal.append(change, self._store.view.state)
        self._store.apply(change)

    def _without_ages(self, view: View) -> Iterator[Points]:
        for chunk in view.chunks():
            self._check()
            yield replace(chunk, ages=chunk.ages[:0])

    def _text_bytes(self, view: View) -> int:
        size = 0
        for chunk in view.chunks(Columns(ids=True, metadata=True)):
            self._check()
            size += writes.Write(chunk.ids, metadata=chunk.metadata).size[1]
        return size
