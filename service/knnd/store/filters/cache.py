"""The filter cache: which rows each recent filter matches, and the search structures restricted to those rows."""

import math
import pickle
import threading
from collections.abc import Sequence
from functools import cached_property
from time import perf_counter
from typing import Protocol
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
from cachetools import LRUCache

from knnd.model.arrays import Floats, Ints, Mask
from knnd.search.build import next_query_seconds, sample_bytes
from knnd.search.linear_scan import LinearScan
from knnd.search.protocol import Neighbors, SearchParams, Structure
from knnd.search.space import Space
from knnd.store.columns.append_only import AppendOnly
from knnd.store.filters.conditions import Filter, Source
from knnd.store.filters.costs import MASK_SECONDS, ShapeCosts
from knnd.store.filters.post_filtering import Unfiltered, nearest_matching

_CACHE_BYTES = 64 << 20
_BYTES_PER_ROW = 6  # The mask, and a structure's list of the matching rows.
_BYTES_PER_FILTER = 2048
_FEWEST_CACHED = 16
_MOST_SEEN = 1024
_SMALLEST_ENTRY_BYTES = 64 << 10
_SLACK_ROWS = 65_536  # So that a small table does not empty the cache each time it doubles.
_WORTH_LISTING = 16_384  # Rows without a mask. Fewer are masked as quickly.
_LISTED_SHARE = 1 / 16  # Of the rows.


class Segment(Protocol):
    """A range of rows with a search structure, as the cache sees it."""

    @property
    def structure(self) -> Structure: ...

    @property
    def start(self) -> int: ...

    @property
    def stop(self) -> int: ...

    def __len__(self) -> int: ...


class FilterMatches:
    """The rows that one filter matches. A row's metadata never changes, so the mask only ever grows.

    A few matches are listed afresh at each use, with no mask, until that has cost as much as the mask would.
    """

    def __init__(self, table: Source, where: Filter) -> None:
        self._table, self._where = table, where
        self._mask = AppendOnly(np.bool_)
        self._lock = threading.Lock()
        self._restricted: WeakKeyDictionary[Segment, Structure | None] = WeakKeyDictionary()
        self._restricted_lock = threading.Lock()  # Never held for long, unlike the other.
        self._listing_seconds = self._post_filtering_seconds = 0.0  # Spent so far, in place of a mask.

    def __len__(self) -> int:
        return len(self._mask)

    @cached_property
    def filter_bytes(self) -> int:
        return _BYTES_PER_FILTER + 8 * len(pickle.dumps(self._where))

    @cached_property
    def paths(self) -> tuple[str, ...]:
        return tuple({use.path for use in self._where.fields()})

    @property
    def nbytes(self) -> int:
        with self._restricted_lock:
            restricted = sum(_own_bytes(structure, segment) for segment, structure in self._restricted.items())
        return self.filter_bytes + self._mask.nbytes + restricted

    def mask(self, rows: int) -> Mask:
        """Which of the first `rows` rows match, dead or alive. Only rows that were not seen before are tested."""
        if (missing := rows - len(self._mask)) > 0:
            with self._lock:
                if len(self._mask) < rows:
                    self._mask.extend(self._where.mask(self._table, len(self._mask), rows))
            self._table.account.cache_grew(missing)
        return self._mask.filled[:rows]

    def listed(self, rows: int) -> Ints | None:
        """The same as ascending row numbers, or None if the mask is the better way."""
        if not self._does_without_mask(rows):
            return None
        began = perf_counter()
        listed = self._where.listed(self._table, rows, int(_LISTED_SHARE * rows))
        # A first use may have had to make the column, which the mask needs too.
        self._listing_seconds += math.inf if listed is None else min(perf_counter() - began, MASK_SECONDS * rows / 4)
        return listed

    def test(self, some: Ints, rows: int) -> Mask:
        """Which of `some` of the first `rows` rows match."""
        if len(some) > _LISTED_SHARE * rows or not self._does_without_mask(rows):
            return self.mask(rows)[some]
        self._listing_seconds += MASK_SECONDS * (_WORTH_LISTING + len(some) / _LISTED_SHARE)
        return self._where.test(self._table, some)

    def scan(self, space: Space, rows: int, queries: int) -> Structure | None:
        """A scan of the listed rows, if that serves so many queries sooner than restricted structures would."""
        if (listed := self.listed(rows)) is None:
            return None
        scan = LinearScan(space, listed)
        self._listing_seconds += queries * scan.query_seconds
        return scan if self._does_without_mask(rows) else None

    def post_filtered(self, unfiltered: Unfiltered, query: Floats, request: SearchParams) -> Neighbors | None:
        """One query's answer from unfiltered searches, until those have cost as much as the mask would."""
        if (missing := unfiltered.rows - len(self._mask)) < _WORTH_LISTING:
            return None
        # A graph that is new to a filter scans its matches, so the mask is not all that post-filtering saves.
        allowed = 2 * MASK_SECONDS * missing - self._post_filtering_seconds
        found, seconds = nearest_matching(self._table, self._where, unfiltered, query, request, allowed)
        self._post_filtering_seconds += seconds if found else math.inf
        return found

    def _does_without_mask(self, rows: int) -> bool:
        missing = rows - len(self._mask)
        return missing >= _WORTH_LISTING and self._listing_seconds <= MASK_SECONDS * missing

    def query_seconds(self, segment: Segment, quick_rows: int, request: SearchParams | None) -> float:
        """Estimate one query on a segment: infinite if it has over `quick_rows` rows and is not restricted yet."""
        try:
            structure = self._restricted[segment]
        except KeyError:
            return segment.structure.query_seconds if len(segment) <= quick_rows else math.inf
        return 0.0 if structure is None else next_query_seconds(structure, request)

    def structures(self, segments: Sequence[Segment]) -> list[Structure]:
        """Each segment's structure, restricted to the matching rows. A segment without any is left out."""
        structures = [self._restrict(segment) for segment in segments]
        return [structure for structure in structures if structure is not None]

    def _restrict(self, segment: Segment) -> Structure | None:
        try:
            return self._restricted[segment]
        except KeyError:
            mask = self.mask(segment.stop)
            count = np.count_nonzero(mask[segment.start :])
            structure = segment.structure if count else None
            if 0 < count < len(segment):
                structure = segment.structure.restricted(mask)
            with self._restricted_lock:
                self._restricted[segment] = structure
            self._table.account.cache_grew(_own_bytes(structure, segment))
            return structure


def _own_bytes(restricted: Structure | None, segment: Segment) -> int:
    """About what a restricted structure does not share with the segment's."""
    if restricted is None or restricted is segment.structure:
        return 0
    if isinstance(restricted, LinearScan):
        return restricted.nbytes
    return 4 * restricted.count + len(segment) // 4 + sample_bytes(restricted)


class FilterCache:
    """The most recently used filters of one table, within a memory budget."""

    def __init__(self, table: Source) -> None:
        self._table = table
        self._lock = threading.Lock()
        # An entry is a filter's matches and the share of the budget that it took. As the table grows, shares are stale;
        # whenever it has doubled, the cache starts afresh.
        self._cache: LRUCache[Filter, tuple[FilterMatches, float]] = LRUCache(1, lambda entry: entry[1])
        self._most_rows = _SLACK_ROWS
        self._seen: set[int] = set()  # The hashes of filters that were used once.
        self.costs = ShapeCosts()
        self._counted: WeakSet[FilterMatches] = WeakSet()  # Walking the cache itself would change its order.

    @property
    def nbytes(self) -> int:
        with self._lock:
            counted = list(self._counted)
        return sum(matches.nbytes for matches in counted)

    def drop(self) -> None:
        with self._lock:
            self._cache.clear()
            self._counted.clear()

    def cached(self, where: Filter) -> FilterMatches | None:
        """The filter's matches, if they are at hand."""
        with self._lock:
            entry = self._cache.get(where)
        return entry[0] if entry and len(self._table) <= self._most_rows else None

    def for_one_query(self, where: Filter) -> FilterMatches:
        """As `of`, but kept only from its second use on, so that one-off filters do not push the others out."""
        if (key := hash(where)) in self._seen:
            return self.of(where)
        if len(self._seen) >= _MOST_SEEN:
            self._seen = set()
        self._seen.add(key)
        matches = self.cached(where)
        return FilterMatches(self._table, where) if matches is None else matches

    def of(self, where: Filter) -> FilterMatches:
        """The filter's matches, which start empty if it is new."""
        if (matches := self.cached(where)) is not None:
            return matches
        rows, matches = len(self._table), FilterMatches(self._table, where)
        size = max(_SMALLEST_ENTRY_BYTES, _BYTES_PER_ROW * rows + matches.filter_bytes)
        with self._lock:
            if rows > self._most_rows:
                self._cache.clear()
                self._most_rows = 2 * rows + _SLACK_ROWS
            matches = self._cache.setdefault(where, (matches, min(size / _CACHE_BYTES, 1 / _FEWEST_CACHED)))[0]
            self._counted.add(matches)
        self._table.account.cache_grew(matches.filter_bytes)
        return matches
