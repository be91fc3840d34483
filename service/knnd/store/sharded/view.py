"""A sharded index at one sequence number."""

import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knnd.model.arrays import Floats, Mask
from knnd.search.batch import check_total
from knnd.search.protocol import SearchParams
from knnd.search.space import Space
from knnd.store.filters.conditions import Filter
from knnd.store.points import STORED, Columns, Id, Ids, Points, concatenate_ids, id_order
from knnd.store.protocol import Found, SavedStructures, State
from knnd.store.sharded import merging, reads
from knnd.store.sharded.group import ShardGroup
from knnd.store.sharded.messages import Read, ViewId
from knnd.store.sharded.placement import positions_by_shard
from knnd.store.texts import Texts

_SMALL_QUERIES = 32
_SMALL_K = 256
_ENTRIES_PER_ROUND = 2_000_000  # From all shards together; the HTTP process holds them while it merges.
_FIRST_RADIUS_ROUND = 32


@dataclass(eq=False)
class ShardedView:
    group: ShardGroup
    state: State
    space: Space
    moment: ViewId
    changed_at: tuple[int, ...]
    size: int | None  # None if a shard was down when the view was made.

    def __post_init__(self) -> None:
        self.group.held.add(self, self.moment)

    def count(self, where: Filter | None = None) -> int:
        if where is not None:
            return sum(self._read_all(reads.count, where))
        if self.size is None:
            self.size = sum(self._read_all(reads.count, None))
        return self.size

    def search(self, queries: Floats, request: SearchParams, where: Filter | None, columns: Columns) -> Found:
        if len(queries) <= _SMALL_QUERIES and request.k is not None and request.k <= _SMALL_K:
            read = self._read(reads.search, where, queries, request, columns)
            found = merging.merged(self.group.read_all_with_others(read), request.k)
        else:
            if where is None and request.radius is None and request.k is not None:
                check_total(len(queries) * (min(request.k, self.count()) - request.spare), request.limit)
            found = merging.joined(list(self._rounds(queries, request, where, columns)))
        return found if len(found.distances) else found._replace(points=self._typed(found.points))

    def query_seconds(self, where: Filter | None, columns: Columns) -> float:
        return math.inf

    def get(self, ids: Ids, columns: Columns = STORED, where: Filter | None = None) -> tuple[Mask, Points]:
        shares = positions_by_shard(ids, len(self.changed_at)) or {0: np.empty(0, np.int64)}
        wanted = {number: self._read(reads.get, where, ids.take(share), columns) for number, share in shares.items()}
        masks, parts = zip(*self.group.read(wanted), strict=True)
        positions = np.concatenate(list(shares.values()))[np.concatenate(masks)]
        present = np.zeros(len(ids), np.bool_)
        present[positions] = True
        return present, self._typed(Points.concatenate(parts).take(positions.argsort(kind="stable")))

    def page(self, after: Id | None, limit: int, columns: Columns = STORED, where: Filter | None = None) -> Points:
        ids = concatenate_ids(self._read_all(reads.page_ids, where, after, limit))
        return self.get(ids.take(id_order(ids)[:limit]), columns)[1]

    def chunks(self, columns: Columns = STORED, where: Filter | None = None) -> Iterator[Points]:
        age = 0
        while age < reads.END_OF_AGES:
            parts, ends = zip(*self._read_all(reads.stretch, where, age, columns), strict=True)
            age = min(ends)  # Beyond it, one shard's points are still missing.
            if len(points := _oldest_first(parts, age)):
                yield points

    def rescaled(self, divisors: list[float] | None) -> "ShardedView":
        space = replace(self.space, divisors=None if divisors is None else tuple(divisors))
        return replace(self, space=space, moment=ViewId(self.moment.sequence, space.divisors or ()))

    def tree(self, depth: int) -> dict[str, Any]:
        """Of the first shard: the shards are even samples of the index."""
        tree: dict[str, Any] = self.group.read({0: self._read(reads.tree, None, depth)})[0]
        return tree

    def saved_structures(self) -> SavedStructures:
        """None: they would have to pass through this process, and together they are as large as the points."""
        return []

    def _rounds(
        self, queries: Floats, request: SearchParams, where: Filter | None, columns: Columns
    ) -> Iterator[Found]:
        """With a radius, rounds grow as the answers show their size."""
        k, per_shard = request.k, _ENTRIES_PER_ROUND // len(self.changed_at)
        size = _FIRST_RADIUS_ROUND if k is None else max(1, per_shard // min(k, max(1, self.count())))
        start = total = 0
        while True:
            found = merging.merged(
                self._read_all(reads.search, where, queries[start : start + size], request, columns), k
            )
            start, total = start + size, total + len(found.distances)
            check_total(total - request.spare * min(start, len(queries)), request.limit)
            yield found
            if start >= len(queries):
                return
            if request.radius is not None:
                size = max(1, min(16 * size, per_shard * start // max(1, total)))

    def _read(self, work: Callable[..., Any], where: Filter | None, *arguments: Any) -> Read:
        return Read(self.moment, self.changed_at, pickle.dumps(where), work, arguments)

    def _read_all(self, work: Callable[..., Any], where: Filter | None, *arguments: Any) -> Sequence[Any]:
        return self.group.read_all(self._read(work, where, *arguments))

    def _typed(self, points: Points) -> Points:
        """A shard that has never held a point does not know the kind of id."""
        return replace(points, ids=Texts.blank(0)) if self.state.id_kind == "string" and not len(points) else points


def _oldest_first(parts: Sequence[Points], end_age: int) -> Points:
    points = Points.concatenate(parts)
    order = points.ages.argsort(kind="stable")
    return points.take(order[: np.count_nonzero(points.ages < end_age)])
