"""Walking a table in id order, without sorting it again for each page."""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial

import numpy as np

from knnd.model.arrays import Ints, Mask
from knnd.store.memory.table import Table
from knnd.store.points import Id, id_at, id_order

_MOST_UNSORTED = 1 / 16


class IdOrder:
    """The rows of a table in id order. The older rows stay sorted; only the few since are sorted for each page."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._sorted: Ints = np.empty(0, np.int32)

    @property
    def nbytes(self) -> int:
        return self._sorted.nbytes

    def drop(self) -> None:
        """Give the memory back. The next page sorts again."""
        self._sorted = np.empty(0, np.int32)

    def page(self, after: Id | None, limit: int, known_rows: int, wanted: Callable[[Ints], Mask]) -> Ints:
        """The first `limit` wanted rows whose id comes after `after`."""
        older = self._sorted
        if known_rows - len(older) > _MOST_UNSORTED * len(older):
            older = self._sorted = self._in_order(np.arange(known_rows)).astype(np.int32)
        newer = self._in_order(np.arange(len(older), known_rows))
        firsts = [self._first(run, after, limit, known_rows, wanted) for run in (older, newer)]
        return self._in_order(np.concatenate(firsts))[:limit]

    def page_of(self, rows: Ints, after: Id | None, limit: int) -> Ints:
        """The same among a few rows, which are sorted for the purpose."""
        return self._first(self._in_order(rows), after, limit, len(self._table), lambda some: some >= 0)

    def _in_order(self, rows: Ints) -> Ints:
        return rows[id_order(self._table.ids.take(rows))]

    def _first(self, run: Ints, after: Id | None, limit: int, known_rows: int, wanted: Callable[[Ints], Mask]) -> Ints:
        """The same within one sorted run, which is read in growing windows."""
        ids = self._table.ids
        start = 0 if after is None else bisect_right(run, after, key=partial(id_at, ids))
        found, window = np.empty(0, np.int64), 2 * limit
        while len(found) < limit and start < len(run):
            rows = run[start : start + window]
            rows = rows[rows < known_rows]
            found = np.concatenate([found, rows[wanted(rows)]])
            start, window = start + window, 4 * window
        return found[:limit]
