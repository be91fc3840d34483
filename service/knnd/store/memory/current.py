"""The latest view of an in-memory index, and what it costs."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager

from knnd.resources.memory_budget import Account
from knnd.store.memory.view import MemoryView

_BYTES_PER_VALUE = 4  # In a tree.
_RENUMBERING_BYTES = 32  # For each row.


class Current:
    """Reading `view` needs no lock. Publishing another, or changing its table, needs `changing`."""

    __slots__ = ("account", "changing", "shed_rows", "view")

    def __init__(self, view: MemoryView, account: Account) -> None:
        self.view, self.account = view, account
        self.changing = threading.Condition()
        self.shed_rows = 0  # Compacted out of the table, but still in the structures until they are rebuilt.

    def publish(self, view: MemoryView) -> None:
        before, self.view = self.view, view
        self.report()
        if view.segments is not before.segments or view.table is not before.table:
            self.count_leftovers(before, view)

    def report(self) -> None:
        """Structures count as they will be once rebuilt, so that a delete makes room at once and a write takes it."""
        view = self.view
        table, built = view.table, sum(segment.structure.nbytes for segment in view.segments)
        structures = (
            built * view.rows / view.sealed_rows if view.segments else _BYTES_PER_VALUE * table.vectors.filled.size
        )
        live_share = view.count() / max(1, view.rows + self.shed_rows)
        self.account.report(max(0, table.nbytes - table.dead_bytes) + int(live_share * structures), table.dead_bytes)

    def copying(self, hurried: Callable[[], bool]) -> AbstractContextManager[None]:
        """Surrounds a rebuild or a compaction. Either takes up to as much as the table again."""
        view = self.view
        size = view.table.nbytes - view.table.dead_bytes + _RENUMBERING_BYTES * view.rows
        return self.account.budget.copying(size, hurried)

    def count_leftovers(self, before: MemoryView, after: MemoryView | None) -> None:
        """A slow reader may keep what the index has let go of. That takes work space until it is really freed."""
        work_space = self.account.budget.work_space
        if after is None or after.table is not before.table:
            work_space.hold_until_freed(before.table, before.table.nbytes)
        for segment in before.segments:
            if after is None or segment not in after.segments:
                work_space.hold_until_freed(segment, segment.structure.nbytes)
