"""Stretches of the table with a search structure each, and what each filter leaves of them."""

import math
import pickle
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
from cachetools import LRUCache

from knnd.model.arrays import Mask
from knnd.search.linear_scan import LinearScan
from knnd.search.protocol import Structure, Tuning
from knnd.store.columns.append_only import AppendOnly
from knnd.store.filters.conditions import Filter
from knnd.store.memory.table import Table

_CACHE_BYTES = 64 << 20
_BYTES_PER_ROW = 6  # The mask, and a structure's list of the matching rows.
_BYTES_PER_SELECTION = 2048
_FEWEST_CACHED = 16
_SMALLEST_ENTRY = 64 << 10


@dataclass(frozen=True, eq=False)
class Segment:
    """The live rows among start:stop, as of the time of building."""

    structure: Structure
    start: int
    stop: int
    tuning: Tuning  # What it was built under.
    chosen: bool = False  # By the selector; otherwise it is exact, and picked by rule of thumb.
    edits: int = 0  # The view's count of edits that the structure reflects.

    def __len__(self) -> int:
        return self.stop - self.start


class Selection:
    """The rows that one filter matches. A row's metadata never changes, so the mask only ever grows."""

    def __init__(self, table: Table, where: Filter) -> None:
        self._table, self._where = table, where
        self._mask = AppendOnly(np.bool_)
        self._lock = threading.Lock()
        self._restricted: WeakKeyDictionary[Segment, Structure | None] = WeakKeyDictionary()
        self._restricted_lock = threading.Lock()  # Never held for long, unlike the other.
        self.paths = tuple({path for path, _ in where.paths()})
        self.filter_bytes = _BYTES_PER_SELECTION + 8 * len(pickle.dumps(where))

    def __len__(self) -> int:
        return len(self._mask)

    @property
    def nbytes(self) -> int:
        with self._restricted_lock:
            restricted = sum(_own_bytes(structure, segment) for segment, structure in self._restricted.items())
        return self.filter_bytes + self._mask.nbytes + restricted

    def mask(self, rows: int) -> Mask:
        if (missing := rows - len(self._mask)) > 0:
            with self._lock:
                if len(self._mask) < rows:
                    self._mask.extend(self._where.mask(self._table, len(self._mask), rows))
            self._table.account.cache_grew(missing)
        return self._mask.filled[:rows]

    def query_seconds(self, segment: Segment, quick_rows: int) -> float:
        """Infinite if a segment of more than `quick_rows` rows would first have to be restricted."""
        try:
            structure = self._restricted[segment]
        except KeyError:
            return segment.structure.query_seconds if len(segment) <= quick_rows else math.inf
        return 0.0 if structure is None else structure.query_seconds

    def structures(self, segments: Sequence[Segment]) -> list[Structure]:
        structures = [self._restrict(segment) for segment in segments]
        return [structure for structure in structures if structure is not None]

    def _restrict(self, segment: Segment) -> Structure | None:
        try:
            return self._restricted[segment]
        except KeyError:
            mask = self.mask(segment.stop)
            matches = np.count_nonzero(mask[segment.start :])
            structure = segment.structure if matches else None
            if 0 < matches < len(segment):
                structure = segment.structure.restricted(mask)
            with self._restricted_lock:
                self._restricted[segment] = structure
            self._table.account.cache_grew(_own_bytes(structure, segment))
            return structure


def _own_bytes(restricted: Structure | None, segment: Segment) -> int:
    """About what a restricted structure does not share with the segment's."""
    if restricted is None or restricted is segment.structure:
        return 0
    return restricted.nbytes if isinstance(restricted, LinearScan) else 4 * restricted.count + len(segment) // 4


class Selections:
    """The most recently used filters of one table, within a memory budget."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._lock = threading.Lock()
        # An entry is a selection and the share of the budget that it took. As the table grows, shares are stale;
        # whenever it has doubled, the cache starts afresh.
        self._cache: LRUCache[Filter, tuple[Selection, float]] = LRUCache(1, lambda entry: entry[1])
        self._rows = 0
        self._counted: WeakSet[Selection] = WeakSet()  # Walking the cache itself would change its order.

    @property
    def nbytes(self) -> int:
        with self._lock:
            selections = list(self._counted)
        return sum(selection.nbytes for selection in selections)

    def drop(self) -> None:
        with self._lock:
            self._cache.clear()
            self._counted.clear()

    def cached(self, where: Filter) -> Selection | None:
        with self._lock:
            entry = self._cache.get(where)
        return entry[0] if entry and len(self._table) <= 2 * self._rows + _SMALLEST_ENTRY else None

    def of(self, where: Filter) -> Selection:
        if (selection := self.cached(where)) is not None:
            return selection
        rows, selection = len(self._table), Selection(self._table, where)
        size = max(_SMALLEST_ENTRY, _BYTES_PER_ROW * rows + selection.filter_bytes)
        with self._lock:
            if rows > 2 * self._rows + _SMALLEST_ENTRY:
                self._cache.clear()
                self._rows = rows
            selection = self._cache.setdefault(where, (selection, min(size / _CACHE_BYTES, 1 / _FEWEST_CACHED)))[0]
            self._counted.add(selection)
        self._table.account.cache_grew(selection.filter_bytes)
        return selection
