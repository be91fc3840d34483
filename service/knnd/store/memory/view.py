"""Reading an in-memory index as it was at one sequence number."""

import math
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from time import thread_time
from typing import Any, NamedTuple, Self

import numpy as np

from knnd.kernels.columns import masks
from knnd.model.arrays import Floats, Ints, Mask
from knnd.search import build
from knnd.search.batch import search
from knnd.search.protocol import Choice, Neighbors, SearchParams, Structure, Tuning, VisibleRows
from knnd.search.space import Space
from knnd.search.within import Counting, Pairing
from knnd.store import lifetimes
from knnd.store.filters.cache import FilterCache, FilterMatches
from knnd.store.filters.conditions import Filter
from knnd.store.filters.post_filtering import Unfiltered
from knnd.store.memo import Memo, Value
from knnd.store.memory.id_order import IdOrder
from knnd.store.memory.table import Table
from knnd.store.points import STORED, Columns, Id, Ids, Points
from knnd.store.protocol import Found, SavedStructures, State
from knnd.store.roster import Ranking

_WORTH_A_STRUCTURE = 64  # With this many queries and tail rows, building beats scanning.
_UNLIKELY_IN_TAIL = 4096  # Neighbours times tail rows. A wasted search reads about so many rows, on average.
_QUICK_ROWS = 4096  # Masking this many rows takes well under a millisecond,
_QUICK_BYTES = 256 << 10  # and finding a field in this much metadata about one.


@dataclass(frozen=True, eq=False)
class Segment:
    """A range of table rows with a search structure over those that were alive when it was built."""

    structure: Structure
    start: int
    stop: int
    tuning: Tuning  # What it was built under.
    chosen: bool = False  # By the selector; otherwise it is exact, and picked by rule of thumb.
    edits: int = 0  # The view's count of edits that the structure reflects.

    def __len__(self) -> int:
        return self.stop - self.start


class Contents(NamedTuple):
    """A table and the caches that live as long as it does."""

    table: Table
    filters: FilterCache
    id_order: IdOrder
    memo: Memo

    @classmethod
    def of(cls, table: Table) -> Self:
        return cls(table, FilterCache(table), IdOrder(table), Memo(table.account.cache_grew))


@dataclass(eq=False)  # Never changed, but not frozen either: each write makes one, and freezing is slow.
class MemoryView:
    """The `View` of one process: the first `rows` rows of a table, and the segments that cover them.

    The table goes on growing, but a row that was added or that died after this sequence number shows no change.
    """

    state: State
    space: Space
    tuning: Tuning
    contents: Contents
    rows: int = 0
    dead: int = 0
    edits: int = 0  # Points written or deleted so far; maintenance measures staleness by it.
    segments: tuple[Segment, ...] = ()  # They cover the oldest rows without gaps; the rest is the tail.
    hidden: Ints | None = None  # If set, 1 for each row that is dead or has expired, and 0 for the others.
    _counts: dict[Filter, int] = field(default_factory=dict, init=False)
    _sealed_tail: list[Segment] = field(default_factory=list, init=False)
    _sealing: threading.Lock = field(default_factory=threading.Lock, init=False)

    @property
    def table(self) -> Table:
        return self.contents.table

    @property
    def sealed_rows(self) -> int:
        return self.segments[-1].stop if self.segments else 0

    @property
    def plan(self) -> Choice:
        """Which algorithm searches most of the points, and why."""
        if not self.segments:
            return Choice("brute", f"{self.rows - self.dead:,} points are scanned as they were written.")
        return max(self.segments, key=len).structure.plan

    @property
    def structure_bytes(self) -> int:
        return sum(segment.structure.nbytes for segment in self.segments)

    @property
    def cache_bytes(self) -> int:
        return self.table.fields.nbytes + sum(cache.nbytes for cache in (*self.contents[1:], self._prepared))

    def drop_caches(self) -> None:
        """Give the caches' memory back. Work under way goes on, and whatever is needed again is rebuilt."""
        self.table.fields.drop()
        self.contents.filters.drop()
        self.contents.id_order.drop()
        self.contents.memo.drop()
        self._prepared.drop()

    def count(self, where: Filter | None = None) -> int:
        if where is None:
            return self.rows - self.dead
        if (count := self._counts.get(where)) is None:
            listed = self._listed(where)
            count = int(np.count_nonzero(self._matching(0, self.rows, where))) if listed is None else len(listed)
            self._counts.clear()  # Paging asks for the same count again and again.
            self._counts[where] = count
        return count

    def search(self, queries: Floats, request: SearchParams, where: Filter | None, columns: Columns) -> Found:
        if self._recall_is_below_target:
            request = request._replace(exact=True)
        if where is None:
            found = search(self.space, self._rows, self._structures_for(queries, None), queries, request)
        else:
            found = self._matching_neighbors(queries, request, where)
        offsets, rows, distances, exact = found
        return Found(offsets, distances, self.contents.table.take(rows, columns, self.rows), exact)

    def _matching_neighbors(self, queries: Floats, request: SearchParams, where: Filter) -> Neighbors:
        """Search under a filter. A single query first tries the ways that need no mask of the rows."""
        began, filters, shape = thread_time(), self.contents.filters, where.shape() if len(queries) == 1 else ()
        matches = filters.for_one_query(where) if shape else filters.of(where)
        is_new_and_single = len(matches) <= max(self.rows - _QUICK_ROWS, 0) and len(queries) == 1
        scan, found = matches.scan(self.space, self.rows, len(queries)), None
        if is_new_and_single and not scan:
            unfiltered = Unfiltered(self.space, self._rows, self.rows, self._unfiltered)
            found = matches.post_filtered(unfiltered, queries, request)
        elif not scan and len(queries) == 1 and len(matches) < self.rows:
            found = self._unless_in_tail(queries, request, matches)
        if found is None:
            structures = [scan] if scan else self._structures_for(queries, matches)
            found = search(self.space, self._rows, structures, queries, request)
        if is_new_and_single and shape:
            filters.costs.record(shape, thread_time() - began)
        return found

    def _unless_in_tail(self, query: Floats, request: SearchParams, matches: FilterMatches) -> Neighbors | None:
        """Spare a query the masking after each write: search the tail unfiltered, as it seldom adds to the answer."""
        sealed = self.sealed_rows
        if not (request.k and 0 < sealed < self.rows and request.k * (self.rows - sealed) <= _UNLIKELY_IN_TAIL):
            return None
        structures = [*matches.structures(self.segments), self._unfiltered[-1]]
        found = search(self.space, self._rows, structures, query, request._replace(limit=sys.maxsize))
        return found if max(found.rows.tolist(), default=0) < sealed and len(found.rows) <= request.limit else None

    def _structures_for(self, queries: Floats, matches: FilterMatches | None) -> list[Structure]:
        if len(queries) >= _WORTH_A_STRUCTURE <= self.rows - self.sealed_rows:
            segments = (*self.segments, self.sealed_tail())
            return [each.structure for each in segments] if matches is None else matches.structures(segments)
        return self._unfiltered if matches is None else matches.structures(self._searched)

    def count_within(self, queries: Floats, radius: float | Floats, where: Filter | None) -> Ints:
        def prepare() -> Counting:
            visible = self._matching(0, self.rows, None) if self.dead else None
            return Counting(self.space, self._rows, self._structures(self._swept(is_few), where), visible)

        is_few = len(queries) < _WORTH_A_STRUCTURE
        return self._prepared.get(0, (Counting, where, is_few), prepare).counts(queries, radius)

    def later_neighbors(
        self, ranking: Ranking, firsts: range, radius: float, where: Filter | None, most: int
    ) -> Neighbors:
        def prepare() -> Pairing:
            ranked = self.live_rows(0, self.rows, where)[ranking.positions]
            return Pairing(self.space, self._rows, self._structures(self._swept(False), where), ranked)

        return self._prepared.get(0, (Pairing, where), prepare).later(firsts, radius, most)

    def remembered(self, key: Hashable, make: Callable[[], Value]) -> Value:
        return self.contents.memo.get(self.state.sequence, self._memo_key(key), make)

    def remembers(self, key: Hashable) -> bool:
        return self.contents.memo.has(self.state.sequence, self._memo_key(key))

    def _memo_key(self, key: Hashable) -> Hashable:
        """Views of one sequence number may still differ in their scale, and in how many points have expired."""
        return key, self.space, self.dead

    def query_seconds(self, where: Filter | None, columns: Columns, request: SearchParams | None = None) -> float:
        """Estimate what one query costs. This only looks at what is cached, and builds nothing."""
        if self._recall_is_below_target:
            return math.inf
        paths = columns.fields if self.table.has_metadata else ()
        matches = None if where is None else self.contents.filters.cached(where)
        if matches is not None and len(matches) >= self.rows - _QUICK_ROWS:
            paths += matches.paths if len(matches) < self.rows else ()
            seconds = sum(matches.query_seconds(segment, _QUICK_ROWS, request) for segment in self._searched)
        else:
            seconds = sum(build.next_query_seconds(segment.structure, request) for segment in self._searched)
            if where is not None:
                seconds = self.contents.filters.costs.estimate(shape := where.shape(), self.rows, seconds)
                paths += tuple(path for _, path in shape)
        unread = sum(self.table.fields.unread_bytes(path, self.rows) for path in paths)
        return seconds if unread <= _QUICK_BYTES else math.inf

    def get(self, ids: Ids, columns: Columns = STORED, where: Filter | None = None) -> tuple[Mask, Points]:
        rows = self.table.find(ids, self.rows)
        present = rows >= 0
        present[present] = self._wanted(rows[present], where)
        return present, self.table.take(rows[present], columns, self.rows)

    def page(self, after: Id | None, limit: int, columns: Columns = STORED, where: Filter | None = None) -> Points:
        if (listed := self._listed(where)) is not None:
            return self.table.take(self.contents.id_order.page_of(listed, after, limit), columns, self.rows)
        order, before = self.contents.id_order, self.contents.id_order.nbytes
        rows = order.page(after, limit, self.rows, lambda rows: self._wanted(rows, where))
        if (grown := order.nbytes - before) > 0:
            self.table.account.cache_grew(grown)
        return self.table.take(rows, columns, self.rows)

    def chunks(self, columns: Columns = STORED, where: Filter | None = None) -> Iterator[Points]:
        if (listed := self._listed(where)) is not None:
            yield from (self.table.take(run, columns, self.rows) for run in self.table.split(listed))
            return
        step = self.table.chunk_rows
        # Held throughout, as the cache may let go of it.
        matches = None if where is None else self.contents.filters.of(where)
        for start in range(0, self.rows, step):
            stop = min(start + step, self.rows)
            if matches is None:
                rows = self.live_rows(start, stop)
            else:
                rows = np.flatnonzero(self._matching(start, stop, None) & matches.mask(stop)[start:]) + start
            for run in self.table.split(rows):
                yield self.table.take(run, columns, self.rows)

    def expired(self, time: float) -> tuple[Ids, float]:
        expiries = self._live_expiries()
        is_due = expiries <= time
        ids = self.table.take(np.flatnonzero(is_due), Columns(ids=True), self.rows).ids
        expiries[is_due] = math.inf
        return ids, float(expiries.min(initial=math.inf))

    def without_expired(self, time: float) -> "MemoryView":
        if not len(due := np.flatnonzero(self._live_expiries() <= time)):
            return self
        hidden = (~self._matching(0, self.rows, None)).astype(np.int64)
        hidden[due] = 1
        return replace(self, hidden=hidden, dead=self.dead + len(due))

    def _live_expiries(self) -> Floats:
        """When each row expires, and infinity for a dead one. Empty if no point has a lifetime."""
        expiries = self.table.lifetimes.filled[: self.rows, lifetimes.EXPIRY]
        return np.where(self._matching(0, len(expiries), None), expiries, math.inf)

    def rescaled(self, divisors: list[float] | None) -> "MemoryView":
        space = replace(self.space, divisors=None if divisors is None else tuple(divisors))
        if space == self.space and self.tuning.recall == 1:
            return self
        return replace(self, space=space, segments=()).sealed()

    def sealed(self) -> "MemoryView":
        """This view with a structure over its tail."""
        return replace(self, segments=(*self.segments, self.sealed_tail())) if self.sealed_rows < self.rows else self

    def tree(self, depth: int) -> dict[str, Any]:
        segments = self._searched or (self._scanned(0),)
        largest = max(segments, key=len)
        if largest not in self.segments and self.rows:
            largest = self.sealed_tail()
        return build.describe_tree(largest.structure, depth)

    def saved_structures(self) -> SavedStructures:
        """The arrays of the first segment's structure. The other segments are small, and quick to build again."""
        if not self.segments or not (base := self.segments[0]).chosen or base.tuning != self.tuning:
            return []
        kept = self.live_rows(0, base.stop)
        if not len(kept):
            return []
        structure = base.structure.renumbered(new_row_numbers(kept, self.rows)) if self.dead else base.structure
        arrays = structure.arrays()
        return [{**arrays, "segment": np.array([len(kept), self.edits - base.edits])}] if arrays else []

    def live_rows(self, start: int, stop: int, where: Filter | None = None) -> Ints:
        """The rows among start:stop that this view sees and that match, in ascending order."""
        if not self.dead and where is None:
            return np.arange(start, stop)
        return np.flatnonzero(self._matching(start, stop, where)) + start

    def seal(self, start: int) -> Segment:
        """A quickly built segment of all rows from `start` on."""
        rows = self.live_rows(start, self.rows)
        if len(rows):
            structure = build.quick(self.space, self.tuning, self._rows.vectors, rows)
        else:
            structure = build.linear_scan(self.space, start, start)
        return Segment(structure, start, self.rows, self.tuning, edits=self.edits)

    def sealed_tail(self) -> Segment:
        """A segment over the rows that have none. It is built once, for maintenance or for a large batch."""
        with self._sealing:
            if not self._sealed_tail:
                self._sealed_tail.append(self.seal(self.sealed_rows))
            return self._sealed_tail[0]

    @cached_property
    def _rows(self) -> VisibleRows:
        if self.hidden is not None:
            return VisibleRows(self.table.vectors.filled, self.hidden, 1, True)
        return VisibleRows(self.table.vectors.filled, self.table.died.filled, self.state.sequence, self.dead > 0)

    @cached_property
    def _prepared(self) -> Memo:
        """What depends on the segments too, which maintenance may change at the same sequence number."""
        return Memo(self.table.account.cache_grew)

    def _swept(self, by_few_queries: bool) -> tuple[Segment, ...]:
        return self._searched if by_few_queries or self.sealed_rows == self.rows else self.sealed().segments

    @cached_property
    def _searched(self) -> tuple[Segment, ...]:
        """The segments, and a linear scan of the tail."""
        return self.segments if self.sealed_rows == self.rows else (*self.segments, self._scanned(self.sealed_rows))

    @cached_property
    def _unfiltered(self) -> list[Structure]:
        return self._structures(self._searched, None)

    @cached_property
    def _recall_is_below_target(self) -> bool:
        """Whether a structure was built for a lower recall than is now set. Until its rebuild, searches are exact."""
        return any(part.chosen and part.tuning.recall < self.tuning.recall for part in self.segments)

    def _scanned(self, start: int) -> Segment:
        return Segment(build.linear_scan(self.space, start, self.rows), start, self.rows, self.tuning)

    def _structures(self, segments: tuple[Segment, ...], where: Filter | None) -> list[Structure]:
        if where is None:
            return [segment.structure for segment in segments]
        return self.contents.filters.of(where).structures(segments)

    def _matching(self, start: int, stop: int, where: Filter | None) -> Mask:
        mask = self._visible(self._rows.died[start:stop])
        return mask if where is None else mask & self.contents.filters.of(where).mask(stop)[start:]

    def _wanted(self, rows: Ints, where: Filter | None) -> Mask:
        mask = self._visible(self._rows.died[rows])
        return mask if where is None else mask & self.contents.filters.of(where).test(rows, self.rows)

    def _listed(self, where: Filter | None) -> Ints | None:
        """The visible rows that match, if they are few and can be found without a look at the others."""
        rows = None if where is None else self.contents.filters.of(where).listed(self.rows)
        return None if rows is None else rows[self._wanted(rows, None)]

    def _visible(self, died: Ints) -> Mask:
        mask = np.empty(len(died), np.bool_)
        masks.visible(died, self._rows.sequence, mask)
        return mask


def new_row_numbers(kept: Ints, rows: int) -> Ints:
    """For each of `rows` rows, its place among those kept, or -1."""
    numbers = np.full(rows, -1)
    numbers[kept] = np.arange(len(kept))
    return numbers
