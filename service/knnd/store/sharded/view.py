"""A sharded index at one sequence number."""

import math
import pickle
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knnd.kernels.topk.merging import merge_lists
from knnd.model.arrays import Floats, Ints, Mask
from knnd.resources import cancellation
from knnd.search.batch import offsets_of
from knnd.search.protocol import Neighbors, SearchParams
from knnd.search.rounds import check_total, in_rounds
from knnd.search.space import Space
from knnd.search.within import only_later
from knnd.store.filters.conditions import Filter
from knnd.store.memo import Value
from knnd.store.points import STORED, Columns, Id, Ids, Points, concatenate_ids, id_order
from knnd.store.protocol import Found, SavedStructures, State
from knnd.store.roster import Ranking
from knnd.store.sharded import reads
from knnd.store.sharded.group import ShardGroup
from knnd.store.sharded.messages import Read, ViewId
from knnd.store.sharded.placement import positions_by_shard
from knnd.store.texts import Texts

_SMALL_QUERIES = 32
_COUNTS_PER_ROUND = 16_384
_SMALL_K = 256
_ENTRIES_PER_ROUND = 2_000_000  # From all shards together; the coordinator holds them while it merges.


@dataclass(eq=False)
class ShardedView:
    """The `View` of a sharded index: it asks the shards, and merges their answers. They keep its points for it."""

    group: ShardGroup
    state: State
    space: Space
    view_id: ViewId
    changed_at: tuple[int, ...]
    size: int | None  # None if a shard was down when the view was made.

    def __post_init__(self) -> None:
        self.group.held.add(self, self.view_id)

    def count(self, where: Filter | None = None) -> int:
        if where is not None:
            return sum(self._read_all(reads.count, where))
        if self.size is None:
            self.size = sum(self._read_all(reads.count, None))
        return self.size

    def search(self, queries: Floats, request: SearchParams, where: Filter | None, columns: Columns) -> Found:
        if self.state.settings.recall < 1:
            request = request._replace(shards=len(self.changed_at))
        if len(queries) <= _SMALL_QUERIES and request.k is not None and request.k <= _SMALL_K:
            read = self._read(reads.search, where, queries, request, columns)
            found = _merged(self.group.read_all_with_others(read), request.k)
        else:
            if where is None and request.radius is None and request.k is not None:
                check_total(len(queries) * (min(request.k, self.count()) - request.spare), request.limit)
            found = Found.concatenate(self._rounds(queries, request, where, columns))
        return found if len(found.distances) else found._replace(points=self._typed(found.points))

    def count_within(self, queries: Floats, radius: float | Floats, where: Filter | None) -> Ints:
        counts, request = np.empty(len(queries), np.int64), SearchParams(radius=radius)
        for start in range(0, len(queries), _COUNTS_PER_ROUND):
            cancellation.check()
            some = slice(start, start + _COUNTS_PER_ROUND)
            counts[some] = sum(
                self._read_all(reads.count_within, where, queries[some], request.of_queries(some).radius)
            )
        return counts

    def later_neighbors(
        self, ranking: Ranking, firsts: range, radius: float, where: Filter | None, most: int
    ) -> Neighbors:
        queries = self.get(ranking.ids.take(np.arange(firsts.start, firsts.stop)), Columns(vectors=True))[1].vectors
        found = self.search(queries, SearchParams(radius=radius, limit=most), where, Columns())
        ranks = ranking.ranks[ranking.roster.positions(found.points.ages)]
        return only_later(firsts, found.offsets, ranks, found.distances)

    def remembered(self, key: Hashable, make: Callable[[], Value]) -> Value:
        return self.group.memo.get(self.state.sequence, (key, self.view_id), make)

    def remembers(self, key: Hashable) -> bool:
        return self.group.memo.has(self.state.sequence, (key, self.view_id))

    def query_seconds(self, where: Filter | None, columns: Columns, request: SearchParams | None = None) -> float:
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

    def expired(self, time: float) -> tuple[Ids, float]:
        ids, next_expiries = zip(*self._read_all(reads.expired, None, time), strict=True)
        return concatenate_ids(ids), min(next_expiries)

    def without_expired(self, time: float) -> "ShardedView":
        return replace(self, view_id=self.view_id._replace(expired_by=time), size=None)

    def rescaled(self, divisors: list[float] | None) -> "ShardedView":
        space = replace(self.space, divisors=None if divisors is None else tuple(divisors))
        return replace(self, space=space, view_id=self.view_id._replace(divisors=space.divisors or ()))

    def tree(self, depth: int) -> dict[str, Any]:
        """The first shard's tree, since each shard is an even sample of the index."""
        tree: dict[str, Any] = self.group.read({0: self._read(reads.tree, None, depth)})[0]
        return tree

    def saved_structures(self) -> SavedStructures:
        """None are saved: they would have to pass through this process, and are as large as the points."""
        return []

    def _rounds(self, queries: Floats, request: SearchParams, where: Filter | None, columns: Columns) -> list[Found]:
        def search_round(some: Floats, theirs: SearchParams, *_: object) -> Found:
            return _merged(self._read_all(reads.search, where, some, theirs, columns), request.k)

        per_shard = _ENTRIES_PER_ROUND // len(self.changed_at)
        if request.k is None:
            return in_rounds(search_round, queries, request, None, per_shard)
        k = min(request.k, max(1, self.count()))
        expected = k if request.radius is None else None  # Within a radius there may be far fewer, so rounds can grow.
        return in_rounds(search_round, queries, request, expected, per_shard, first=max(1, per_shard // k))

    def _read(self, work: Callable[..., Any], where: Filter | None, *arguments: Any) -> Read:
        return Read(self.view_id, self.changed_at, pickle.dumps(where), work, arguments)

    def _read_all(self, work: Callable[..., Any], where: Filter | None, *arguments: Any) -> Sequence[Any]:
        return self.group.read_all(self._read(work, where, *arguments))

    def _typed(self, points: Points) -> Points:
        """Give an empty answer the index's kind of id, which a shard that never held a point does not know."""
        return replace(points, ids=Texts.blank(0)) if self.state.id_kind == "string" and not len(points) else points


def _merged(parts: Sequence[Found], k: int | None) -> Found:
    """One answer from each shard's answer to the same queries: by distance, and equal distances by age."""
    bounds, first = np.empty((len(parts[0].offsets), len(parts)), np.int64), 0
    for shard, part in enumerate(parts):
        bounds[:, shard] = part.offsets + first
        first += len(part.distances)
    counts = (bounds[1:] - bounds[:-1]).sum(axis=1)
    offsets = offsets_of(counts if k is None else np.minimum(counts, k))
    distances = np.concatenate([part.distances for part in parts])
    points = Points.concatenate([part.points for part in parts])
    chosen = np.empty(offsets[-1], np.int64)
    merge_lists(bounds[:-1].copy(), bounds[1:], distances, points.ages, offsets, chosen)
    return Found(offsets, distances.take(chosen), points.take(chosen), all(part.exact for part in parts))


def _oldest_first(parts: Sequence[Points], end_age: int) -> Points:
    points = Points.concatenate(parts)
    order = points.ages.argsort(kind="stable")
    return points.take(order[: np.count_nonzero(points.ages < end_age)])
