"""Stretches of the table with a search structure each, and what each filter leaves of them."""

import pickle
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from knnd.algorithms.protocol import Structure, Tuning
from knnd.arrays import Mask
from knnd.index.conditions import Filter
from knnd.index.growing import Growing
from knnd.index.table import Table

_CACHE_BYTES = 64 << 20
_BYTES_PER_ROW = 6  # The mask, and a structure's list of the matching rows.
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
        self._mask = Growing(np.bool_)
        self._lock = threading.Lock()
        self._restricted: WeakKeyDictionary[Segment, Structure | None] = WeakKeyDictionary()

    def __len__(self) -> int:
        return len(self._mask)

    def mask(self, rows: int) -> Mask:
        if len(self._mask) < rows:
            with self._lock:
                if len(self._mask) < rows:
                    self._mask.extend(self._where.mask(self._table, len(self._mask), rows))
        return self._mask.filled[:rows]

    def has_restricted(self, segment: Segment) -> bool:
        return segment in self._restricted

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
            self._restricted[segment] = structure
            return structure


class Selections:
    """The most recently used filters of one table, within a memory budget."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._lock = threading.Lock()
        # An entry is a selection and the share of the budget that it took. As the table grows, shares are stale;
        # whenever it has doubled, the cache starts afresh.
        self._cache: LRUCache[Filter, tuple[Selection, float]] = LRUCache(1, lambda entry: entry[1])
        self._rows = 0

    def cached(self, where: Filter) -> Selection | None:
        with self._lock:
            entry = self._cache.get(where)
        return entry[0] if entry and len(self._table) <= 2 * self._rows + _SMALLEST_ENTRY else None

    def of(self, where: Filter) -> Selection:
        if (selection := self.cached(where)) is not None:
            return selection
        rows = len(self._table)
        size = max(_SMALLEST_ENTRY, _BYTES_PER_ROW * rows + 8 * len(pickle.dumps(where)))
        entry = Selection(self._table, where), min(size / _CACHE_BYTES, 1 / _FEWEST_CACHED)
        with self._lock:
            if rows > 2 * self._rows + _SMALLEST_ENTRY:
                self._cache.clear()
                self._rows = rows
            return self._cache.setdefault(where, entry)[0]
